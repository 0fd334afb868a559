"""Turns of the real Codex: kinds, questions, subagents, limits and errors."""

import base64
import io
import json

import pytest
import trio
from PIL import Image as Pillow

from shadowclone_hub.agents.codex import KIND
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Asked,
    Deny,
    Did,
    Heard,
    Image,
    Opened,
    Outcome,
    Planned,
    Progressed,
    QuotaSeen,
    Requested,
    Retrying,
    Scope,
    Todo,
    Used,
)
from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.kinds import Kind
from tests.agents.codex.harness import patch, spawn
from tests.agents.harness import message
from tests.support.files import write
from tests.support.model import TOKENS_IN, Events, Fail, Run, Say, Use, With
from tests.support.programs import program
from tests.support.waiting import until

pytestmark = pytest.mark.programs

RESETS_AT = 4_102_444_800  # the start of 2100
OPTIONS = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}]
QUESTION = {"id": "colour", "header": "Colour", "question": "Which colour?", "options": OPTIONS}
OVERFLOW = Events(
    [("response.failed", {"response": {"error": {"code": "context_length_exceeded"}}})]
)


def quota(percent):
    facts = {"used-percent": percent, "window-minutes": 300, "reset-at": RESETS_AT}
    return {f"x-codex-primary-{name}": str(value) for name, value in facts.items()}


async def test_a_turn_with_an_image_a_question_and_a_to_do_list(harness, model):
    picture = io.BytesIO()
    Pillow.new("RGB", (4, 4)).save(picture, "PNG")
    todos = [{"step": "Ask", "status": "completed"}, {"step": "Paint", "status": "in_progress"}]
    script = model.script(
        Use("request_user_input", {"questions": [QUESTION]}),
        With(Use("update_plan", {"plan": todos}), quota(40)),
        Say("Here:\n<proposed_plan>\n1. Paint\n</proposed_plan>"),
    )
    turn = await harness.turn(
        script,
        images=(Image("image/png", base64.b64encode(picture.getvalue()).decode()),),
        reply=lambda _: ["Like the sea"],
        effort=Effort.MAX,
    )
    assert "data:image/png;base64," in json.dumps(model.requests[0])
    assert model.requests[0]["reasoning"]["effort"] == "max"
    assert turn.of(Asked)[0].prompts[0].options == ("Red", "Blue")
    assert "Like the sea" in harness.outputs()[0]
    assert turn.of(Progressed) == [Progressed((Todo("Ask", True), Todo("Paint", False)))]
    seen = turn.of(QuotaSeen)[-1]
    assert seen.used_percent == 40
    assert seen.resets_at.year == 2100
    assert turn.of(Planned) == [Planned("1. Paint")]
    assert turn.ended.outcome == Outcome.DONE
    assert sum(used.usage.input_tokens for used in turn.of(Used)) == 3 * TOKENS_IN

    later = await harness.turn(
        "More", conversation=turn.conversation, model="gpt-5.5", effort=Effort.MAX
    )
    assert model.requests[-1]["model"] == "gpt-5.5"
    assert model.requests[-1]["reasoning"]["effort"] == "xhigh"
    later_requests = len(model.requests) - 3  # another model begins with a summary
    assert sum(used.usage.input_tokens for used in later.of(Used)) == later_requests * TOKENS_IN


@pytest.mark.parametrize("mode", Mode)
async def test_a_plan_writes_nothing_until_it_is_approved(harness, model, mode):
    steps = Run("cat README.md; touch by-command"), patch("*** Add File: by-patch\n+x")
    plan = Say("<proposed_plan>\n1. Touch\n</proposed_plan>")
    first = await harness.turn(
        model.script(*steps, plan), mode, kind=Kind.PLAN, reply=lambda _: Deny("No")
    )
    assert "A project." in harness.outputs()[0]
    assert "You are in **Plan Mode**" in model.heard
    assert {request.scope for request in first.of(Requested)} <= {Scope.ESCAPE}
    assert first.of(Planned) == [Planned("1. Touch")]
    assert list(harness.workspace.glob("by-*")) == []

    second = await harness.turn(model.script(*steps), mode, conversation=first.conversation)
    assert second.of(Planned) == []
    assert len(list(harness.workspace.glob("by-*"))) == 2
    assert model.heard.rindex("is saved for the owner") > model.heard.rindex("End with a plan")
    assert model.heard.rindex("now in Default mode") > model.heard.rindex("in **Plan Mode**")


async def test_a_subagent_that_outlasts_the_turn_is_awaited(harness, model):
    work = model.script(Run("until [ -e go ]; do sleep 0.1; done; touch by-subagent"), Say("Did"))
    start = model.script(spawn(work))
    take_step = model.next_step

    def next_step(request, headers):
        """The main thread's request holds the subagent's script too, but must not take from it."""
        text = json.dumps(request["input"])
        return (
            Say("It is on its way.")
            if start in text and work in text
            else take_step(request, headers)
        )

    model.next_step = next_step
    async with harness.launch_request() as launch_request:
        launch = await KIND.launch(launch_request)
        turn = await harness.converse(
            launch,
            AgentMessage("id", start),
            watch=lambda event: (
                event == Did("Wait for its subagents") and (harness.workspace / "go").touch()
            ),
        )
    assert turn.ended.outcome == Outcome.DONE
    assert turn.report == "It is on its way."
    assert (harness.workspace / "by-subagent").exists()


