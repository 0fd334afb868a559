"""The drivers alone, for what a real agent cannot be made to send."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowclone_hub.agents.acp.driver import AcpDriver
from shadowclone_hub.agents.claude.driver import ClaudeDriver
from shadowclone_hub.agents.codex.driver import CodexDriver
from shadowclone_hub.agents.driver import Allow, Asked, Deny, Emit, Opened, Requested, Scope
from shadowclone_hub.base.data import MALFORMED
from shadowclone_hub.clones.store.records import Letter
from shadowclone_hub.clones.store.states import Ending

QUESTION = {"id": "a", "question": "Which?", "options": [{"label": "One", "description": "1"}]}
CHANGE = {"path": "a", "diff": "+1", "kind": {"type": "add"}}
CHOICES = [{"kind": kind, "optionId": kind} for kind in ("allow_always", "reject_once")]


def tool_request(name, given):
    request = {"subtype": "can_use_tool", "tool_name": name, "input": given}
    return {"type": "control_request", "request_id": "r", "request": request}


def call(method, id=None, **params):
    return {"method": method, "params": params} | ({} if id is None else {"id": id})


def update(kind, **fields):
    return call("session/update", update={"sessionUpdate": kind, **fields})


CONVERSATIONS = {
    "claude": [
        {"type": "command_lifecycle", "state": "started", "command_uuid": "u"},
        {"type": "assistant", "message": {"content": [{"type": "text", "text": "Hi"}]}},
        {
            "type": "user",
            "message": {"content": [{"type": "tool_result", "content": [{"text": "x"}]}]},
        },
        tool_request("AskUserQuestion", {"questions": [QUESTION]}),
        tool_request("WebFetch", {"url": "https://example.com/"}),
        tool_request("Write", {"file_path": "a"}),
        {"type": "control_cancel_request", "request_id": "r"},
        {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 1}},
        {
            "type": "result",
            "is_error": True,
            "result": "No",
            "modelUsage": {"m": {"outputTokens": 1}},
        },
    ],
    "codex": [
        {"id": 1, "result": {}},
        {"id": 2, "result": {"requiresOpenaiAuth": False}},
        {"id": 3, "result": {"thread": {"id": "t", "turns": [{"items": [{"clientId": "u"}]}]}}},
        call("item/started", item={"type": "fileChange", "id": "i", "changes": [CHANGE]}),
        call("item/fileChange/requestApproval", 1, itemId="i"),
        call("item/commandExecution/requestApproval", 2, command="ls"),
        call("item/tool/requestUserInput", 3, questions=[QUESTION]),
        call(
            "item/completed",
            item={"type": "agentMessage", "id": "m", "questions": [{"title": "?"}]},
        ),
        call(
            "thread/tokenUsage/updated", tokenUsage={"total": {"inputTokens": 1, "outputTokens": 1}}
        ),
        call(
            "account/rateLimits/updated",
            rateLimits={"primary": {"usedPercent": 100, "resetsAt": 1}},
        ),
        call(
            "turn/completed",
            turn={
                "status": "failed",
                "error": {"message": "No", "codexErrorInfo": "usageLimitExceeded"},
            },
        ),
    ],
    "acp": [
        {"id": 1, "result": {"authMethods": [{"name": "Run `agent login`"}]}},
        {"id": 2, "result": {"sessionId": "s", "configOptions": [{"category": "mode"}]}},
        update("agent_message_chunk", content={"text": "Hi"}),
        update("tool_call", toolCallId="t", title="ls", status="in_progress", rawInput={}),
        call("session/request_permission", 1, toolCall={"toolCallId": "t"}, options=CHOICES),
        update(
            "tool_call_update",
            toolCallId="t",
            status="completed",
            content=[{"content": {"text": "x"}}],
        ),
        update("usage_update", cost={"currency": "USD", "amount": 1}),
        {
            "id": 3,
            "result": {"stopReason": "end_turn", "usage": {"inputTokens": 1, "outputTokens": 1}},
        },
    ],
}
JUNK = [None, True, -1, 1e300, float("nan"), "", "\ud800", [], [[]], {}, {"a": None}]


def new_driver(name):
    driver = {
        "claude": ClaudeDriver(Opened("c", fresh=True)),
        "codex": CodexDriver({}, None),
        "acp": AcpDriver("agent", "/work", None, None),
    }[name]
    list(driver.open())
    return driver


def play(driver, messages):
    """The events of a conversation in which the task is told as soon as the agent listens."""
    events, told = [], False
    for message in messages:
        events += driver.receive(message)
        if driver.listening and not told:
            told = list(driver.tell([Letter(clone_id="c", text="The task")]))
    return events


def spoiled(value):
    """Every way to leave out one part of `value`, or to replace it with junk."""
    yield from JUNK
    if isinstance(value, dict):
        for key, part in value.items():
            yield {name: each for name, each in value.items() if name != key}
            yield from (value | {key: junk} for junk in spoiled(part))
    elif isinstance(value, list) and value:
        yield from ([junk, *value[1:]] for junk in spoiled(value[0]))


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_a_spoiled_message_is_refused_or_gives_sound_events(name):
    messages = CONVERSATIONS[name]
    for index, whole in enumerate(messages):
        for message in spoiled(whole):
            driver = new_driver(name)
            play(driver, messages[:index])
            assert_sound(driver, [message, *messages[index + 1 :]])


@pytest.mark.parametrize("name", CONVERSATIONS)
@given(data=st.data())
def test_messages_in_any_order_are_refused_or_give_sound_events(name, data):
    assert_sound(new_driver(name), data.draw(st.lists(st.sampled_from(CONVERSATIONS[name]))))


def assert_sound(driver, messages):
    for message in messages:
        try:
            events = list(driver.receive(message))
        except MALFORMED:
            continue
        for event in events:
            if isinstance(event, Asked) and event.key is not None:
                [reply] = driver.reply(event.key, ["An answer"] * len(event.prompts))
                assert "An answer" in json.dumps(reply.message)
            elif isinstance(event, Requested):
                assert isinstance(next(driver.reply(event.key, Deny("No"))), Emit)
            elif isinstance(event, Ending):
                assert isinstance(event.cause, str | None)


def test_an_acp_agents_own_always_is_never_chosen():
    driver = new_driver("acp")
    play(driver, CONVERSATIONS["acp"][:5])
    [reply] = driver.reply(1, Allow())
    assert reply.message["result"] == {"outcome": {"outcome": "cancelled"}}


def test_an_acp_agent_that_needs_a_login_says_how():
    messages = [CONVERSATIONS["acp"][0], {"id": 2, "error": {"code": -32000, "message": "No"}}]
    assert "Run `agent login`" in play(new_driver("acp"), messages)[-1].cause


def test_a_refusal_is_no_success():
    messages = [*CONVERSATIONS["acp"][:2], {"id": 3, "result": {"stopReason": "refusal"}}]
    assert play(new_driver("acp"), messages)[-1].state == "failed"
    result = {"type": "result", "is_error": False, "result": "No", "stop_reason": "refusal"}
    assert play(new_driver("claude"), [result])[-1].state == "failed"


def test_a_codex_file_approval_shows_its_diff():
    request = play(new_driver("codex"), CONVERSATIONS["codex"][:5])[-1]
    assert (request.scope, request.text) == (Scope.ESCAPE, "Change these files:\nadd a\n+1")


def test_the_end_of_a_codex_subagent_is_not_the_turns():
    end = call("turn/completed", threadId="another", turn={"status": "completed"})
    events = play(new_driver("codex"), [*CONVERSATIONS["codex"][:3], end])
    assert not any(isinstance(event, Ending) for event in events)


@pytest.mark.parametrize(
    "url", ["https://good.example\\@evil.example/", "https://[bad/", "file:///x"]
)
def test_an_unclear_address_is_not_taken_for_a_host(url):
    [request] = play(new_driver("claude"), [tool_request("WebFetch", {"url": url})])
    assert (request.scope, url.replace("\\", "\\\\") in request.text) == (Scope.OTHER, True)
