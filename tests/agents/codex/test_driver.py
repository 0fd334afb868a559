"""The driver alone, for what the real Codex cannot be made to send."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowclone_hub.agents.codex.driver import CodexDriver
from shadowclone_hub.agents.codex.session import CodexOptions
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Allow,
    Asked,
    Deny,
    Dropped,
    Emit,
    Ended,
    Later,
    Opened,
    Outcome,
    QuotaSeen,
    Requested,
    Said,
    Scope,
    UnreadableMessage,
    Used,
)
from shadowclone_hub.model.calls import Effort
from tests.agents.harness import JUNK
from tests.support.fuzzing import spoiled

QUESTION = {"id": "a", "question": "Which?", "options": [{"label": "One", "description": "1"}]}
CHANGE = {"path": "a", "diff": "+1", "kind": {"type": "add"}}
TOKENS = {"inputTokens": 1, "outputTokens": 1}


def call(method, id=None, **params):
    return {"method": method, "params": params} | ({} if id is None else {"id": id})


def end(thread="t", status="completed", **error):
    turn = {"status": status} | (
        {"error": {"message": "No", **error}} if status == "failed" else {}
    )
    return call("turn/completed", threadId=thread, turn=turn)


def begin(thread="t"):
    return call("turn/started", threadId=thread, turn={"id": f"turn-of-{thread}"})


def limits(**windows):
    named = {name: {"usedPercent": p, "resetsAt": at} for name, (p, at) in windows.items()}
    return call("account/rateLimits/updated", rateLimits=named)


THREAD = {"id": "t", "turns": [{"items": [{"clientId": "u"}]}]}
OPENING = [
    {"id": 1, "result": {}},
    {"id": 2, "result": {"requiresOpenaiAuth": False}},
    {"id": 3, "result": {"thread": THREAD, "collaborationMode": {"mode": "plan"}}},
    begin(),
]
IN_THE_COMMAND_SANDBOX = [
    *OPENING[:2],
    {"id": 3, "result": {"thread": {"id": "t", "environments": [{"environmentId": "shop"}]}}},
    {"id": 4, "result": {}},
    {"id": 5, "result": {"status": "ready"}},
    {"id": 6, "result": {"status": "unknown"}},
]
SUBAGENT = {"type": "subAgentActivity", "kind": "started", "agentThreadId": "sub"}
CONVERSATION = [
    *OPENING,
    call("item/started", item={"type": "fileChange", "id": "i", "changes": [CHANGE]}),
    call("item/fileChange/requestApproval", 1, itemId="i"),
    call("item/commandExecution/requestApproval", 2, command="ls", reason="Why"),
    call("item/tool/requestUserInput", 3, questions=[QUESTION]),
    call("item/permissions/requestApproval", 4, permissions={"network": {"enabled": True}}),
    call(
        "mcpServer/elicitation/request",
        5,
        serverName="s",
        mode="form",
        message="May it?",
        requestedSchema={},
    ),
    call("item/completed", item={"type": "agentMessage", "id": "m", "questions": [{"title": "?"}]}),
    call("item/started", item=SUBAGENT),
    call("turn/plan/updated", plan=[{"step": "One", "status": "pending"}]),
    call("thread/tokenUsage/updated", tokenUsage={"total": TOKENS, "last": TOKENS}),
    limits(primary=(100, 1)),
    call("error", willRetry=True, error={"message": "Again"}),
    end("sub"),
    end(status="failed", codexErrorInfo={"httpConnectionFailed": {"httpStatusCode": 500}}),
]


def new_driver(**options):
    driver = CodexDriver(CodexOptions(**options))
    list(driver.open())
    return driver


def play(driver, messages):
    return [event for message in messages for event in driver.receive(message)]


def after_opening(*messages):
    driver = new_driver()
    play(driver, OPENING)
    return play(driver, messages)


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def assert_sound(driver, messages):
    for message in messages:
        try:
            events = list(driver.receive(message))
        except UnreadableMessage:
            continue
        for event in events:
            if isinstance(event, Asked) and event.key is not None:
                [reply] = driver.reply(event.key, ["An answer"] * len(event.prompts))
                assert "An answer" in json.dumps(reply.message)
            elif isinstance(event, Requested):
                assert isinstance(next(driver.reply(event.key, Deny("No"))), Emit)
            elif isinstance(event, Opened):
                assert only(Emit, driver.tell([AgentMessage("id", "The task")]))
            elif isinstance(event, Ended):
                assert isinstance(event.cause, str | None)
    json.dumps([event.message for event in driver.interrupt()])


def test_a_spoiled_message_is_refused_or_gives_sound_events():
    for index, whole in enumerate(CONVERSATION):
        for message in spoiled(JUNK, whole):
            driver = new_driver()
            play(driver, CONVERSATION[:index])
            assert_sound(driver, [message, *CONVERSATION[index + 1 :]])


@given(st.lists(st.sampled_from(CONVERSATION)))
def test_messages_in_any_order_are_refused_or_give_sound_events(messages):
    assert_sound(new_driver(), messages)


def test_no_spoiled_request_or_result_leaves_the_turn_hanging():
    for index, whole in enumerate(CONVERSATION):
        if "params" in whole and ("id" in whole or whole is CONVERSATION[-1]):
            for params in spoiled(JUNK, whole["params"]):
                driver = new_driver()
                play(driver, CONVERSATION[:index])
                events = play(driver, [whole | {"params": params}])
                another_thread = isinstance(params, dict) and params.get("threadId") == "\ud800"
                assert another_thread or only(Ended | Asked | Requested | Emit, events), params
    for result in spoiled(JUNK, OPENING[2]["result"]):
        assert only(Ended | Opened, play(new_driver(), [*OPENING[:2], {"id": 3, "result": result}]))


@pytest.mark.parametrize("junk", JUNK)
def test_usage_is_optional(junk):
    usage = {"total": TOKENS, "last": TOKENS | {"inputTokens": junk}}
    events = after_opening(call("thread/tokenUsage/updated", tokenUsage=usage), end())
    assert [(u.usage.input_tokens, u.usage.output_tokens) for u in only(Used, events)] == [(0, 1)]
    assert events[-1] == Ended(Outcome.DONE)


def test_it_listens_only_if_every_sign_says_that_tools_run_in_the_command_sandbox():
    assert only(Opened, play(new_driver(environment="shop"), IN_THE_COMMAND_SANDBOX))
    both = [{"environmentId": "shop"}, {"environmentId": "local"}]
    for index, answer in [
        (2, {"result": {"thread": {"id": "t"}}}),
        (2, {"result": {"thread": {"id": "t", "environments": both}}}),
        (3, {"error": {"message": "Unknown method"}}),
        (4, {"result": {"status": "pending"}}),
        (5, {"result": {"status": "ready"}}),
        (5, {"error": {"message": "No"}}),
    ]:
        driver = new_driver(environment="shop")
        events = play(driver, [*IN_THE_COMMAND_SANDBOX[:index], {"id": index + 1} | answer])
        assert "nothing ran" in events[-1].cause
        assert driver.listening is False


@pytest.mark.parametrize(
    ("params", "scope", "by_rule"),
    [
        ({"environmentId": "shop"}, Scope.COMMAND, False),
        ({"environmentId": "shop", "reason": "New wording"}, Scope.COMMAND, True),
        ({"environmentId": "local"}, Scope.ESCAPE, False),
        ({"reason": "`ls` requires approval: Because"}, Scope.ESCAPE, True),
        ({"networkApprovalContext": {"host": "example.com"}}, Scope.HOST, False),
    ],
)
def test_only_a_command_in_the_command_sandbox_stays_inside(params, scope, by_rule):
    approval = call("item/commandExecution/requestApproval", 1, command="ls", **params)
    request = play(new_driver(environment="shop"), [*IN_THE_COMMAND_SANDBOX, approval])[-1]
    assert request.scope == scope
    assert request.by_rule == by_rule


def test_requests_show_all_that_they_ask_and_get_just_that():
    driver = new_driver()
    patch, _, rights, _ = only(Requested, play(driver, CONVERSATION[:10]))
    assert patch.scope == Scope.ESCAPE
    assert patch.text == "Change these files:\nadd a\n+1"
    assert '"network": {"enabled": true}' in rights.text
    replies = [(4, Allow()), (5, Deny("No")), (3, Deny("Too many"))]
    assert [next(driver.reply(*reply)).message["result"] for reply in replies] == [
        {"permissions": {"network": {"enabled": True}}},
        {"action": "decline"},
        {"answers": {"a": {"answers": ["Too many"]}}},
    ]


def test_what_a_clone_cannot_answer_is_refused_and_named():
    page = call("mcpServer/elicitation/request", 1, serverName="s", mode="url")
    for request in (page, call("attestation/generate", 1)):
        assert [type(event) for event in after_opening(request)] == [Emit, Dropped]


def test_a_subagents_end_and_words_are_not_the_turns():
    words = call(
        "item/completed", threadId="sub", item={"type": "agentMessage", "id": "m", "text": "Hi"}
    )
    assert not only(Ended | Said, after_opening(begin("sub"), words, end("sub")))


def test_a_subagent_is_awaited_from_its_creation_or_its_loss_is_named():
    created = call("item/started", item=SUBAGENT)
    assert not only(Ended, after_opening(created, end(), begin("sub")))
    assert after_opening(created, end(), begin("sub"), end("sub"))[-1] == Ended(Outcome.DONE)
    assert after_opening(begin("sub"), end("sub"), created, end())[-1] == Ended(Outcome.DONE)
    for messages in ([end(), end("sub", "failed")], [end(status="failed")]):
        events = after_opening(begin("sub"), *messages)
        assert "subagent" in only(Dropped, events)[0].text
        assert len(only(Ended, events)) == 1


@pytest.mark.parametrize(
    ("meanwhile", "then"),
    [([end()], [Dropped, Ended]), ([], [Dropped]), ([end(), begin("sub")], [])],
)
def test_a_subagent_that_never_starts_is_given_up(meanwhile, then):
    driver = new_driver()
    [later] = only(Later, play(driver, [*OPENING, call("item/started", item=SUBAGENT), *meanwhile]))
    assert [type(event) for event in later.then()] == then


@pytest.mark.parametrize(("more", "inputs"), [(0, ["a,b"]), (1, ["a", "b"])])
def test_messages_are_joined_as_far_as_codex_takes_them(more, inputs):
    driver = new_driver()
    play(driver, OPENING)
    sent = driver.tell(
        [AgentMessage("a", "x" * 500_000), AgentMessage("b", "x" * (500_000 + more))]
    )
    assert [emit.message["params"]["clientUserMessageId"] for emit in sent] == inputs


@pytest.mark.parametrize(
    ("kind", "outcome"),
    [
        ("usageLimitExceeded", Outcome.LIMITED),
        ("projectSpendLimitExceeded", Outcome.LIMITED),
        ("rateLimitExceeded", Outcome.PASSING_ERROR),
        ("serverOverloaded", Outcome.PASSING_ERROR),
        ({"responseStreamDisconnected": {}}, Outcome.PASSING_ERROR),
        ({"httpConnectionFailed": {"httpStatusCode": 529}}, Outcome.PASSING_ERROR),
        ({"httpConnectionFailed": {"httpStatusCode": 404}}, Outcome.FAILED),
        ("modelNotFound", Outcome.FAILED),
        (None, Outcome.FAILED),
    ],
)
def test_which_errors_may_pass(kind, outcome):
    assert after_opening(end(status="failed", codexErrorInfo=kind))[-1].outcome is outcome


@pytest.mark.parametrize(
    ("primary", "secondary", "reset"), [(100, 50, 10), (100, 100, 20), (99, 0, 10), (98, 0, None)]
)
def test_a_limit_resets_when_its_last_spent_window_does(primary, secondary, reset):
    *events, ended = after_opening(
        limits(primary=(primary, 10), secondary=(secondary, 20)),
        limits(),
        end(status="failed", codexErrorInfo="usageLimitExceeded"),
    )
    assert [seen.used_percent for seen in only(QuotaSeen, events)] == [primary]
    assert (ended.resets_at and ended.resets_at.timestamp()) == reset


def test_an_unknown_failure_to_resume_starts_no_new_thread():
    refusals = [{"id": id, "error": {"message": "The database is locked"}} for id in (3, 4)]
    ended = play(new_driver(thread="t"), [*OPENING[:2], *refusals])[-1]
    assert ended.outcome == Outcome.FAILED
    assert "database is locked" in ended.cause


def test_the_greatest_effort_of_an_unknown_model_is_high():
    driver = new_driver(effort=Effort.MAX)
    play(driver, [*OPENING[:3], {"id": 4, "error": {"message": "No list"}}])
    assert next(driver.tell([AgentMessage("id", "Hi")])).message["params"]["effort"] == "high"


def test_an_interrupt_reaches_every_thread_and_its_commands():
    driver = new_driver()
    play(driver, [*OPENING, begin("sub")])
    assert [(e.message["method"], e.message["params"]["threadId"]) for e in driver.interrupt()] == [
        (method, thread)
        for thread in ("t", "sub")
        for method in ("turn/interrupt", "thread/backgroundTerminals/clean")
    ]


def test_a_goal_is_followed_for_as_long_as_codex_goes_on():
    driver = new_driver()
    goal = call("thread/goal/updated", goal={"status": "active"})
    first, second = only(Later | Ended, play(driver, [*OPENING, goal, end(), begin(), end()]))
    assert list(first.then()) == []
    assert [type(event) for event in second.then()] == [Dropped, Ended]


def test_a_message_that_comes_as_the_turn_ends_gets_its_turn():
    driver = new_driver()
    play(driver, OPENING)
    list(driver.tell([AgentMessage("late", "One more thing")]))
    heard = call("item/completed", item={"type": "userMessage", "id": "m", "clientId": "late"})
    [later] = play(driver, [end()])
    assert [ended.outcome for ended in later.then()] == [Outcome.FAILED]  # if no turn follows
    assert not only(Ended, [*play(driver, [begin(), heard]), *later.then()])
    assert play(driver, [end()]) == [Ended(Outcome.DONE)]


@pytest.mark.parametrize(
    ("words", "local"),
    [("3:45 PM", (15, 46)), ("12:05 AM", (0, 6)), ("Feb 30th, 2100 1:00 AM", None), ("dawn", None)],
)
def test_a_reset_time_is_read_from_the_message_if_no_window_has_it(words, local):
    failure = end(
        status="failed", codexErrorInfo="usageLimitExceeded", message=f"Try again at {words}."
    )
    reset = after_opening(failure)[-1].resets_at
    assert (reset and (reset.astimezone().hour, reset.astimezone().minute)) == local
