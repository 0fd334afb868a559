"""The protocol of `codex app-server`."""

import functools
import json
import re
import uuid
from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime

import attrs

from shadowclone_hub.agents import jsonrpc
from shadowclone_hub.agents.codex.errors import ending_of
from shadowclone_hub.agents.codex.requests import Requests, describe_change
from shadowclone_hub.agents.codex.session import CodexOptions, CodexSession, client_id, message_ids
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Asked,
    Did,
    Dropped,
    Emit,
    Ended,
    Events,
    Heard,
    Json,
    Later,
    Outcome,
    Planned,
    Progressed,
    Prompt,
    QuotaSeen,
    Reply,
    Retrying,
    Said,
    Saw,
    Todo,
    Used,
    Withdrawn,
    amount,
    count,
    failed,
    moment,
    unreadable,
)
from shadowclone_hub.agents.messages import images_in, joined
from shadowclone_hub.base.data import MALFORMED
from shadowclone_hub.model.results import Usage

_PLAN = re.compile(r"^<proposed_plan>\s*$(.*?)^</proposed_plan>\s*$", re.M | re.S)
_GOAL_SECONDS = 10
_NEXT_TURN_SECONDS = 120
_SUBAGENT_START_SECONDS = 120
_MOST_INPUT = 1_000_000  # Codex refuses an input of more than 1,048,576 characters
_GO_ON = "The conversation grew too long and was shortened. Go on with the task."
_SANDBOX_LOST = "A command ended the program that runs Codex's commands."


