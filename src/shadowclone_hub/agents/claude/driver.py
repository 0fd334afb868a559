"""Claude Code's stream-json protocol."""

import json
import os
import re
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

import attrs

from shadowclone_hub.agents import strays
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Allow,
    Asked,
    Deny,
    Did,
    Dropped,
    Emit,
    Ended,
    Event,
    Events,
    Heard,
    Image,
    Json,
    Opened,
    Outcome,
    Planned,
    Progressed,
    QuotaSeen,
    Reply,
    Requested,
    Retrying,
    Said,
    Saw,
    Scope,
    Todo,
    Used,
    Withdrawn,
    amount,
    as_words,
    count,
    failed,
    labelled_prompt,
    limited,
    logged_out,
    moment,
    or_unreadable,
)
from shadowclone_hub.agents.messages import images_in, joined
from shadowclone_hub.model.results import Usage

_QUESTION_TOOL, _PLAN_TOOL, _TODO_TOOL = "AskUserQuestion", "ExitPlanMode", "TodoWrite"
_FILE_SCOPES = {
    **dict.fromkeys(("Edit", "Write", "NotebookEdit"), Scope.FILE),
    **dict.fromkeys(("Read", "Grep", "Glob"), Scope.READ),
}
# Only where every parser reads the same host.
_PLAIN_URL = re.compile(r"https?://([A-Za-z0-9.-]+)(:[0-9]+)?([/?#]|\Z)")
_INPUT_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
# How Claude Code names `--settings`, which holds our rules and none of the owner's.
_OUR_RULES = "flagSettings"
_END_OF_MESSAGE = "(End of the message.)"


