"""The Agent Client Protocol. It takes no message during a turn, so each turn has one prompt."""

import json
import re
from collections.abc import Hashable, Sequence

import attrs

from shadowclone_hub.agents import jsonrpc
from shadowclone_hub.agents.acp.session import FOR_THIS_TURN, AcpOptions, AcpSession
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Allow,
    Did,
    Dropped,
    Emit,
    Ended,
    Events,
    Heard,
    Json,
    Outcome,
    Planned,
    Progressed,
    Reply,
    Requested,
    Retrying,
    Said,
    Saw,
    Scope,
    Todo,
    Used,
    amount,
    as_words,
    count,
    failed,
    or_unreadable,
)
from shadowclone_hub.agents.messages import images_in, joined
from shadowclone_hub.base.data import MALFORMED
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.results import Usage

MOST_SPEECH = 1_000_000
MOST_OPEN_TOOLS = 100

_EDITS = ("edit", "delete", "move")
_CANCELLED = {"outcome": {"outcome": "cancelled"}}
# Gemini CLI says these as if they were the model's words or thoughts.
_MODE_UPDATE = re.compile(r"\[MODE_UPDATE\] \w+")
_RETRY = re.compile(r"\[Retry \d+/\d+\] (.*)\. Retrying in \d+s\.\.\.", re.DOTALL)