@attrs.define
class CodexDriver:
    session_options: CodexOptions
    _rpc: jsonrpc.JsonRpc = attrs.field(init=False)
    _session: CodexSession = attrs.field(init=False)
    _requests: Requests = attrs.field(init=False)
    # Each thread's turn. A subagent's is None from its creation until the turn starts.
    _turns: dict[str, str | None] = attrs.field(factory=dict, init=False)
    _threads: set[str] = attrs.field(factory=set, init=False)
    _tokens: dict[str, tuple[int, int]] = attrs.field(factory=dict, init=False)
    _unheard: set[str] = attrs.field(factory=set, init=False)
    _leads: set[str] = attrs.field(factory=set, init=False)
    _turns_started: int = attrs.field(default=0, init=False)
    _plan: str | None = attrs.field(default=None, init=False)
    _resets_at: datetime | None = attrs.field(default=None, init=False)
    _awaits_subagents: bool = attrs.field(default=False, init=False)
    _has_goal: bool = attrs.field(default=False, init=False)
    _overflowed: bool = attrs.field(default=False, init=False)
    _sandbox_lost: bool = attrs.field(default=False, init=False)

    def __attrs_post_init__(self) -> None:
        self._rpc = jsonrpc.JsonRpc(_refused)
        self._session = CodexSession(self.session_options, self._rpc)
        self._requests = Requests(self.session_options.environment)

    @property
    def listening(self) -> bool:
        return self._session.thread is not None and not self._sandbox_lost

    def open(self) -> Events:
        return self._session.begin()

    def receive(self, message: Json) -> Events:
        try:
            yield from list(self._receive(message))
        except MALFORMED:
            match message:
                case {"method": _, "id": _}:
                    yield unreadable("request")
                case {"method": "turn/completed"} | {"id": _}:
                    yield unreadable("result")
                case _:
                    raise

    def tell(self, messages: Sequence[AgentMessage]) -> Events:
        for batch in _batches(messages):
            urls = [f"data:{image.media_type};base64,{image.base64}" for image in images_in(batch)]
            self._unheard |= {message.id for message in batch}
            yield self._start_turn(joined(batch), urls, client_id(batch))

    def reply(self, key: Hashable, reply: Reply) -> Events:
        return self._requests.reply(key, reply)

    def interrupt(self) -> Events:
        for thread, turn in self._turns.items():
            if turn:
                params = {"threadId": thread, "turnId": turn}
                yield self._rpc.request("turn/interrupt", params, otherwise=jsonrpc.ignore)
                yield self._rpc.request(  # or its command would run on
                    "thread/backgroundTerminals/clean",
                    {"threadId": thread},
                    otherwise=jsonrpc.ignore,
                )

    def _start_turn(self, text: str, images: Sequence[str] = (), id: str | None = None) -> Emit:
        """During a turn, this joins it."""
        self._awaits_subagents, self._plan = False, None
        content = [{"type": "text", "text": text}, *({"type": "image", "url": u} for u in images)]
        params = {"threadId": self._session.thread, "input": content, "clientUserMessageId": id}
        return self._rpc.request("turn/start", params | self._session.turn_options)

    def _receive(self, message: Json) -> Events:
        match message:
            case {"method": method, "id": key}:
                yield from self._requests.receive(key, method, message.get("params") or {})
            case {"method": method}:
                params = message.get("params") or {}
                thread = params.get("threadId") or self._session.thread or ""
                if not isinstance(thread, str):
                    raise TypeError("expected a thread's id")
                yield from self._notification(method, params, thread)
            case {"id": _}:
                yield from self._rpc.settle(message)
            case _:
                raise ValueError("not JSON-RPC")

    def _notification(self, method: str, params: Json, thread: str) -> Events:
        main = thread == self._session.thread  # a subagent has a thread of its own
        match method:
            case "serverRequest/resolved":
                self._requests.forget(params["requestId"])
                yield Withdrawn(params["requestId"])
            case "item/started":
                yield from self._item_started(params["item"])
                yield from self._lead_back(params["item"])
            case "item/completed":
                yield from self._item_completed(params["item"], main=main)
            case "turn/started":
                self._turns[thread] = params["turn"]["id"]
                self._threads.add(thread)
                self._turns_started += main
                self._awaits_subagents &= not main
            case "turn/completed" if main:
                self._turns.pop(thread, None)
                yield from self._turn_completed(params["turn"])
            case "turn/completed" | "thread/closed" if not main:
                yield from self._subagent_ended(thread, params.get("turn") or {})
            case "turn/plan/updated" if main:
                steps = params["plan"]
                yield Progressed(tuple(Todo(s["step"], s["status"] == "completed") for s in steps))
            case "thread/goal/updated" | "thread/goal/cleared" if main:
                self._has_goal = (params.get("goal") or {}).get("status") == "active"
            case "thread/tokenUsage/updated":
                yield from self._usage(thread, params["tokenUsage"])
            case "account/rateLimits/updated":
                yield from self._quota(params["rateLimits"])
            case "error" if params.get("willRetry"):
                error = params["error"]
                yield Retrying(error.get("additionalDetails") or error["message"])
            case "mcpServer/startupStatus/updated" if params.get("status") == "failed":
                cause = str(params.get("error"))[:400].rstrip(".")
                yield Dropped(f"The MCP server {params['name']} did not start: {cause}.")
            case "thread/environment/disconnected" if self.listening:
                self._sandbox_lost = True  # Codex never connects again
                yield from self.interrupt()
                yield Ended(Outcome.RESTART, _SANDBOX_LOST)

    def _item_started(self, item: Json) -> Events:
        match item:
            case {"type": "commandExecution", "command": command}:
                yield Did(f"$ {command}")
            case {"type": "fileChange", "id": id, "changes": changes}:
                self._requests.changes[id] = changes
                yield Did(", ".join(map(describe_change, changes)))
            case {"type": "webSearch", "query": query}:
                yield Did(f"Search the web for {query}")
            case {"type": "imageView", "path": path}:
                yield Did(f"Look at {path}")
            case {"type": "mcpToolCall", "server": server, "tool": tool}:
                yield Did(
                    f"{server}: {tool} {json.dumps(item.get('arguments'), ensure_ascii=False)}"
                )
            case {"type": "contextCompaction"}:
                yield Did("Shorten the conversation")
            case {"type": "subAgentActivity", "kind": "started", "agentThreadId": thread}:
                yield from self._expect(thread)
                yield Did(f"Start the subagent {item.get('agentPath')}")

    def _lead_back(self, item: Json) -> Events:
        """In the sandbox's own home such a path can be written, and the work would be lost."""
        if (places := self.session_options.places) is None:
            return
        match item:
            case {"type": "commandExecution", "command": command, "cwd": cwd}:
                lead = places.lead_for_command(command, cwd)
            case {"type": "fileChange", "changes": changes}:
                lead = places.lead_for_writing((each["path"] for each in changes), places.workspace)
            case _:
                return
        if lead and lead not in self._leads:
            self._leads.add(lead)
            id = str(uuid.uuid4())
            self._unheard.add(id)
            yield self._start_turn(lead, id=id)

    def _item_completed(self, item: Json, *, main: bool) -> Events:
        self._requests.changes.pop(item["id"], None)
        match item:
            case {"type": "commandExecution", "aggregatedOutput": str(output)}:
                yield Saw(output)
            case {"type": "collabAgentToolCall", "tool": "spawnAgent", "status": "completed"}:
                for thread in item["receiverThreadIds"]:
                    yield from self._expect(thread)
                yield Did("Start a subagent")
            case {"type": "agentMessage", "text": text} if not main:
                yield Saw(f"A subagent says: {text}")
            case {"type": "userMessage", "clientId": str(ids)} if main:
                self._unheard -= set(message_ids(ids))
                yield from map(Heard, message_ids(ids))
            case {"type": "agentMessage", "questions": [_, *_] as questions}:
                prompts = (Prompt(q["title"], tuple(q.get("options") or ())) for q in questions)
                yield Asked(None, tuple(prompts))
            case {"type": "agentMessage", "text": text}:
                # Outside plan mode, Codex leaves a plan in the message.
                if plan := _PLAN.search(text):
                    self._plan = plan[1].strip()
                elif not self.session_options.planning:
                    self._plan = None
                yield Said(text)
            case {"type": "plan", "text": str(text)} if main:
                self._plan = text.strip()

    def _expect(self, thread: str) -> Events:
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
        if self._awaits_subagents and (error := turn.get("error")):
            yield Dropped(f"A subagent failed after the turn's end: {str(error['message'])[:400]}")
        if self._awaits_subagents and not self._turns:
            yield from self._done()

    def _turn_completed(self, turn: Json) -> Events:
        if self._sandbox_lost:
            return
        if turn["status"] == "completed" and self._unheard:
            # A message that came as the turn ended begins the next one.
            yield Later(_NEXT_TURN_SECONDS, functools.partial(self._lost, self._turns_started))
            return
        if turn["status"] == "completed" and self._turns:
            self._awaits_subagents = True
            yield Did("Wait for its subagents")
            return
        if turn["status"] == "completed":
            yield from self._done()
            return
        error = turn.get("error") or {"message": f"its turn was {turn['status']}"}
        ending = ending_of(error, self._resets_at, self.session_options.remedy)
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
        if turns_started == self._turns_started:
            yield failed("its turn ended without a message that it was given. Send that again")

    def _done(self) -> Events:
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

    def _usage(self, thread: str, usage: Json) -> Events:
        """A thread's total includes earlier turns, and those of the thread that it forked from."""
        total, last = _tokens(usage.get("total")), _tokens(usage.get("last"))
        before = self._tokens.get(thread)
        self._tokens[thread] = total
        spent = (total[0] - before[0], total[1] - before[1]) if before else last
        if thread in self._turns and any(map(count, spent)):
            usage_now = Usage(input_tokens=count(spent[0]), output_tokens=count(spent[1]))
            yield Used(usage_now, running_total=False)

    def _quota(self, limits: Json) -> Events:
        windows = [
            (percent, moment(window.get("resetsAt")))
            for window in filter(None, (limits.get("primary"), limits.get("secondary")))
            if (percent := amount(window.get("usedPercent"))) is not None
        ]
        if windows:
            # Of two that are spent, the later reset counts.
            percent, reset = max(
                windows, key=lambda w: (min(w[0], 100), (w[1] and w[1].timestamp()) or 0)
            )
            self._resets_at = reset if percent >= 99 else None  # Codex rounds
            yield QuotaSeen(min(percent, 100), reset)


def _batches(messages: Sequence[AgentMessage]) -> Iterator[list[AgentMessage]]:
    batch: list[AgentMessage] = []
    for message in messages:
        if batch and sum(len(each.text) for each in (*batch, message)) > _MOST_INPUT:
            yield batch
            batch = []
        batch.append(message)
    if batch:
        yield batch


def _refused(error: Json) -> Events:
    yield failed(error.get("message"))


def _tokens(usage: object) -> tuple[int, int]:
    counts = usage if isinstance(usage, dict) else {}
    return count(counts.get("inputTokens")), count(counts.get("outputTokens"))
