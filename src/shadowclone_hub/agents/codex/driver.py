"""The protocol of `codex app-server`."""

import functools
import re
import uuid
from collections.abc import Hashable, Sequence

import attrs

from shadowclone_hub.agents import jsonrpc
from shadowclone_hub.agents.codex.errors import ending_of
from shadowclone_hub.agents.codex.inputs import batches, client_id, content_of, message_ids
from shadowclone_hub.agents.codex.requests import CodexRequests, plain_prompt
from shadowclone_hub.agents.codex.session import CodexOptions, CodexSession
from shadowclone_hub.agents.codex.tools import describe_use, lead_for
from shadowclone_hub.agents.codex.usage import CodexUsage
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Asked,
    Did,
    Dropped,
    Emit,
    Ended,
    Events,
    Heard,
    Image,
    Json,
    Later,
    Outcome,
    Planned,
    Reply,
    Retrying,
    Said,
    Saw,
    UnreadableMessage,
    Used,
    failed,
)
from shadowclone_hub.agents.messages import images_in, joined, progress_of, questions_in, unreadable
from shadowclone_hub.agents.shapes import id_at, object_at, objects_at, text_at, texts_at, value_at

_PLAN = re.compile(r"^<proposed_plan>\s*$(.*?)^</proposed_plan>\s*$", re.M | re.S)
_GOAL_SECONDS = 10
_NEXT_TURN_SECONDS = 120
_SUBAGENT_START_SECONDS = 120
_GO_ON = "The conversation grew too long and was shortened. Go on with the task."
_SANDBOX_LOST = "A command ended the program that runs Codex's commands."


