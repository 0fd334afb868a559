"""The driver alone, for what a real agent cannot be made to send."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowclone_hub.agents.acp.driver import MOST_OPEN_TOOLS, MOST_SPEECH, AcpDriver
from shadowclone_hub.agents.acp.session import FOR_THIS_TURN, LOGIN_SECONDS, AcpOptions
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Allow,
    Deny,
    Did,
    Dropped,
    Emit,
    Ended,
    Heard,
    Image,
    Later,
    Opened,
    Outcome,
    Planned,
    Progressed,
    Requested,
    Said,
    Scope,
    Todo,
    UnreadableMessage,
    Used,
)
from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.results import Usage
from tests.agents.harness import JUNK, Events
from tests.support.fuzzing import spoiled

DONE = Ended(Outcome.DONE)
NO_LOGIN = {"code": -32000, "message": "Authentication required"}
LOADS = {"loadSession": True}
RESUMES = {"sessionCapabilities": {"resume": {}}}
TASK = AgentMessage("task", "The task")
CANCELLED = {"outcome": {"outcome": "cancelled"}}


def update(name, **fields):
    return {"method": "session/update", "params": {"update": {"sessionUpdate": name, **fields}}}


def says(text, **more):
    return update("agent_message_chunk", content={"type": "text", "text": text}, **more)


def was_told(text):
    return update("user_message_chunk", content={"type": "text", "text": text})


def permission(kinds=("allow_always", "allow_once", "reject_once"), **tool):
    params = {"toolCall": {"toolCallId": "t", **tool}}
    params["options"] = [{"kind": kind, "optionId": kind} for kind in kinds]
    return {"id": "p", "method": "session/request_permission", "params": params}


def select(category, current, *values):
    options = [{"value": value} for value in values]
    return {
        "id": f"its-{category}",
        "category": category,
        "currentValue": current,
        "options": options,
    }


class Talk:
    """The test speaks as the agent. The task is told as soon as the driver listens."""

    def __init__(self, task=TASK, **options):
        self.driver = AcpDriver(AcpOptions(agent="agent", folder="/work", **options))
        self.task = task
        self.events = Events()
        self._take(self.driver.open())

    @property
    def requests(self):
        sent = [event.message for event in self.events.of(Emit)]
        return [message for message in sent if "method" in message and "id" in message]

    @property
    def methods(self):
        return [request["method"] for request in self.requests]

    @property
    def params(self):
        return self.requests[-1]["params"]

    def send(self, *messages):
        for message in messages:
            self._take(self.driver.receive(message))
        return self

    def answer(self, **result):
        return self.send({"id": self.requests[-1]["id"], "result": result})

    def refuse(self, error):
        return self.send({"id": self.requests[-1]["id"], "error": error})

    def let_time_pass(self):
        self._take(self.events.of(Later)[-1].then())
        return self

    def started(self, **session):
        return self.answer().answer(sessionId="s", **session)

    def _take(self, events):
        self.events += events
        if self.driver.listening:
            self.events += self.driver.tell([self.task])


def test_a_turn_gives_its_words_tools_list_and_usage():
    entries = [{"content": "Read", "status": "completed"}, {"content": "Fix", "status": "pending"}]
    talk = Talk().started()
    talk.send(says("I will ", messageId="1"), says("look.", messageId="1"))
    talk.send(says("[MODE_UPDATE] plan", messageId="1"), says("Now.", messageId="2"))
    talk.send(update("tool_call", toolCallId="t", status="in_progress", rawInput={"command": "ls"}))
    talk.send(update("plan", entries=entries))
    talk.send(update("usage_update", cost={"currency": "USD", "amount": 0.5}), says("Done."))
    talk.answer(stopReason="end_turn", usage={"inputTokens": 7, "outputTokens": 2})
    assert [event for event in talk.events if not isinstance(event, Emit)] == [
        Opened("s", fresh=True),
        Heard("task"),
        Said("I will look."),
        Said("Now."),
        Did("$ ls"),
        Progressed((Todo("Read", True), Todo("Fix", False))),
        Used(Usage(cost_usd=0.5)),
        Said("Done."),
        Used(Usage(input_tokens=7, output_tokens=2), running_total=False),
        DONE,
    ]


@pytest.mark.parametrize("junk", [-1, None, "7", 1e300, True, []])
def test_usage_is_optional(junk):
    talk = Talk().started().send(update("usage_update", cost={"currency": "USD", "amount": -1}))
    talk.answer(stopReason="end_turn", usage={"inputTokens": junk, "outputTokens": 2})
    assert [used.usage for used in talk.events.of(Used)] == [Usage(output_tokens=2)]
    assert talk.events[-1] == Talk().started().answer(stopReason="end_turn", usage=junk).events[-1]
    assert talk.events[-1] == DONE


@pytest.mark.parametrize(
    ("message", "what"),
    [
        ({"id": 3, "result": {}}, "result"),
        ({"id": 3, "result": ["end_turn"]}, "result"),
        ({"id": 3, "error": "No"}, "result"),
        ({"id": "p", "method": "session/request_permission"}, "request"),
        (permission(title=["ls"], rawInput=None), "request"),
    ],
)
def test_an_unreadable_result_or_request_fails_the_turn(message, what):
    ended = Talk().started().send(message).events[-1]
    assert ended.outcome == Outcome.FAILED
    assert f"a {what} that cannot be read" in ended.cause


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        ({"code": -32603, "message": "The sky fell"}, Outcome.FAILED),
        ({"code": 429, "message": "You have exhausted your daily quota"}, Outcome.LIMITED),
        ({"code": -32603, "message": "Usage limit reached"}, Outcome.LIMITED),
        ({"code": 429, "message": "Try again later"}, Outcome.PASSING_ERROR),
        ({"code": -32603, "message": "Rate limit exceeded"}, Outcome.PASSING_ERROR),
        ({"message": "Internal error", "data": {"details": "ECONNRESET"}}, Outcome.PASSING_ERROR),
        ({"code": -32603, "message": "Over the maximum context length"}, Outcome.TOO_LONG),
    ],
)
def test_an_error_is_sorted_by_what_would_help(error, outcome):
    ended = Talk().started().refuse(error).events[-1]
    assert ended.outcome == outcome
    assert error["message"] in ended.cause


@pytest.mark.parametrize(
    ("why", "outcome"),
    [("refusal", Outcome.FAILED), ("cancelled", Outcome.FAILED), ("max_tokens", Outcome.TOO_LONG)],
)
def test_only_the_end_of_a_turn_is_a_success(why, outcome):
    assert Talk().started().answer(stopReason=why).events[-1].outcome == outcome


def test_another_version_of_the_protocol_is_named():
    assert "version 2 of ACP" in Talk().answer(protocolVersion=2).events[-1].cause


def test_authenticate_is_called_once_and_the_request_repeated():
    methods = [{"id": "tty", "name": "Run `agent login`", "type": "terminal"}, {"id": "saved"}]
    talk = Talk().answer(authMethods=methods).refuse(NO_LOGIN)
    assert talk.params == {"methodId": "saved"}
    talk.answer().let_time_pass().answer(sessionId="s")
    assert talk.events.of(Ended) == []
    talk.refuse(NO_LOGIN)
    assert talk.methods[1:] == ["session/new", "authenticate", "session/new", "session/prompt"]
    assert "agent is not logged in" in talk.events[-1].cause
    assert "Run `agent login`" in talk.events[-1].cause


def test_a_login_that_fails_or_never_ends_fails_the_turn():
    def logging_in():
        return Talk().answer(authMethods=[{"id": "browser", "name": "Log in"}]).refuse(NO_LOGIN)

    assert "Expired" in logging_in().refuse({"message": "Expired"}).events[-1].cause
    talk = logging_in()
    assert talk.events[-1].seconds == LOGIN_SECONDS
    assert "not logged in" in talk.let_time_pass().events[-1].cause


def test_a_prompt_is_repeated_after_a_login_only_if_the_agent_did_nothing():
    def prompted():
        return Talk().answer(authMethods=[{"id": "saved"}]).answer(sessionId="s")

    assert prompted().refuse(NO_LOGIN).answer().methods[-2:] == ["authenticate", "session/prompt"]
    assert "authenticate" not in prompted().send(says("On it.")).refuse(NO_LOGIN).methods


def test_the_login_method_is_the_one_whose_key_the_agent_was_given():
    methods = [{"id": "oauth-personal"}, {"id": "gemini-api-key"}]
    talk = Talk(conversation="s", variables={"GEMINI_API_KEY"})
    talk.answer(authMethods=methods, agentCapabilities=LOADS).refuse(NO_LOGIN)
    assert talk.params == {"methodId": "gemini-api-key"}
    talk.answer().answer().let_time_pass()
    assert talk.methods[-2:] == ["session/load", "session/prompt"]
    assert talk.events.of(Opened) == [Opened("s", fresh=False)]


def test_a_replay_after_the_answer_to_load_is_not_the_new_report():
    talk = Talk(conversation="s").answer(agentCapabilities=LOADS).answer()
    for old in (was_told("The first task"), says("Old words."), says("Older words.")):
        talk.send(old).let_time_pass()
        assert talk.methods[-1] == "session/load"
    talk.send(update("available_commands_update")).let_time_pass()
    talk.send(says("New words.")).answer(stopReason="end_turn")
    assert talk.events.texts(Said) == ["New words."]


@pytest.mark.parametrize(
    ("replay", "heard"),
    [
        ([was_told("Recap. The "), was_told("doubt"), says("Yes")], True),
        ([was_told("The doubt"), was_told(f"{FOR_THIS_TURN}Only read.")], True),
        ([was_told("The doubt"), says("Yes"), was_told("[Function Response: read]")], True),
        ([was_told("The doubt"), says("Yes"), was_told("Another")], False),
        ([], False),
    ],
)
def test_a_replay_tells_whether_a_doubtful_message_arrived(replay, heard):
    talk = Talk(conversation="s", doubtful=[AgentMessage("doubt", "The doubt")])
    talk.answer(agentCapabilities=LOADS | RESUMES).send(*replay).answer().let_time_pass()
    assert talk.methods[1] == "session/load"
    assert talk.events.of(Heard) == [Heard("doubt")] * heard


@pytest.mark.parametrize(("replayed", "heard"), [(2, False), (3, True)])
def test_words_that_the_owner_repeats_have_arrived_only_if_replayed_once_more(replayed, heard):
    confirmed = ["The task", "Go on", "Go on"]
    talk = Talk(conversation="s", doubtful=[AgentMessage("doubt", "Go on")], confirmed=confirmed)
    replay = [was_told("The task"), says("Yes"), *[was_told("Go on"), says("Yes")] * replayed]
    talk.answer(agentCapabilities=LOADS).send(*replay).answer().let_time_pass()
    assert talk.events.of(Heard) == [Heard("doubt")] * heard


@pytest.mark.parametrize(("length", "heard"), [(1_000_000, True), (1_000_001, False)])
def test_a_doubtful_message_longer_than_the_replay_that_is_kept_is_sent_again(length, heard):
    talk = Talk(conversation="s", doubtful=[AgentMessage("doubt", "x" * length)])
    talk.answer(agentCapabilities=LOADS).send(was_told("x" * length)).answer().let_time_pass()
    assert talk.events.of(Heard) == [Heard("doubt")] * heard


def test_an_unreadable_answer_to_load_fails_the_turn():
    talk = Talk(conversation="s").answer(agentCapabilities=LOADS)
    assert talk.send({"id": 2, "result": ["x"]}).events[-1].outcome == Outcome.FAILED


def test_resume_is_preferred_then_load_and_a_lost_conversation_is_named():
    talk = Talk(conversation="old").answer(agentCapabilities=LOADS | RESUMES)
    talk.refuse({"message": "No"}).refuse({"message": "No such session."}).answer(sessionId="new")
    assert talk.methods[1:] == ["session/resume", "session/load", "session/new", "session/prompt"]
    assert "No such session" in talk.events.texts(Dropped)[0]
    assert talk.events.of(Opened) == [Opened("new", fresh=True)]

    unable = {"loadSession": False, "sessionCapabilities": {"resume": None}}
    talk = Talk(conversation="old").answer(agentCapabilities=unable)
    assert talk.methods[-1] == "session/new"
    assert len(talk.events.of(Dropped)) == 1


def test_a_passing_error_does_not_cost_the_conversation():
    talk = Talk(conversation="s").answer(agentCapabilities=RESUMES)
    assert talk.refuse({"message": "fetch failed"}).events[-1].outcome == Outcome.PASSING_ERROR


@pytest.mark.parametrize(
    ("effort", "offered", "chosen"),
    [
        (Effort.MAX, ["low", "XHigh", "default"], "XHigh"),
        (Effort.MEDIUM, ["low", "high"], "high"),
        (Effort.LOW, ["none", "low", "high"], "low"),
    ],
)
def test_effort_is_the_nearest_that_the_chosen_model_has(effort, offered, chosen):
    talk = Talk(model="big", effort=effort).started(configOptions=[select("model", "small")])
    grouped = select("thought_level", None)
    grouped["options"] = [{"group": "All", "options": select("", None, *offered)["options"]}]
    talk.answer(configOptions=[grouped])
    assert talk.params == {"sessionId": "s", "configId": "its-thought_level", "value": chosen}


def test_a_refused_model_is_named():
    ended = Talk(model="huge").started().refuse({"message": "Unknown"}).events[-1]
    assert ended.outcome == Outcome.FAILED
    assert "huge" in ended.cause
    assert "Unknown" in ended.cause


def test_a_read_only_mode_is_entered_for_a_question_and_left_for_a_change():
    def modes(current):
        ids = ("yolo", "default", "plan")
        return {"currentModeId": current, "availableModes": [{"id": id} for id in ids]}

    talk = Talk(kind=Kind.QUESTION, briefing="Only read.").started(modes=modes("default"))
    assert talk.params["modeId"] == "plan"
    assert talk.answer().params["prompt"][-1]["text"].endswith("Only read.")

    talk = Talk(conversation="s").answer(agentCapabilities=RESUMES).answer(modes=modes("plan"))
    assert talk.params["modeId"] == "default"
    assert talk.answer().params["prompt"] == [{"type": "text", "text": "The task"}]


def test_an_image_that_the_agent_cannot_take_is_named():
    talk = Talk(AgentMessage("task", "See /a.png", (Image("image/png", "AAAA"),))).started()
    assert talk.params["prompt"] == [{"type": "text", "text": "See /a.png"}]
    assert "takes no images" in talk.events.texts(Dropped)[0]


@pytest.mark.parametrize("kind", [Kind.CHANGE, Kind.PLAN])
def test_a_proposed_plan_ends_the_turn_with_nothing_done(kind):
    plan = [{"type": "content", "content": {"type": "text", "text": "1. Fix it."}}]
    talk = Talk(kind=kind).started().send(permission(kind="switch_mode", content=plan))
    planned, cancel, reply = talk.events[-3:]
    assert planned == Planned("1. Fix it.")
    assert cancel.message["method"] == "session/cancel"
    assert reply.message["result"] == CANCELLED
    talk.send(permission(title="rm -r ."), says("Never mind.")).answer(stopReason="cancelled")
    assert talk.events.of(Requested) == []
    assert talk.events.of(Said) == []
    assert talk.events[-1] == DONE


def test_a_question_cannot_leave_its_mode():
    leave = permission(kind="switch_mode", rawInput={"plan": "1. Fix it."})
    reply = Talk(kind=Kind.QUESTION).started().send(leave).events[-1]
    assert reply.message["result"]["outcome"]["optionId"] == "reject_once"


@pytest.mark.parametrize(
    ("kind", "tool", "scope"),
    [
        (Kind.PLAN, "move", Scope.FILE),
        (Kind.QUESTION, "edit", Scope.FILE),
        (Kind.QUESTION, "execute", Scope.COMMAND),
        (Kind.CHANGE, "edit", Scope.COMMAND),
    ],
)
def test_an_edit_is_told_apart_where_it_must_be_denied(kind, tool, scope):
    talk = Talk(kind=kind).started().send(update("tool_call", toolCallId="t", kind=tool))
    assert talk.send(permission(title="Do")).events[-1].scope == scope


def test_what_is_allowed_is_the_command_and_its_folder_but_not_its_description():
    def subject(**given):
        request = permission(kind="execute", title="Run", rawInput={"command": "ls"} | given)
        return Talk().started().send(request).events[-1].subject

    assert subject(description="List") == subject(description="Look")
    assert len({subject(), subject(cwd="/"), subject(command="rm a")}) == 3


@pytest.mark.parametrize("reply", [Allow(), Deny("No")])
def test_the_agents_own_always_is_never_chosen(reply):
    talk = Talk().started().send(permission(kinds=("allow_always", "reject_always")))
    [sent] = talk.driver.reply("p", reply)
    assert sent.message["result"] == CANCELLED


@pytest.mark.parametrize(("more", "title"), [(0, "The first"), (1, "A tool")])
def test_speech_and_open_tools_are_bounded(more, title):
    talk = Talk().started().send(update("tool_call", toolCallId="first", title="The first"))
    talk.send(*(update("tool_call", toolCallId=n) for n in range(MOST_OPEN_TOOLS - 1 + more)))
    talk.send(update("tool_call_update", toolCallId="first", status="completed"))
    talk.send(says("a" * MOST_SPEECH), says("b" * more)).answer(stopReason="end_turn")
    assert talk.events.texts(Did) == [title]
    assert talk.events.texts(Said) == ["a" * MOST_SPEECH]


OPTIONS = [select("thought_level", "low", "high"), select("mode", "build", "plan")]
TEXT = [{"type": "content", "content": {"text": "x"}}]
CONVERSATION = [
    {"id": 1, "result": {"authMethods": [{"id": "a", "name": "A"}], "agentCapabilities": RESUMES}},
    {"id": 2, "error": NO_LOGIN},
    {"id": 3, "result": {}},
    {"id": 4, "result": {"configOptions": OPTIONS}},
    {"id": 5, "result": {}},
    {"id": 6, "result": {}},
    says("Hi"),
    update("plan", entries=[{"content": "Read", "status": "pending"}]),
    update("tool_call", toolCallId="t", title="ls", status="in_progress", rawInput={}),
    permission(kind="edit", title="Edit", locations=[{"path": "a"}]),
    update("tool_call_update", toolCallId="t", status="completed", content=TEXT),
    update("usage_update", cost={"currency": "USD", "amount": 1}),
    {"id": 7, "result": {"stopReason": "end_turn", "usage": {"inputTokens": 1}}},
]


def play(messages):
    talk = Talk(conversation="s", kind=Kind.PLAN, effort=Effort.HIGH)
    for message in messages:
        with contextlib.suppress(UnreadableMessage):
            talk.send(message)
    for request in talk.events.of(Requested):
        assert isinstance(next(talk.driver.reply(request.key, Deny("No"))), Emit)
    for later in talk.events.of(Later):
        assert all(isinstance(event, Ended) for event in later.then())
    assert all(isinstance(ended.cause, str | None) for ended in talk.events.of(Ended))
    return talk.events


def test_no_spoiled_message_that_has_an_id_leaves_the_turn_hanging():
    assert play(CONVERSATION).of(Ended) == [DONE]
    for index, whole in enumerate(CONVERSATION):
        for junk in spoiled(JUNK, whole):
            message = junk | {"jsonrpc": "2.0"} if isinstance(junk, dict) else junk
            events = play([*CONVERSATION[:index], message, *CONVERSATION[index + 1 :]])
            if "method" in whole or (isinstance(message, dict) and "id" in message):
                assert events.of(Ended), message


@given(st.lists(st.sampled_from(CONVERSATION)))
def test_messages_in_any_order_give_at_most_one_session(messages):
    assert len(play(messages).of(Opened)) <= 1


def test_the_runner_is_woken_when_the_last_setting_is_made():
    """It looks whether the driver listens only after an event."""
    talk = Talk(model="big").started()
    assert not talk.driver.listening
    answer = {"id": talk.requests[-1]["id"], "result": {}}
    assert list(talk.driver.receive(answer)) == [Opened("s", fresh=True)]
    assert talk.driver.listening


@pytest.mark.parametrize(
    "tool", [{"toolCallId": []}, {"title": 7}, {"content": ["text"]}, {"rawInput": {"todos": [1]}}]
)
def test_a_tool_that_cannot_be_read_still_confirms_the_message(tool):
    line = update("tool_call", **{"toolCallId": "t", "status": "completed"} | tool)
    assert Heard("task") in list(Talk().started().driver.receive(line))


def test_a_change_is_briefed_too():
    talk = Talk(briefing="The check is `make`.").started()
    assert talk.params["prompt"][-1]["text"] == f"{FOR_THIS_TURN}The check is `make`."
