"""Claude Code's stream-json protocol."""

import json
import re
from collections.abc import Hashable, Sequence

import attrs

from shadowclone_hub.agents.driver import (
    Allow,
    Asked,
    Deny,
    Did,
    Emit,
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
    Withdrawn,
    as_words,
    failed,
    labelled_prompt,
    limited,
    logged_out,
)
from shadowclone_hub.clones.store.records import Letter
from shadowclone_hub.clones.store.states import Ending
from shadowclone_hub.tools.results import State, Usage

_QUESTION_TOOL = "AskUserQuestion"
_FILE_TOOLS = ("Edit", "Write", "NotebookEdit")
# Only where every parser reads the same host.
_PLAIN_URL = re.compile(r"https?://([A-Za-z0-9.-]+)(:[0-9]+)?([/?#]|\Z)")
_INPUT_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


@attrs.define
class ClaudeDriver:
    opened: Opened
    heard_before: Sequence[str] = ()
    listening: bool = True
    _inputs: dict[Hashable, Json] = attrs.field(factory=dict, init=False)
    _started: list[Heard] = attrs.field(factory=list, init=False)
    _limit: Json | None = attrs.field(default=None, init=False)
    _error: str | None = attrs.field(default=None, init=False)

    def open(self) -> Events:
        yield from map(Heard, self.heard_before)
        yield self.opened

    def receive(self, message: Json) -> Events:
        match message:
            case {"type": "command_lifecycle", "state": "started", "command_uuid": id}:
                self._started.append(Heard(id))
            case {"type": "assistant", "message": {"content": blocks}}:
                self._error = message.get("error")
                yield from self._confirm()
                yield from _spoken(blocks, by_subagent=bool(message.get("parent_tool_use_id")))
            case {"type": "user", "message": {"content": list(blocks)}}:
                yield from (Saw(_output(b)) for b in blocks if b["type"] == "tool_result")
            case {"type": "control_request", "request_id": key, "request": request}:
                yield from self._request(key, request)
            case {"type": "control_cancel_request", "request_id": key}:
                yield Withdrawn(key)
            case {"type": "rate_limit_event", "rate_limit_info": limit}:
                self._limit = limit if limit["status"] == "rejected" else None
            case {"type": "result"}:
                yield from self._confirm()
                yield Used(_usage(message))
                yield self._ending(message)

    def tell(self, letters: Sequence[Letter]) -> Events:
        for letter in letters:
            content = {"role": "user", "content": as_words(letter.text)}
            yield Emit({"type": "user", "message": content, "uuid": letter.id})

    def reply(self, key: Hashable, reply: Reply) -> Events:
        given = self._inputs.pop(key)
        decision: Json
        match reply:
            case Deny(why):
                decision = {"behavior": "deny", "message": why}
            case Allow():
                decision = {"behavior": "allow", "updatedInput": given}
            case answers:
                asked = (question["question"] for question in given["questions"])
                given |= {"answers": dict(zip(asked, answers, strict=True))}
                decision = {"behavior": "allow", "updatedInput": given}
        yield _response(key, subtype="success", response=decision)

    def interrupt(self) -> Events:
        request = {"subtype": "interrupt", "cancel_queued": True}
        yield Emit({"type": "control_request", "request_id": "stop", "request": request})

    def _confirm(self) -> Events:
        # Only once the model has answered is a started message sure to be in the transcript.
        started, self._started = self._started, []
        yield from started

    def _request(self, key: Hashable, request: Json) -> Events:
        if request["subtype"] != "can_use_tool":
            yield _response(key, subtype="error", error="Not supported.")
            return
        tool, given = request["tool_name"], request["input"]
        self._inputs[key] = given
        if tool == _QUESTION_TOOL:
            yield Asked(key, tuple(map(labelled_prompt, given["questions"])))
        else:
            yield Requested(key, *_permission(tool, given))

    def _ending(self, result: Json) -> Ending:
        words = result.get("result") or " ".join(result.get("errors") or [result["subtype"]])
        if result.get("stop_reason") == "refusal":
            return Ending(State.FAILED, "The model refused the task.")
        if not result.get("is_error"):
            return Ending(State.DONE)
        if self._limit or self._error in ("rate_limit", "billing_error"):
            return limited((self._limit or {}).get("resetsAt"), words)
        if self._error == "authentication_failed" or result.get("api_error") == "no_credential":
            return logged_out("Claude Code", "run `claude auth login`")
        return failed(words)


def _response(key: Hashable, **fields: object) -> Emit:
    return Emit({"type": "control_response", "response": {"request_id": key, **fields}})


def _spoken(blocks: list[Json], *, by_subagent: bool) -> Events:
    for block in blocks:
        match block:
            case {"type": "text", "text": text}:
                yield Saw(text) if by_subagent else Said(text)
            case {"type": "tool_use", "name": "Bash", "input": {"command": command}}:
                yield Did(f"$ {command}")
            case {"type": "tool_use", "name": name, "input": given} if name != _QUESTION_TOOL:
                yield Did(f"{name} {given.get('file_path') or _compact(given)}")


def _output(block: Json) -> str:
    content = block.get("content") or ""
    return content if isinstance(content, str) else "\n".join(c.get("text", "") for c in content)


def _permission(tool: str, given: Json) -> tuple[Scope, str, str]:
    match tool, given:
        case "Bash", {"command": command}:
            scope = Scope.ESCAPE if given.get("dangerouslyDisableSandbox") else Scope.COMMAND
            return scope, command, f"Run this command:\n{command}"
        case "SandboxNetworkAccess", {"host": host}:
            return Scope.HOST, host, f"Connect to the host {host}"
        case "WebFetch", {"url": url} if plain := _PLAIN_URL.match(url):
            return Scope.HOST, plain[1].lower(), f"Fetch {url}"
    text = f"Use the tool {tool}:\n{_compact(given)}"
    path = given.get("file_path") or given.get("notebook_path")
    return (Scope.FILE, path, text) if tool in _FILE_TOOLS and path else (Scope.OTHER, text, text)


def _usage(result: Json) -> Usage:
    models = (result.get("modelUsage") or {}).values()
    return Usage(
        input_tokens=sum(model.get(count, 0) for model in models for count in _INPUT_COUNTS),
        output_tokens=sum(model.get("outputTokens", 0) for model in models),
        cost_usd=result.get("total_cost_usd"),
    )


def _compact(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)