@attrs.define
class CodexDriver:
    """The `Driver` of Codex. A turn of ours lasts until its subagents have ended too."""

    options: CodexOptions
    _rpc: jsonrpc.JsonRpc = attrs.field(init=False)
    _session: CodexSession = attrs.field(init=False)
    _requests: CodexRequests = attrs.field(init=False)
    # Each thread's turn. A subagent's is None from its creation until the turn starts.
    _turns: dict[str, str | None] = attrs.field(factory=dict, init=False)
    _threads: set[str] = attrs.field(factory=set, init=False)  # all that it has seen
    _usage: CodexUsage = attrs.field(factory=CodexUsage, init=False)
    _unheard: set[str] = attrs.field(factory=set, init=False)
    _leads: set[str] = attrs.field(factory=set, init=False)  # each is given once
    _turns_started: int = attrs.field(default=0, init=False)
    _plan: str | None = attrs.field(default=None, init=False)
    _awaits_subagents: bool = attrs.field(default=False, init=False)
    _has_goal: bool = attrs.field(default=False, init=False)
    _overflowed: bool = attrs.field(default=False, init=False)
    _sandbox_lost: bool = attrs.field(default=False, init=False)

    def __attrs_post_init__(self) -> None:
        self._rpc = jsonrpc.JsonRpc(_refused)
        self._session = CodexSession(self.options, self._rpc)
        self._requests = CodexRequests(self.options.environment)

    @property
    def listening(self) -> bool:
        return self._session.thread is not None and not self._sandbox_lost

    def open(self) -> Events:
        return self._session.begin()

    def receive(self, message: Json) -> Events:
        """Turn one of Codex's messages into events."""
        try:
            yield from list(self._receive(message))
        except UnreadableMessage:
            match message:
                case {"method": _, "id": _}:
                    yield unreadable("request")
                case {"method": "turn/completed"} | {"id": _}:
                    yield unreadable("result")
                case _:
                    raise

    def tell(self, messages: Sequence[AgentMessage]) -> Events:
        """Send the messages, as few inputs as Codex's limit on their size allows."""
        for batch in batches(messages):
            self._unheard |= {message.id for message in batch}
            yield self._start_turn(joined(batch), images_in(batch), client_id(batch))

    def reply(self, key: Hashable, reply: Reply) -> Events:
        return self._requests.reply(key, reply)

    def interrupt(self) -> Events:
        """Stop the turn of every thread, and the commands that each has left running."""
        for thread, turn in self._turns.items():
            if turn:
                params = {"threadId": thread, "turnId": turn}
                yield self._rpc.request("turn/interrupt", params, otherwise=jsonrpc.ignore)
                yield self._rpc.request(  # or its command would run on
                    "thread/backgroundTerminals/clean",
                    {"threadId": thread},
                    otherwise=jsonrpc.ignore,
                )

    def _start_turn(self, text: str, images: Sequence[Image] = (), id: str | None = None) -> Emit:
        """Begin a turn with this text, or join the turn that is under way."""
        self._awaits_subagents = False
        self._plan = None
        content = content_of(text, images)
        params = {"threadId": self._session.thread, "input": content, "clientUserMessageId": id}
        return self._rpc.request("turn/start", params | self._session.turn_options)

    def _receive(self, message: Json) -> Events:
        match message:
            case {"method": method, "id": _}:
                params = object_at(message, "params", optional=True)
                yield from self._requests.receive(id_at(message, "id"), method, params)
            case {"method": method}:
                params = object_at(message, "params", optional=True)
                thread = text_at(params, "threadId", optional=True) or self._session.thread or ""
                yield from self._notification(method, params, thread)
            case {"id": _}:
                yield from self._rpc.settle(message)
            case _:
                raise UnreadableMessage("a method or an id")

    def _notification(self, method: object, params: Json, thread: str) -> Events:
        main = thread == self._session.thread  # a subagent has a thread of its own
        match method:
            case "serverRequest/resolved":
                yield from self._requests.withdraw(id_at(params, "requestId"))
            case "item/started":
                item = object_at(params, "item")
                yield from self._item_started(item)
                yield from self._lead_back(item)
            case "item/completed":
                yield from self._item_completed(object_at(params, "item"), main=main)
            case "turn/started":
                self._turns[thread] = text_at(params, "turn", "id")
                self._threads.add(thread)
                if main:
                    self._turns_started += 1
                    self._awaits_subagents = False
            case "turn/completed" if main:
                self._turns.pop(thread, None)
                yield from self._turn_completed(object_at(params, "turn"))
            case "turn/completed" | "thread/closed" if not main:
                yield from self._subagent_ended(thread, object_at(params, "turn", optional=True))
            case "turn/plan/updated" if main:
                yield progress_of(objects_at(params, "plan"), "step")
            case "thread/goal/updated" | "thread/goal/cleared" if main:
                self._has_goal = object_at(params, "goal", optional=True).get("status") == "active"
            case "thread/tokenUsage/updated":
                spent = self._usage.spent(thread, object_at(params, "tokenUsage"))
                if spent and thread in self._turns:
                    yield Used(spent, running_total=False)
            case "account/rateLimits/updated":
                yield from self._usage.quota(object_at(params, "rateLimits"))
            case "error" if params.get("willRetry"):
                details = text_at(params, "error", "additionalDetails", optional=True)
                yield Retrying(details or text_at(params, "error", "message"))
            case "mcpServer/startupStatus/updated" if params.get("status") == "failed":
                cause = str(params.get("error"))[:400].rstrip(".")
                yield Dropped(f"The MCP server {text_at(params, 'name')} did not start: {cause}.")
            case "thread/environment/disconnected" if self.listening:
                self._sandbox_lost = True  # Codex never connects again
                yield from self.interrupt()
                yield Ended(Outcome.RESTART, _SANDBOX_LOST)

    def _item_started(self, item: Json) -> Events:
        match item:
            case {"type": "fileChange", "id": _, "changes": _}:
                self._requests.changes[id_at(item, "id")] = objects_at(item, "changes")
            case {"type": "subAgentActivity", "kind": "started", "agentThreadId": _}:
                yield from self._expect(text_at(item, "agentThreadId"))
        if use := describe_use(item):
            yield Did(use)

    def _lead_back(self, item: Json) -> Events:
        """Tell Codex when it has used a path in another copy of the repository.

        In the sandbox's own home such a path can be written, and the work would be lost.
        """
        places = self.options.places
        lead = lead_for(item, places) if places else None
        if lead and lead not in self._leads:
            self._leads.add(lead)
            id = str(uuid.uuid4())
            self._unheard.add(id)
            yield self._start_turn(lead, id=id)

    def _item_completed(self, item: Json, *, main: bool) -> Events:
        self._requests.changes.pop(id_at(item, "id"), None)
        match item:
            case {"type": "commandExecution", "aggregatedOutput": str(output)}:
                yield Saw(output)
            case {"type": "collabAgentToolCall", "tool": "spawnAgent", "status": "completed"}:
                for thread in texts_at(item, "receiverThreadIds"):
                    yield from self._expect(thread)
                yield Did("Start a subagent")
            case {"type": "agentMessage", "text": text} if not main:
                yield Saw(f"A subagent says: {text}")
            case {"type": "userMessage", "clientId": str(ids)} if main:
                self._unheard -= set(message_ids(ids))
                yield from map(Heard, message_ids(ids))
            case {"type": "agentMessage", "questions": [_, *_]}:
                yield Asked(None, tuple(map(plain_prompt, questions_in(item))))
            case {"type": "agentMessage", "text": _}:
                text = text_at(item, "text")
                # Outside plan mode, Codex leaves a plan in the message.
                if plan := _PLAN.search(text):
                    self._plan = plan[1].strip()
                elif not self.options.planning:
                    self._plan = None
                yield Said(text)
            case {"type": "plan", "text": str(text)} if main:
                self._plan = text.strip()

    def _expect(self, thread: str) -> Events:
        """Wait for the subagent of this thread, which may not have begun its turn yet."""
        if thread not in self._threads:
            self._threads.add(thread)
            self._turns[thread] = None
            yield Later(_SUBAGENT_START_SECONDS, functools.partial(self._never_started, thread))

    def _never_started(self, thread: str) -> Events:
        if thread in self._turns and self._turns[thread] is None:
            yield Dropped(f"A subagent did not start within {_SUBAGENT_START_SECONDS} s.")
            yield from self._subagent_ended(thread, {})

    def _subagent_ended(self, thread: str, turn: Json) -> Events:
        self._turns.pop(thread, None)
        self._threads.add(thread)
        if self._awaits_subagents and turn.get("error"):
            cause = str(value_at(turn, "error", "message"))[:400]
            yield Dropped(f"A subagent failed after the turn's end: {cause}")
        if self._awaits_subagents and not self._turns:
            yield from self._done()

    def _turn_completed(self, turn: Json) -> Events:
        if self._sandbox_lost:
            return
        status = text_at(turn, "status")
        if status != "completed":
            error = object_at(turn, "error", optional=True)
            yield from self._turn_failed(error or {"message": f"its turn was {status}"})
        elif self._unheard:
            # A message that came as the turn ended begins the next one.
            yield Later(_NEXT_TURN_SECONDS, functools.partial(self._lost, self._turns_started))
        elif self._turns:
            self._awaits_subagents = True
            yield Did("Wait for its subagents")
        else:
            yield from self._done()

    def _turn_failed(self, error: Json) -> Events:
        ending = ending_of(error, self._usage.resets_at, self.options.remedy)
        # Codex shortens the conversation at the start of the next turn, before it takes a message.
        if ending.outcome is Outcome.TOO_LONG and not self._overflowed and not self._unheard:
            self._overflowed = True
            yield self._start_turn(_GO_ON)
            return
        if self._turns:
            yield Dropped("Codex's subagents were stopped in the middle of their work.")
            yield from self.interrupt()
        yield ending

    def _lost(self, turns_started: int) -> Events:
        """Fail the turn if Codex has begun no other for the message that it has not heard."""
        if turns_started == self._turns_started:
            yield failed("its turn ended without a message that it was given. Send that again")

    def _done(self) -> Events:
        """End the turn, with its plan if there is one, unless Codex may go on by itself."""
        self._awaits_subagents = False
        if self._has_goal and not self._plan:
            # Codex goes on towards a goal in a new turn, but does not say whether it will.
            yield Later(_GOAL_SECONDS, functools.partial(self._gave_up_goal, self._turns_started))
            return
        if self._plan:
            yield Planned(self._plan)
        yield Ended(Outcome.DONE)

    def _gave_up_goal(self, turns_started: int) -> Events:
        if turns_started == self._turns_started:
            yield Dropped("Codex has a goal that it has not reached. A message lets it go on.")
            yield Ended(Outcome.DONE)


def _refused(error: Json) -> Events:
    yield failed(error.get("message"))