@attrs.define(kw_only=True)
class ClaudeDriver:
    opened: Opened
    heard_before: Sequence[str] = ()
    own_folders: Sequence[Path] = ()  # for its plans and memory, which it writes unasked
    # A compound command's request does not say which rule raised it. Where all commands are
    # allowed, it can only have been one of the owner's ask rules, if they have any.
    compounds_ask_by_rule: bool = False
    key_expires: bool = False  # a new launch gets a new key
    hook: Callable[[Json], Json] | None = None  # sees each use of a tool, before any rule does
    listening: bool = attrs.field(default=True, init=False)
    _inputs: dict[Hashable, Json] = attrs.field(factory=dict, init=False)
    # The ids of messages that went as one, under the last one's.
    _joined: dict[str, list[str]] = attrs.field(factory=dict, init=False)
    _started: list[Heard] = attrs.field(factory=list, init=False)
    _limit: Json | None = attrs.field(default=None, init=False)
    _error: object = attrs.field(default=None, init=False)
    _answered: bool = attrs.field(default=False, init=False)
    _planned: bool = attrs.field(default=False, init=False)

    def open(self) -> Events:
        if self.hook:
            # `disableAllHooks` spares those that its client answers.
            hooks = {strays.EVENT: [{"matcher": strays.TOOLS, "hookCallbackIds": ["ours"]}]}
            request = {"subtype": "initialize", "hooks": hooks}
            yield Emit({"type": "control_request", "request_id": "hooks", "request": request})
        yield from map(Heard, self.heard_before)
        yield self.opened

    def receive(self, message: Json) -> Events:
        match message:
            case {"type": "command_lifecycle", "state": "started", "command_uuid": id}:
                self._started += map(Heard, self._joined.pop(id, [id]))
            case {"type": "assistant", "message": {"content": blocks}}:
                by_subagent = bool(message.get("parent_tool_use_id"))
                # Claude Code words an API's error as a message of the model's.
                self._error = message.get("error")
                self._answered |= not self._error
                spoken = list(_spoken(blocks, to_owner=not (by_subagent or self._error)))
                yield from self._confirm()
                yield from spoken
            case {"type": "user", "message": {"content": list(blocks)}}:
                yield from (Saw(_output(b)) for b in blocks if b["type"] == "tool_result")
            case {"type": "system", "subtype": "init", "mcp_servers": list(servers)}:
                for server in servers:
                    if server["status"] in ("failed", "needs-auth"):
                        why = f"Claude Code says {server['status']}"
                        yield Dropped(f"The MCP server {server['name']} did not start ({why}).")
            case {"type": "system", "subtype": "api_retry"}:
                yield Retrying(_retry_cause(message))
            case {"type": "control_request"}:
                yield from or_unreadable("request", self._request(message))
            case {"type": "control_cancel_request", "request_id": key}:
                if self._inputs.pop(key, None) is not None:
                    yield Withdrawn(key)
            case {"type": "rate_limit_event", "rate_limit_info": limit}:
                self._limit = limit if limit["status"] == "rejected" else None
                yield from _quota(limit)
            case {"type": "result"}:
                yield from self._confirm()
                yield from _usage(message)
                yield from or_unreadable("result", self._result(message))

    def tell(self, messages: Sequence[AgentMessage]) -> Events:
        words, id = as_words(joined(messages)), messages[-1].id
        blocks = [*map(_image, images_in(messages)), {"type": "text", "text": words}]
        # Claude Code attaches, unasked, each @file that the last block names. An issue, a check's
        # output or a recap could name any.
        if "@" in words:
            blocks.append({"type": "text", "text": _END_OF_MESSAGE})
        self._joined[id] = [message.id for message in messages]
        said = {"role": "user", "content": blocks if len(blocks) > 1 else words}
        yield Emit({"type": "user", "message": said, "uuid": id})

    def reply(self, key: Hashable, reply: Reply) -> Events:
        if (given := self._inputs.pop(key, None)) is None:
            return  # withdrawn meanwhile
        match reply:
            case Deny(why):
                yield _decision(key, behavior="deny", message=why)
            case Allow():
                yield _decision(key, behavior="allow", updatedInput=given)
            case answers:
                asked = (question["question"] for question in given["questions"])
                given |= {"answers": dict(zip(asked, answers, strict=True))}
                yield _decision(key, behavior="allow", updatedInput=given)

    def interrupt(self) -> Events:
        request = {"subtype": "interrupt", "cancel_queued": True}
        yield Emit({"type": "control_request", "request_id": "stop", "request": request})

    def _confirm(self) -> Events:
        # Only once the model has answered is a started message sure to be in the transcript.
        started, self._started = self._started, []
        yield from started

    def _request(self, message: Json) -> Events:
        key, request = _text(message["request_id"]), message["request"]
        if self.hook and request["subtype"] == "hook_callback":
            yield _decision(key, **self.hook(request["input"]))
            return
        if _text(request["subtype"]) != "can_use_tool":
            yield _response(key, subtype="error", error="Not supported.")
            return
        tool, given = _text(request["tool_name"]), {**request["input"]}
        if tool == _PLAN_TOOL:
            yield from self._plan(key, given.get("plan"))
            return
        event: Event
        if tool == _QUESTION_TOOL:
            event = Asked(key, tuple(map(labelled_prompt, given["questions"])))
        else:
            event = Requested(key, *_permission(tool, request), self._by_rule(request))
            if event.scope is Scope.FILE and not event.by_rule and self._is_own(event.subject):
                yield _decision(key, behavior="allow", updatedInput=given)
                return
        self._inputs[key] = given
        yield event

    def _plan(self, key: str, plan: object) -> Events:
        if not _text(plan or "").strip():
            why = "The owner sees only the plan file, and it is empty. Write your plan there first."
            yield _decision(key, behavior="deny", message=why)
            return
        self._planned = True
        yield Planned(_text(plan))
        yield _decision(key, behavior="deny", message="The owner will answer.", interrupt=True)

    def _by_rule(self, request: Json) -> bool:
        reason = request.get("decision_reason_type")
        if reason == "rule" and request.get("decision_reason_rule_source") != _OUR_RULES:
            return True
        if matched := request.get("matched_ask_rule"):
            return bool(matched.get("source") != _OUR_RULES)
        return reason == "subcommandResults" and self.compounds_ask_by_rule

    def _is_own(self, file: str) -> bool:
        plain = file == os.path.normpath(file)
        return plain and any(folder in Path(file).parents for folder in self.own_folders)

    def _result(self, result: Json) -> Events:
        planned, self._planned = self._planned, False
        if result.get("stop_reason") == "refusal":
            yield Ended(Outcome.FAILED, "The model refused the task.")
        elif not isinstance(result["is_error"], bool):
            raise TypeError("expected true or false")
        elif planned or not result["is_error"]:
            yield Ended(Outcome.DONE)
        else:
            yield self._failure(result)

    def _failure(self, result: Json) -> Ended:
        words = _text(result.get("result") or " ".join(result.get("errors") or [result["subtype"]]))
        error, api_error = self._error, result.get("api_error")
        if (
            result.get("terminal_reason") in ("prompt_too_long", "blocking_limit")
            or api_error == "request_too_large"
            or words.startswith("Prompt is too long")
        ):
            return failed(words, Outcome.TOO_LONG)
        if error == "billing_error" or (self._limit and error in ("rate_limit", None)):
            return limited(moment((self._limit or {}).get("resetsAt")), words)
        # With no status, the API never answered, or its stream was cut.
        cut = error == "unknown" and result.get("api_error_status") is None
        if cut or error in ("rate_limit", "server_error", "overloaded"):
            return failed(words, Outcome.PASSING_ERROR)
        if error != "authentication_failed" and api_error != "no_credential":
            return failed(words)
        if not self.key_expires:
            return logged_out("Claude Code", "run `claude auth login`")
        # A key that never worked would be refused again, in a loop.
        outcome = Outcome.RESTART if self._answered else Outcome.FAILED
        return failed(f"the key from its settings' helper was refused ({words})", outcome)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("expected a string")
    return value


