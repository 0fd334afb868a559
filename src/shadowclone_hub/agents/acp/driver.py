"""The Agent Client Protocol. It takes no message during a turn, so each turn has one prompt."""

import functools
import re
from collections.abc import Hashable, Sequence

import attrs

from shadowclone_hub.agents import jsonrpc
from shadowclone_hub.agents.acp.requests import AcpRequests, permission_for
from shadowclone_hub.agents.acp.session import FOR_THIS_TURN, AcpOptions, AcpSession
from shadowclone_hub.agents.acp.tools import describe_use, plan_in, text_of
from shadowclone_hub.agents.acp.usage import cost_in, tokens_in
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Allow,
    Did,
    Dropped,
    Ended,
    Events,
    Heard,
    Image,
    Json,
    Later,
    Outcome,
    Planned,
    Progressed,
    Reply,
    Retrying,
    Said,
    Saw,
    UnreadableMessage,
    failed,
)
from shadowclone_hub.agents.messages import as_words, images_in, joined, or_unreadable, progress_of
from shadowclone_hub.agents.shapes import id_at, object_at, objects_at, value_at

MOST_SPEECH = 1_000_000
MOST_OPEN_TOOLS = 100
_SUBAGENT_MINUTES = 5

# Gemini CLI says these as if they were the model's words or thoughts.
_MODE_UPDATE = re.compile(r"\[MODE_UPDATE\] \w+")
_RETRY = re.compile(r"\[Retry \d+/\d+\] (.*)\. Retrying in \d+s\.\.\.", re.DOTALL)