async def test_what_each_error_of_the_model_leads_to(harness, model):
    spent = {"error": {"type": "usage_limit_reached", "resets_at": RESETS_AT}}
    async with (
        harness.launch_request(Mode.UNRESTRICTED) as launch_request,
        harness.talk(await KIND.launch(launch_request)) as talk,
    ):

        async def ending(step):
            return (await talk.turn(message(model.script(step)))).ended

        refused = await ending(Fail(400, {"error": {"message": "The sky fell"}}))
        assert refused.outcome == Outcome.FAILED
        assert "The sky fell" in refused.cause
        assert "OPENAI_API_KEY" in (await ending(Fail(401, {}))).cause
        for step in (Fail(429, {}), Fail(500, {}), Events([])):
            assert (await ending(step)).outcome is Outcome.PASSING_ERROR
        limit = await ending(Fail(429, spent))  # only the message has the time, to the minute
        assert limit.resets_at.timestamp() == RESETS_AT + 60
        limit = await ending(Fail(429, spent, quota(100)))
        assert limit.outcome == Outcome.LIMITED
        assert limit.resets_at.timestamp() == RESETS_AT


async def test_an_unreachable_model_is_retried_but_not_without_end(harness, model):
    harness.replace_setting("stream_max_retries = 0", "stream_max_retries = 2")
    model.__exit__()
    turn = await harness.turn("Hello", Mode.UNRESTRICTED)
    assert turn.of(Retrying)
    assert turn.ended.outcome is Outcome.PASSING_ERROR


async def test_a_conversation_that_overflows_is_shortened_once(harness, model):
    turn = await harness.turn(model.script(OVERFLOW), Mode.UNRESTRICTED)
    assert Did("Shorten the conversation") in turn
    assert turn.ended.outcome is Outcome.DONE

    turn = await harness.turn(model.script(*[OVERFLOW] * 100), Mode.UNRESTRICTED)
    assert turn.ended.outcome is Outcome.TOO_LONG


async def test_a_conversation_that_is_open_elsewhere_waits_and_a_lost_one_starts_afresh(
    harness, model
):
    both = [message("The task."), message("And more.")]
    first = await harness.launch_and_converse(*both, mode=Mode.ASK)
    assert len(model.requests) == 1
    assert "The task.\\n\\nAnd more." in model.heard
    assert first.of(Heard) == [Heard(each.id) for each in both]
    async with harness.local_session(CODEX_HOME=str(harness.private)) as terminal:
        await terminal.call("thread/resume", threadId=first.conversation, excludeTurns=True)
        held = await harness.turn("More", Mode.ASK, conversation=first.conversation)
    assert held[-1].outcome == Outcome.IN_USE
    assert len(model.requests) == 1

    await trio.to_thread.run_sync(until, lambda: not harness.owner.processes())
    doubtful = [*both, AgentMessage("never-sent", "")]
    again = await harness.launch_and_converse(
        mode=Mode.ASK, conversation=first.conversation, doubtful=doubtful
    )
    assert again[:3] == [*first.of(Heard), Opened(first.conversation, fresh=False)]

    [rollout] = harness.private.glob("sessions/**/*.jsonl")
    for damage in (lambda: rollout.write_text("junk\n"), rollout.unlink):
        damage()
        lost = await harness.turn("More", Mode.ASK, conversation=first.conversation)
        assert lost.ended.outcome == Outcome.DONE
        assert lost[0].fresh is True


async def test_a_question_is_answered_where_codex_has_no_sandbox(harness, model):
    launcher = harness.owner.bin / "codex"
    no_nesting = f"{program('bwrap')} --dev-bind / / --unshare-user --disable-userns"
    script = f'#!/bin/sh\nexec {no_nesting} {launcher.resolve()} "$@"'
    launcher.unlink()
    write(harness.owner.bin, {"codex": script})
    turn = await harness.turn(
        model.script(Run("cat README.md")), Mode.UNRESTRICTED, kind=Kind.QUESTION
    )
    assert "A project." in harness.outputs()[0]
    assert "does not start on this machine" in turn.launch.left_out[0]


async def test_a_sandboxed_conversation_of_the_last_release_goes_on_in_the_command_sandbox(
    harness, model
):
    harness.make_workspace()
    harness.private.mkdir(parents=True)
    profile = '[permissions.clone]\nextends = ":workspace"\nfilesystem = { "/run/login" = "deny" }'
    (harness.private / "config.toml").write_text(
        f'default_permissions = "clone"\n{harness.config_file.read_text()}\n{profile}'
    )
    (harness.private / "requirements.toml").write_text("experimental_network.enabled = true")
    (harness.private / "auth.json").symlink_to("/run/login/auth.json")
    async with harness.local_session(CODEX_HOME=str(harness.private)) as old:
        old.cwd = str(harness.workspace)
        thread = await old.start(permissions="clone", developerInstructions="The old briefing")
        await old.turn(thread, "The task.")
    await trio.to_thread.run_sync(until, lambda: not harness.owner.processes())

    turn = await harness.turn(
        model.script(Run("echo $NODE_USE_ENV_PROXY-in; touch a")), conversation=thread
    )
    assert turn.conversation == thread
    assert "The task." in model.heard
    assert "1-in" in harness.outputs()[-1]
    assert (harness.workspace / "a").exists()
