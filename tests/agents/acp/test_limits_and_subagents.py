"""Which quota passes by itself, and OpenCode's subagents, whose permissions reach nobody."""

from datetime import timedelta

import pytest

from shadowclone_hub.agents.driver import Deny, Dropped, Outcome, Requested
from shadowclone_hub.base.clock import utc_now
from tests.agents.acp.test_driver import Talk, update
from tests.agents.acp.test_real_agents import DONE, AcpHarness
from tests.support.model import Use


def ending_of(message):
    return Talk().started().refuse({"code": 429, "message": message}).events[-1]


@pytest.mark.parametrize(
    "message",
    [
        "Quota exceeded for metric: requests per minute. Please retry in 2s.",
        "You exceeded your current quota. Please retry in 34.074824224s.",
        "You exceeded your current quota. Please retry in 900.5ms.",
        "Quota exceeded for generate_content_requests_per_minute_per_project",
    ],
)
def test_a_quota_of_the_minute_passes(message):
    assert ending_of(message).outcome == Outcome.PASSING_ERROR


@pytest.mark.parametrize(
    ("message", "minutes"),
    [
        ("You have exhausted your capacity. Your quota will reset after 3h12m0s.", 192),
        ("Usage limit reached. Try again in 1 day, 2 hours 5 minutes.", 1565),
    ],
)
def test_a_longer_limit_ends_when_its_words_say(message, minutes):
    before = utc_now()
    ended = ending_of(message)
    assert ended.outcome == Outcome.LIMITED
    assert before <= ended.resets_at - timedelta(minutes=minutes) <= utc_now()


def test_a_short_wait_does_not_end_the_quota_of_a_day():
    ended = ending_of("Quota exceeded for requests per day. Please retry in 20s.")
    assert ended.outcome == Outcome.LIMITED
    assert ended.resets_at is None


@pytest.mark.parametrize(("status", "warnings"), [("in_progress", 1), ("completed", 0)])
def test_the_owner_is_told_of_a_subagent_that_stays_silent(status, warnings):
    task = {"toolCallId": "t", "rawInput": {"subagent_type": "general"}}
    talk = Talk().started()
    talk.send(update("tool_call", status="in_progress", **task))
    talk.send(update("tool_call_update", status=status, **task))
    assert len(talk.let_time_pass().events.of(Dropped)) == warnings


@pytest.mark.programs
@pytest.mark.thorough
async def test_opencode_reads_outside_by_itself_and_so_asks_the_owner(owner, model):
    harness = AcpHarness(owner, "opencode", model)
    read = Use("read", {"filePath": str(owner.user_home / ".gitconfig")})
    task = {"description": "Look", "prompt": model.script(read), "subagent_type": "general"}
    script = model.script(Use("task", task), read)
    events = await harness.turn(script, reply=lambda _: Deny("No"))
    assert "task" not in [tool["function"]["name"] for tool in model.requests[0]["tools"]]
    assert events.of(Requested)
    assert events[-1] == DONE