@attrs.define
class AcpDriver:
    session_options: AcpOptions
    _rpc: jsonrpc.JsonRpc = attrs.field(init=False)
    _session: AcpSession = attrs.field(init=False)
    _prompted: bool = attrs.field(default=False, init=False)
    _planned: bool = attrs.field(default=False, init=False)
    _unconfirmed: Sequence[AgentMessage] = attrs.field(default=(), init=False)
    _speech: str = attrs.field(default="", init=False)
    _speech_id: object = attrs.field(default=None, init=False)
    _last_written: Json = attrs.field(factory=dict, init=False)
    _tools: dict[str, Json] = attrs.field(factory=dict, init=False)
    _choices: dict[Hashable, Json] = attrs.field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        self._rpc = jsonrpc.JsonRpc(lambda error: self._session.refused(error))
        self._session = AcpSession(self.session_options, self._rpc)

    @property
    def listening(self) -> bool:
        return self._session.ready and not self._prompted

    def open(self) -> Events:
        return self._session.begin()

    def receive(self, message: Json) -> Events:
        match message:
            case {"method": "session/request_permission", "id": key}:
                yield from or_unreadable("request", self._permission(key, message))
            case {"method": _, "id": key}:
                yield jsonrpc.unsupported(key)
            case {"method": "session/update", "params": {"update": update}} if self._prompted:
                yield from self._update(update)
            case {"method": "session/update", "params": {"update": update}}:
                self._session.replay(update)
            case {"id": _} if message.keys() & {"result", "error", "jsonrpc"}:
                yield from or_unreadable("result", self._rpc.settle(message))

    def tell(self, messages: Sequence[AgentMessage]) -> Events:
        self._prompted, self._unconfirmed = True, messages
        prompt = [{"type": "text", "text": as_words(joined(messages))}]
        images = images_in(messages)
        if self._session.can("promptCapabilities", "image"):
            prompt += [
                {"type": "image", "mimeType": i.media_type, "data": i.base64} for i in images
            ]
        elif images:
            yield Dropped(
                f"{self.session_options.agent} takes no images, so it got only their paths."
            )
        if not self.session_options.kind.traits.writes:
            prompt.append({"type": "text", "text": FOR_THIS_TURN + self.session_options.briefing})
        yield from self._prompt(prompt)

    def reply(self, key: Hashable, reply: Reply) -> Events:
        yield self._choose(key, allow=isinstance(reply, Allow))

    def interrupt(self) -> Events:
        if self._prompted:
            yield jsonrpc.notification("session/cancel", {"sessionId": self._session.session})
        # The protocol asks for this, and an agent may wait for it before it stops.
        while self._choices:
            yield jsonrpc.response(self._choices.popitem()[0], _CANCELLED)

    def _prompt(self, prompt: Sequence[Json]) -> Events:
        def refused(error: Json) -> Events:
            yield from self._end_speech()
            # A prompt that the agent has acted on is never sent twice.
            again = (lambda: self._prompt(prompt)) if self._unconfirmed else None
            if self._planned:
                yield Ended(Outcome.DONE)
            else:
                yield from self._session.refused(error, again)

        params = {"sessionId": self._session.session, "prompt": prompt}
        yield self._rpc.request("session/prompt", params, self._turn_ended, refused)

    def _update(self, update: Json) -> Events:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                yield from self._confirm()
                if update.get("messageId") != self._speech_id:
                    self._speech_id = update.get("messageId")
                    yield from self._end_speech()
                if not _MODE_UPDATE.fullmatch(text):
                    self._speech += text[: MOST_SPEECH - len(self._speech)]
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": str(text)}}:
                if retry := _RETRY.fullmatch(text):
                    yield Retrying(retry[1])
                else:
                    yield from self._confirm()
            case {"sessionUpdate": "user_message_chunk"}:
                self._speech = ""  # it was part of a replay, which went on after we stopped waiting
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": id}:
                yield from self._confirm()
                yield from self._end_speech()
                # An exception would discard the events above, and the turn waits for `Heard`.
                try:
                    yield from self._tool(id, update)
                except MALFORMED:
                    yield Did("A tool, whose details cannot be read")
            case {"sessionUpdate": "plan", "entries": list(entries)}:
                yield _progress(entries)
            case {"sessionUpdate": "usage_update", "cost": {"currency": "USD", "amount": cost}}:
                if (cost_usd := amount(cost)) is not None:
                    yield Used(Usage(cost_usd=cost_usd))

    def _tool(self, id: str, update: Json) -> Events:
        before = self._tools.pop(id, {})
        tool = before | {key: value for key, value in update.items() if value is not None}
        status = tool.get("status", "pending")
        if status != "pending" and before.get("status", "pending") == "pending":
            match tool:
                case {"rawInput": {"command": str(command)}} | {
                    "kind": "execute",
                    "title": str(command),
                }:
                    yield Did(f"$ {command}")
                case _:
                    yield Did(tool.get("title", "A tool"))
        if status not in ("completed", "failed"):
            self._tools[id] = tool
            if len(self._tools) > MOST_OPEN_TOOLS:
                del self._tools[next(iter(self._tools))]
            return
        yield Saw(_text_of(tool))
        match tool:
            case {"status": "completed", "rawInput": {"todos": list(entries)}}:
                yield _progress(entries)  # OpenCode sends no `plan` for its to-do list
            case {"status": "completed", "content": [{"type": "diff"} as written]}:
                self._last_written = written

    def _permission(self, key: Hashable, request: Json) -> Events:
        params = request["params"]
        given = {name: value for name, value in params["toolCall"].items() if value}
        tool = self._tools.get(given.get("toolCallId", ""), {}) | given
        self._choices[key] = {option["kind"]: option["optionId"] for option in params["options"]}
        yield from self._confirm()
        read_only = not self.session_options.kind.traits.writes
        plan = self._plan_in(tool)
        if plan and self.session_options.kind != Kind.QUESTION and not self._planned:
            self._planned = True
            yield from self._end_speech()
            yield Planned(plan)
            yield from self.interrupt()
        elif self._planned or (plan is not None and read_only):
            yield self._choose(key, allow=False)
        else:
            text = tool.get("title") or "Use a tool"
            if details := tool.get("rawInput") or tool.get("content"):
                text += f"\n{json.dumps(details, ensure_ascii=False)}"
            # Otherwise an edit is as good as a command: the whole agent is in the sandbox.
            scope = Scope.FILE if read_only and tool.get("kind") in _EDITS else Scope.COMMAND
            yield Requested(key, scope, _command_in(tool) or text, text)

    def _plan_in(self, tool: Json) -> str | None:
        """None unless it asks to leave its mode, and empty if it shows no plan."""
        match tool:
            case {"kind": "switch_mode", "rawInput": {"plan": str(plan)}}:
                return plan
            case {"kind": "switch_mode"}:
                return _text_of(tool).strip()
            # Gemini CLI names the file that it has just written its plan to.
            case {"toolCallId": str(id), "title": str(title)} if id.startswith("exit_plan_mode"):
                is_named = title.endswith(f" {self._last_written.get('path')}")
                return str(self._last_written.get("newText", "")) if is_named else ""
        return None

    def _choose(self, key: Hashable, *, allow: bool) -> Emit:
        # Never the agent's own "always", whose reach the owner was not shown.
        option = self._choices.pop(key, {}).get("allow_once" if allow else "reject_once")
        selected = {"outcome": {"outcome": "selected", "optionId": option}}
        return jsonrpc.response(key, _CANCELLED if option is None else selected)

    def _confirm(self) -> Events:
        messages, self._unconfirmed = self._unconfirmed, ()
        yield from (Heard(message.id) for message in messages)

    def _end_speech(self) -> Events:
        speech, self._speech = self._speech, ""
        if speech.strip() and not self._planned:
            yield Said(speech)

    def _turn_ended(self, result: Json) -> Events:
        yield from self._confirm()
        yield from self._end_speech()
        if isinstance(usage := result.get("usage"), dict):
            taken, given = count(usage.get("inputTokens")), count(usage.get("outputTokens"))
            yield Used(Usage(input_tokens=taken, output_tokens=given), running_total=False)
        why = result["stopReason"]
        if why == "end_turn" or self._planned:
            yield Ended(Outcome.DONE)
        else:
            # Gemini CLI ends so when the conversation would overflow the model's context.
            outcome = Outcome.TOO_LONG if why == "max_tokens" else Outcome.FAILED
            yield failed(f"its turn ended with {why}", outcome)


def _progress(entries: Sequence[Json]) -> Progressed:
    kept = (entry for entry in entries if entry.get("status") != "cancelled")
    return Progressed(tuple(Todo(e["content"], e.get("status") == "completed") for e in kept))


def _text_of(tool: Json) -> str:
    parts = (part.get("content") or {} for part in tool.get("content", ()))
    return "\n".join(part.get("text", "") for part in parts)


def _command_in(tool: Json) -> str | None:
    """Without its description, which the model words anew each time that it asks."""
    match tool:
        case {"kind": "execute", "rawInput": {"command": str()} as given}:
            return json.dumps(
                {k: v for k, v in given.items() if k != "description"}, sort_keys=True
            )
        case {"toolCallId": str(id), "title": str(command)} if id.startswith("run_shell_command"):
            return command  # Gemini CLI sends no input
    return None