@attrs.define
class AcpDriver:
    """The `Driver` of any agent that speaks ACP."""

    options: AcpOptions
    _rpc: jsonrpc.JsonRpc = attrs.field(init=False)
    _session: AcpSession = attrs.field(init=False)
    _prompted: bool = attrs.field(default=False, init=False)
    _planned: bool = attrs.field(default=False, init=False)
    _unconfirmed: Sequence[AgentMessage] = attrs.field(default=(), init=False)
    _speech: str = attrs.field(default="", init=False)
    _speech_id: object = attrs.field(default=None, init=False)
    _last_written: Json = attrs.field(factory=dict, init=False)
    _tools: dict[Hashable, Json] = attrs.field(factory=dict, init=False)
    _requests: AcpRequests = attrs.field(factory=AcpRequests, init=False)

    def __attrs_post_init__(self) -> None:
        self._rpc = jsonrpc.JsonRpc(lambda error: self._session.refused(error))
        self._session = AcpSession(self.options, self._rpc)

    @property
    def listening(self) -> bool:
        return self._session.ready and not self._prompted

    def open(self) -> Events:
        return self._session.begin()

    def receive(self, message: Json) -> Events:
        """Turn one of the agent's messages into events."""
        match message:
            case {"method": "session/request_permission", "id": _}:
                yield from or_unreadable("request", self._permission(message))
            case {"method": _, "id": key}:
                yield jsonrpc.unsupported(key)
            case {"method": "session/update", "params": {"update": update}} if self._prompted:
                yield from self._update(update)
            case {"method": "session/update", "params": {"update": update}}:
                self._session.replay(update)
            case {"id": _} if message.keys() & {"result", "error", "jsonrpc"}:
                yield from or_unreadable("result", self._rpc.settle(message))

    def tell(self, messages: Sequence[AgentMessage]) -> Events:
        """Send the messages as the turn's one prompt."""
        self._prompted = True
        self._unconfirmed = messages
        prompt = [{"type": "text", "text": as_words(joined(messages))}]
        images = images_in(messages)
        if self._session.can("promptCapabilities", "image"):
            prompt += map(_image, images)
        elif images:
            yield Dropped(f"{self.options.agent} takes no images, so it got only their paths.")
        if self.options.briefing:  # the protocol has no system prompt
            prompt.append({"type": "text", "text": FOR_THIS_TURN + self.options.briefing})
        yield from self._prompt(prompt)

    def reply(self, key: Hashable, reply: Reply) -> Events:
        yield self._requests.reply(key, allow=isinstance(reply, Allow))

    def interrupt(self) -> Events:
        """Cancel the prompt, and each permission that the agent waits for."""
        if self._prompted:
            yield jsonrpc.notification("session/cancel", {"sessionId": self._session.session})
        yield from self._requests.cancel_all()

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
        """Report what the agent says, thinks and does during its turn."""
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
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": _}:
                yield from self._confirm()
                yield from self._end_speech()
                # An exception would discard the events above, and the turn waits for `Heard`.
                try:
                    yield from self._tool(update)
                except UnreadableMessage:
                    yield Did("A tool, whose details cannot be read")
            case {"sessionUpdate": "plan", "entries": list()}:
                yield _progress(objects_at(update, "entries"))
            case {"sessionUpdate": "usage_update"}:
                yield from cost_in(update)

    def _tool(self, update: Json) -> Events:
        """Add an update to what is known of a tool's use, and report its start and its end."""
        id = id_at(update, "toolCallId")
        before = self._tools.pop(id, {})
        tool = before | {key: value for key, value in update.items() if value is not None}
        status = tool.get("status", "pending")
        if status != "pending" and before.get("status", "pending") == "pending":
            yield Did(describe_use(tool))
            if value_at(tool, "rawInput", "subagent_type"):
                yield Later(_SUBAGENT_MINUTES * 60, functools.partial(self._overdue, id))
        if status not in ("completed", "failed"):
            self._tools[id] = tool
            if len(self._tools) > MOST_OPEN_TOOLS:
                del self._tools[next(iter(self._tools))]
            return
        yield Saw(text_of(tool))
        match tool:
            case {"status": "completed", "rawInput": {"todos": list()}}:
                # OpenCode sends no `plan` for its to-do list.
                yield _progress(objects_at(tool, "rawInput", "todos"))
            case {"status": "completed", "content": [{"type": "diff"} as written]}:
                self._last_written = written

    def _overdue(self, subagent: Hashable) -> Events:
        """Warn of a subagent of OpenCode's, which it shows neither working nor asking."""
        if subagent in self._tools:
            yield Dropped(
                f"A subagent has shown nothing for {_SUBAGENT_MINUTES} minutes. It may wait for a "
                f"permission that {self.options.agent} does not pass on. If so, `stop` the clone, "
                "and `send` it word to go on without subagents."
            )

    def _permission(self, request: Json) -> Events:
        """Pass a permission or a plan on to the owner. Once there is a plan, refuse all else."""
        key = id_at(request, "id")
        call = object_at(request, "params", "toolCall")
        tool = {name: value for name, value in call.items() if value}
        if "toolCallId" in tool:
            tool = self._tools.get(id_at(tool, "toolCallId"), {}) | tool
        self._requests.note(key, objects_at(request, "params", "options"))
        yield from self._confirm()
        traits = self.options.kind.traits
        plan = plan_in(tool, self._last_written)
        if plan and traits.may_plan and not self._planned:
            self._planned = True
            yield from self._end_speech()
            yield Planned(plan)
            yield from self.interrupt()
        elif self._planned or (plan is not None and not traits.builds):
            yield self._requests.reply(key, allow=False)
        else:
            yield permission_for(key, tool, traits)

    def _confirm(self) -> Events:
        """Report the prompt's messages as heard, now that the agent has acted on them."""
        messages = self._unconfirmed
        self._unconfirmed = ()
        yield from (Heard(message.id) for message in messages)

    def _end_speech(self) -> Events:
        """Report the pieces that the agent has said so far as one message."""
        speech = self._speech
        self._speech = ""
        if speech.strip() and not self._planned:
            yield Said(speech)

    def _turn_ended(self, result: Json) -> Events:
        yield from self._confirm()
        yield from self._end_speech()
        yield from tokens_in(result)
        if "stopReason" not in result:
            raise UnreadableMessage("why the turn ended", ["stopReason"])
        why = result["stopReason"]
        if why == "end_turn" or self._planned:
            yield Ended(Outcome.DONE)
        else:
            # Gemini CLI ends so when the conversation would overflow the model's context.
            outcome = Outcome.TOO_LONG if why == "max_tokens" else Outcome.FAILED
            yield failed(f"its turn ended with {why}", outcome)


def _progress(entries: Sequence[Json]) -> Progressed:
    kept = [entry for entry in entries if entry.get("status") != "cancelled"]
    return progress_of(kept, "content")


def _image(image: Image) -> Json:
    return {"type": "image", "mimeType": image.media_type, "data": image.base64}
