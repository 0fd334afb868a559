"""The driver alone, for what the real Claude Code cannot be made to send."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowclone_hub.agents.claude.driver import ClaudeDriver
from shadowclone_hub.agents.claude.requests import ClaudeRequests
from shadowclone_hub.agents.driver import (
    Allow,
    Asked,
    Deny,
    Emit,
    Ended,
    Opened,
    Outcome,
    Requested,
    Said,
    Saw,
    Scope,
    UnreadableMessage,
    Used,
    Withdrawn,
)
from shadowclone_hub.agents.strays import Places
from shadowclone_hub.model.results import Usage
from tests.agents.harness import JUNK
from tests.support.fuzzing import spoiled

QUESTION = {"question": "Which?", "options": [{"label": "One", "description": "1"}]}


def request(tool, given, **more):
    asked = {"subtype": "can_use_tool", "tool_name": tool, "input": given, **more}
    return {"type": "control_request", "request_id": "r", "request": asked}


def hook_call(tool, given):
    use = {"tool_name": tool, "tool_input": given, "cwd": "/hub/workspaces/a"}
    asked = {"subtype": "hook_callback", "input": use}
    return {"type": "control_request", "request_id": "h", "request": asked}


def assistant(*blocks, **more):
    return {"type": "assistant", "message": {"content": list(blocks)}, **more}


def result(**fields):
    return {"type": "result", "is_error": False, **fields}


def limit(status, **more):
    return {"type": "rate_limit_event", "rate_limit_info": {"status": status, **more}}


HI = {"type": "text", "text": "Hi"}
TODOS = {"todos": [{"content": "Fix it", "status": "pending"}]}
CANCEL = {"type": "control_cancel_request", "request_id": "r"}
CONVERSATION = [
    {"type": "command_lifecycle", "state": "started", "command_uuid": "u"},
    {"type": "system", "subtype": "api_retry", "error_status": 500, "attempt": 1},
    assistant(HI),
    assistant({"type": "tool_use", "name": "TodoWrite", "input": TODOS}),
    {"type": "user", "message": {"content": [{"type": "tool_result", "content": [{"text": "x"}]}]}},
    request("AskUserQuestion", {"questions": [QUESTION]}),
    request("WebFetch", {"url": "https://example.com/"}, matched_ask_rule={"source": "x"}),
    request("Bash", {"command": "ls"}),
    request("Write", {"file_path": "a"}, blocked_path="b"),
    CANCEL,
    {"type": "system", "subtype": "init", "mcp_servers": [{"name": "a", "status": "failed"}]},
    limit("allowed", unifiedWindows={"five_hour": {"utilization": 0.5, "resetsAt": 1}}),
    limit("rejected", resetsAt=1),
    result(is_error=True, result="No", modelUsage={"m": {"outputTokens": 1}}, total_cost_usd=1),
    request("ExitPlanMode", {"plan": "A plan"}),
]


def play(*messages, **options):
    driver = ClaudeDriver(opened=Opened("c", fresh=True), **options)
    return driver, [event for message in messages for event in driver.receive(message)]


def assert_sound(driver, messages):
    for message in messages:
        kind = message.get("type") if isinstance(message, dict) else None
        try:
            events = list(driver.receive(message))
        except UnreadableMessage:
            assert kind not in ("result", "control_request")
            continue
        if kind == "result":
            assert isinstance(events[-1], Ended)
        elif kind == "control_request":  # else the turn would hang
            assert isinstance(events[-1], Ended | Emit | Asked | Requested)
        for event in events:
            if isinstance(event, Asked):
                [reply] = driver.reply(event.key, ["An answer"] * len(event.prompts))
                assert "An answer" in json.dumps(reply.message)
            elif isinstance(event, Requested):
                assert isinstance(next(driver.reply(event.key, Deny("No"))), Emit)


def test_a_spoiled_message_is_refused_or_gives_sound_events():
    for index, whole in enumerate(CONVERSATION):
        for message in spoiled(JUNK, whole):
            assert_sound(play(*CONVERSATION[:index])[0], [message, *CONVERSATION[index + 1 :]])


@pytest.mark.parametrize(
    "whole", [hook_call("Bash", {"command": "ls /code/a"}), hook_call("Edit", {"path": "/code/a"})]
)
def test_a_spoiled_call_of_the_hook_is_answered_or_ends_the_turn(whole):
    places = Places("/hub/workspaces/a", "/code", "/home", "", (), ())
    driver, [answer] = play(whole, requests=ClaudeRequests(hook=places.hook_answer))
    assert "/hub/workspaces/a/a" in json.dumps(answer.message)
    assert_sound(driver, spoiled(JUNK, whole))


def test_our_own_mistake_is_not_taken_for_the_agents():
    def faulty_hook(use):
        raise KeyError("ours")

    with pytest.raises(KeyError, match="ours"):
        play(hook_call("Bash", {"command": "ls"}), requests=ClaudeRequests(hook=faulty_hook))


@given(st.lists(st.sampled_from(CONVERSATION)))
def test_messages_in_any_order_give_sound_events(messages):
    assert_sound(play()[0], messages)


@pytest.mark.parametrize("junk", JUNK)
def test_usage_is_optional(junk):
    counts = {"inputTokens": junk, "outputTokens": 2}
    _, events = play(result(modelUsage={"m": counts, "n": junk}, total_cost_usd=-1))
    assert events == [Used(Usage(output_tokens=2)), Ended(Outcome.DONE)]
    assert play(result(modelUsage=junk))[1][-1] == Ended(Outcome.DONE)


@pytest.mark.parametrize(
    "message", [{"type": "result"}, result(is_error=None), request("Bash", None), request(1, {})]
)
def test_an_unreadable_result_or_request_fails_the_turn(message):
    [ended] = play(message)[1]
    assert ended.outcome == Outcome.FAILED
    assert "cannot be read" in ended.cause


def test_a_refusal_is_no_success():
    assert play(result(result="No", stop_reason="refusal"))[1][-1].outcome is Outcome.FAILED


@pytest.mark.parametrize(
    ("before", "error", "outcome"),
    [
        ([], "billing_error", Outcome.LIMITED),
        ([limit("rejected")], "rate_limit", Outcome.LIMITED),
        ([limit("rejected"), limit("allowed")], "rate_limit", Outcome.PASSING_ERROR),
        ([limit("rejected", isUsingOverage=True)], "server_error", Outcome.PASSING_ERROR),
        ([assistant(HI)], "authentication_failed", Outcome.RESTART),
        ([], "authentication_failed", Outcome.FAILED),  # a new key would fail too
    ],
)
def test_how_an_error_ends_the_turn(before, error, outcome):
    failure = result(is_error=True, result="No")
    assert (
        play(*before, assistant(HI, error=error), failure, key_expires=True)[1][-1].outcome
        is outcome
    )


def test_only_the_agents_own_words_are_its_report():
    messages = assistant(HI), assistant(HI, parent_tool_use_id="t"), assistant(HI, error="unknown")
    assert play(*messages)[1] == [Said("Hi"), Saw("Hi"), Saw("Hi")]


@pytest.mark.parametrize(
    "url", ["https://good.example\\@evil.example/", "https://[bad/", "file:///x"]
)
def test_an_unclear_address_is_not_taken_for_a_host(url):
    [asked] = play(request("WebFetch", {"url": url}))[1]
    assert asked.scope == Scope.OTHER
    assert url in asked.text


@pytest.mark.parametrize(
    ("path", "more", "unasked"),
    [
        ("/own/plans/a.md", {}, True),
        ("/own/plans/../settings.json", {}, False),
        ("/own/plans-b/a.md", {}, False),
        ("/own/plans/link", {"blocked_path": "/elsewhere"}, False),
        ("/own/plans/a.md", {"decision_reason_type": "rule"}, False),
    ],
)
def test_only_its_own_folders_are_written_unasked(path, more, unasked):
    message = request("Write", {"file_path": path}, **more)
    [event] = play(message, requests=ClaudeRequests(own_folders=[Path("/own/plans")]))[1]
    assert isinstance(event, Emit if unasked else Requested)


def test_a_withdrawn_request_takes_no_reply():
    driver, events = play(request("Bash", {"command": "ls"}), CANCEL)
    assert events[-1] == Withdrawn("r")
    assert list(driver.reply("r", Allow())) == []
