"""The Agent Client Protocol. It takes no message during a turn, so each turn has one prompt."""

import json
from collections.abc import Hashable, Sequence

import attrs

from shadowclone_hub.agents import jsonrpc
from shadowclone_hub.agents.driver import (
    Allow,
    Did,
    Events,
    Heard,
    Json,
    Opened,
    Reply,
    Requested,
    Said,
    Saw,
    Scope,
    Used,
    as_words,
    failed,
    limited,
    logged_out,
)
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.clones.store.records import Letter
from shadowclone_hub.clones.store.states import Ending
from shadowclone_hub.tools.results import State, Usage

_AUTH_REQUIRED = -32000
_LIMIT_WORDS = ("usage limit", "rate limit", "quota")
_MOST_SPEECH = 1_000_000


@attrs.define
class AcpDriver:
    name: str
    workspace: str
    model: str | None
    session: str | None
    doubtful: Sequence[Letter] = ()
    listening: bool = attrs.field(default=False, init=False)
    _rpc: jsonrpc.JsonRpc = attrs.field(init=False)
    _prompted: bool = attrs.field(default=False, init=False)
    _unconfirmed: Sequence[Letter] = attrs.field(default=(), init=False)
    _last_prompt: str = attrs.field(default="", init=False)
    _replaying_prompt: bool = attrs.field(default=False, init=False)
    _speech: str = attrs.field(default="", init=False)
    _tools: dict[str, Json] = attrs.field(factory=dict, init=False)
    _choices: dict[Hashable, Json] = attrs.field(factory=dict, init=False)
    _how_to_log_in: str = attrs.field(default="log in as its manual says", init=False)

    def __attrs_post_init__(self) -> None:
        self._rpc = jsonrpc.JsonRpc(self._refused)

    def open(self) -> Events:
        client = {"name": "shadowclone-hub", "version": VERSION}
        params = {"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client}
        yield self._rpc.request("initialize", params, self._initialized)

    def receive(self, message: Json) -> Events:
        match message:
            case {"method": "session/request_permission", "id": key, "params": params}:
                yield from self._confirm()
                yield self._permission(key, params)
            case {"method": _, "id": key}:
                yield jsonrpc.unsupported(key)
            case {"method": "session/update", "params": {"update": update}} if self._prompted:
                yield from self._update(update)
            case {"method": "session/update", "params": {"update": update}}:
                self._replay(update)
            case {"id": _}:
                yield from self._rpc.settle(message)

    def tell(self, letters: Sequence[Letter]) -> Events:
        self.listening, self._prompted, self._unconfirmed = False, True, letters
        prompt = [{"type": "text", "text": as_words(_joined(letters))}]
        params = {"sessionId": self.session, "prompt": prompt}
        yield self._rpc.request("session/prompt", params, self._turn_ended)

    def reply(self, key: Hashable, reply: Reply) -> Events:
        # Never the agent's own "always", whose reach the owner was not shown.
        kinds = ["allow_once"] if isinstance(reply, Allow) else ["reject_once", "reject_always"]
        choices = self._choices.pop(key)
        outcome = next(
            ({"outcome": "selected", "optionId": choices[k]} for k in kinds if k in choices),
            {"outcome": "cancelled"},
        )
        yield jsonrpc.response(key, {"outcome": outcome})

    def interrupt(self) -> Events:
        if self._prompted:
            yield jsonrpc.notification("session/cancel", {"sessionId": self.session})

    def _initialized(self, result: Json) -> Events:
        for method in (result.get("authMethods") or [])[:1]:
            self._how_to_log_in = f"log in: {method.get('description') or method['name']}"
        if self.session and (result.get("agentCapabilities") or {}).get("loadSession"):
            params = {"sessionId": self.session, "cwd": self.workspace, "mcpServers": []}
            yield self._rpc.request("session/load", params, self._loaded, self._start)
        else:
            yield from self._start(result)

    def _start(self, _: Json) -> Events:
        params = {"cwd": self.workspace, "mcpServers": []}
        yield self._rpc.request("session/new", params, self._started)

    def _started(self, result: Json) -> Events:
        self.session = result["sessionId"]
        yield Opened(result["sessionId"], fresh=True)
        yield from self._choose_model(result)

    def _loaded(self, result: Json) -> Events:
        # The protocol has no message ids, so the last prompt's words must tell.
        if self.doubtful and self._last_prompt.strip().endswith(_joined(self.doubtful).strip()):
            yield from (Heard(letter.id) for letter in self.doubtful)
        yield Opened(str(self.session), fresh=False)
        yield from self._choose_model(result)

    def _choose_model(self, session: Json) -> Events:
        option = [o for o in session.get("configOptions") or () if o.get("category") == "model"]
        if self.model is None:
            yield from self._listen(session)
        elif option:
            params = {"sessionId": self.session, "configId": option[0]["id"], "value": self.model}
            yield self._rpc.request("session/set_config_option", params, self._listen)
        else:
            params = {"sessionId": self.session, "modelId": self.model}
            yield self._rpc.request("session/set_model", params, self._listen)

    def _listen(self, _: Json) -> Events:
        self.listening = True
        yield from ()

    def _replay(self, update: Json) -> None:
        is_prompt = update["sessionUpdate"] == "user_message_chunk"
        if is_prompt:
            earlier = self._last_prompt if self._replaying_prompt else ""
            self._last_prompt = earlier + update["content"].get("text", "")
        self._replaying_prompt = is_prompt

    def _update(self, update: Json) -> Events:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                yield from self._confirm()
                self._speech = (self._speech + text)[:_MOST_SPEECH]
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": id}:
                yield from self._confirm()
                yield from self._end_speech()
                yield from self._tool(id, update)
            case {"sessionUpdate": "usage_update", "cost": {"currency": "USD", "amount": cost}}:
                yield Used(Usage(cost_usd=cost))

    def _tool(self, id: str, update: Json) -> Events:
        before = self._tools.pop(id, {})
        tool = before | {key: value for key, value in update.items() if value is not None}
        status = tool.get("status", "pending")
        if status != "pending" and before.get("status", "pending") == "pending":
            command = (
                tool["rawInput"].get("command") if isinstance(tool.get("rawInput"), dict) else None
            )
            yield Did(f"$ {command}" if command else tool.get("title", "A tool"))
        if status in ("completed", "failed"):
            parts = (part.get("content") or {} for part in tool.get("content", ()))
            yield Saw("\n".join(part.get("text", "") for part in parts))
        else:
            self._tools[id] = tool

    def _permission(self, key: Hashable, params: Json) -> Requested:
        given = {name: value for name, value in params["toolCall"].items() if value}
        tool = self._tools.get(given["toolCallId"], {}) | given
        details = tool.get("rawInput") or tool.get("content")
        text = tool.get("title") or "Use a tool"
        if details:
            text += f"\n{json.dumps(details, ensure_ascii=False)}"
        self._choices[key] = {option["kind"]: option["optionId"] for option in params["options"]}
        return Requested(key, Scope.COMMAND, text, text)

    def _confirm(self) -> Events:
        letters, self._unconfirmed = self._unconfirmed, ()
        yield from (Heard(letter.id) for letter in letters)

    def _end_speech(self) -> Events:
        speech, self._speech = self._speech, ""
        if speech.strip():
            yield Said(speech)

    def _turn_ended(self, result: Json) -> Events:
        yield from self._confirm()
        yield from self._end_speech()
        match result.get("usage"):
            case {"inputTokens": int(taken), "outputTokens": int(given)}:
                yield Used(Usage(input_tokens=taken, output_tokens=given), running_total=False)
        why = result.get("stopReason")
        yield Ending(State.DONE) if why == "end_turn" else failed(f"its turn ended with {why}")

    def _refused(self, error: Json) -> Events:
        yield from self._end_speech()
        message = str(error.get("message"))
        if error.get("code") == _AUTH_REQUIRED:
            yield logged_out(self.name, self._how_to_log_in)
        elif any(words in message.lower() for words in _LIMIT_WORDS):
            yield limited(None, message)
        else:
            yield failed(message)


def _joined(letters: Sequence[Letter]) -> str:
    return "\n\n".join(letter.text for letter in letters)