def _image(image: Image) -> Json:
    source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
    return {"type": "image", "source": source}


def _response(key: Hashable, **fields: object) -> Emit:
    return Emit({"type": "control_response", "response": {"request_id": key, **fields}})


def _decision(key: Hashable, **decision: object) -> Emit:
    return _response(key, subtype="success", response=decision)


def _spoken(blocks: list[Json], *, to_owner: bool) -> Events:
    for block in blocks:
        match block:
            case {"type": "text", "text": text}:
                yield Said(text) if to_owner else Saw(text)
            case {"type": "tool_use", "name": "Bash", "input": {"command": command}}:
                yield Did(f"$ {command}")
            case {"type": "tool_use", "name": name, "input": {"todos": list(todos)}} if (
                name == _TODO_TOOL and to_owner
            ):
                yield Progressed(
                    tuple(Todo(t["content"], t["status"] == "completed") for t in todos)
                )
            case {"type": "tool_use", "name": name, "input": given}:
                if name not in (_QUESTION_TOOL, _PLAN_TOOL):
                    yield Did(f"{name} {given.get('file_path') or _compact(given)}")


def _output(block: Json) -> str:
    content = block.get("content") or ""
    return content if isinstance(content, str) else "\n".join(c.get("text", "") for c in content)


def _permission(tool: str, request: Json) -> tuple[Scope, str, str]:
    given = request["input"]
    match tool, given:
        case "Bash", {"command": command}:
            if given.get("dangerouslyDisableSandbox"):
                return Scope.ESCAPE, command, f"Run this command, with no sandbox:\n{command}"
            return Scope.COMMAND, command, f"Run this command:\n{command}"
        case "SandboxNetworkAccess", {"host": host}:
            return Scope.HOST, host, f"Connect to the host {host}"
        case "WebFetch", {"url": url} if plain := _PLAIN_URL.match(url):
            return Scope.HOST, plain[1].lower(), f"Fetch {url}"
    text = f"Use the tool {tool}:\n{_compact(given)}"
    path = given.get("file_path") or given.get("notebook_path") or given.get("path")
    if tool not in _FILE_SCOPES or not path:
        return Scope.OTHER, text, text
    if (target := request.get("blocked_path") or path) != path:
        text += f"\nThat path leads to {target}"
    return _FILE_SCOPES[tool], target, text


def _retry_cause(retry: Json) -> str:
    status = count(retry.get("error_status"))
    cause = f"HTTP {status}" if status else "no answer"
    return f"{cause}, try {count(retry.get('attempt'))} of {count(retry.get('max_retries'))}"


def _quota(limit: Json) -> Events:
    if limit["status"] == "rejected":
        yield QuotaSeen(100, moment(limit.get("resetsAt")))
        return
    windows = [*(limit.get("unifiedWindows") or {}).values(), limit]
    known = [(used, w) for w in windows if (used := amount(w.get("utilization"))) is not None]
    if known:
        used, window = max(known, key=lambda pair: pair[0])
        yield QuotaSeen(min(100, round(used * 100, 1)), moment(window.get("resetsAt")))


def _usage(result: Json) -> Events:
    if not isinstance(by_model := result.get("modelUsage"), dict):
        return
    models = [model for model in by_model.values() if isinstance(model, dict)]
    usage = Usage(
        input_tokens=count(sum(count(m.get(name)) for m in models for name in _INPUT_COUNTS)),
        output_tokens=count(sum(count(model.get("outputTokens")) for model in models)),
        cost_usd=amount(result.get("total_cost_usd")),
    )
    yield Used(usage)


def _compact(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)
