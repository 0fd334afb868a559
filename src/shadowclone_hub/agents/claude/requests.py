"""What Claude Code asks of its client, and the answers."""

import os
import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Protocol

import attrs

from shadowclone_hub.agents.driver import (
    Allow,
    Asked,
    Deny,
    Emit,
    Events,
    Json,
    Planned,
    Reply,
    Requested,
    Scope,
    Withdrawn,
)
from shadowclone_hub.agents.messages import labelled_prompt, questions_in
from shadowclone_hub.agents.shapes import object_at, spelled_out, text_at

QUESTION_TOOL = "AskUserQuestion"
PLAN_TOOL = "ExitPlanMode"
_FILE_SCOPES = {
    **dict.fromkeys(("Edit", "Write", "NotebookEdit"), Scope.FILE),
    **dict.fromkeys(("Read", "Grep", "Glob"), Scope.READ),
}
# Only where every parser reads the same host.
_PLAIN_URL = re.compile(r"https?://([A-Za-z0-9.-]+)(:[0-9]+)?([/?#]|\Z)")
# How Claude Code names `--settings`, which holds our rules and none of the owner's.
_OUR_RULES = "flagSettings"
_PATH_KEYS = ("file_path", "notebook_path", "path")


class Hook(Protocol):
    def __call__(self, use: Json) -> Json:
        """See one use of a tool before any rule does. An empty answer leaves it to the rules."""


@attrs.define(kw_only=True)
class ClaudeRequests:
    """Turns Claude Code's requests into questions and permissions, and answers them."""

    own_folders: Sequence[Path] = ()  # for its plans and memory, which it writes unasked
    # A compound command's request does not say which rule raised it. Where all commands are
    # allowed, it can only have been one of the owner's ask rules, if they have any.
    compounds_ask_by_rule: bool = False
    hook: Hook | None = None
    planned: bool = attrs.field(default=False, init=False)  # it proposed a plan in this turn
    _inputs: dict[Hashable, Json] = attrs.field(factory=dict, init=False)

    def receive(self, message: Json) -> Events:
        """Answer a request, or pass it on to the owner."""
        key = text_at(message, "request_id")
        request = object_at(message, "request")
        subtype = text_at(request, "subtype")
        if self.hook and subtype == "hook_callback":
            yield _decision(key, **self.hook(_tool_use(request)))
        elif subtype == "can_use_tool":
            yield from self._can_use_tool(key, request)
        else:
            yield _response(key, subtype="error", error="Not supported.")

    def reply(self, key: Hashable, reply: Reply) -> Events:
        """Give Claude Code the owner's answer, unless it has withdrawn the request meanwhile."""
        given = self._inputs.pop(key, None)
        if given is None:
            return
        match reply:
            case Deny(why):
                yield _decision(key, behavior="deny", message=why)
            case Allow():
                yield _decision(key, behavior="allow", updatedInput=given)
            case answers:
                asked = (question["question"] for question in given["questions"])
                answered = given | {"answers": dict(zip(asked, answers, strict=True))}
                yield _decision(key, behavior="allow", updatedInput=answered)

    def withdraw(self, key: Hashable) -> Events:
        """Forget a request that Claude Code no longer waits for."""
        if self._inputs.pop(key, None) is not None:
            yield Withdrawn(key)

    def _can_use_tool(self, key: str, request: Json) -> Events:
        tool = text_at(request, "tool_name")
        given = object_at(request, "input")
        if tool == PLAN_TOOL:
            yield from self._plan(key, text_at(given, "plan", optional=True))
            return
        event: Asked | Requested
        if tool == QUESTION_TOOL:
            event = Asked(key, tuple(map(labelled_prompt, questions_in(given))))
        else:
            event = Requested(key, *_permission(tool, given, request), self._by_rule(request))
            if event.scope in (Scope.COMMAND, Scope.ESCAPE):
                event = attrs.evolve(event, command=event.subject)
            if event.scope is Scope.FILE and not event.by_rule and self._is_own(event.subject):
                yield _decision(key, behavior="allow", updatedInput=given)
                return
        self._inputs[key] = given
        yield event

    def _plan(self, key: str, plan: str) -> Events:
        """Pass a plan on to the owner, and have the turn end."""
        if not plan.strip():
            why = "The owner sees only the plan file, and it is empty. Write your plan there first."
            yield _decision(key, behavior="deny", message=why)
            return
        self.planned = True
        yield Planned(plan)
        yield _decision(key, behavior="deny", message="The owner will answer.", interrupt=True)

    def _by_rule(self, request: Json) -> bool:
        """Whether one of the owner's own ask rules raised the request."""
        reason = request.get("decision_reason_type")
        if reason == "rule" and request.get("decision_reason_rule_source") != _OUR_RULES:
            return True
        if matched := object_at(request, "matched_ask_rule", optional=True):
            return bool(matched.get("source") != _OUR_RULES)
        return reason == "subcommandResults" and self.compounds_ask_by_rule

    def _is_own(self, file: str) -> bool:
        """Whether a path plainly leads into one of the agent's own folders."""
        plain = file == os.path.normpath(file)
        return plain and any(folder in Path(file).parents for folder in self.own_folders)


def _tool_use(request: Json) -> Json:
    """Read what a hook is told of a tool's use, and no more than ours needs."""
    tool = text_at(request, "input", "tool_name")
    given = object_at(request, "input", "tool_input")
    if tool in ("Bash", "apply_patch"):
        needed = {"command": text_at(given, "command")}
    else:
        needed = {"path": _path_in(given)}
    return {"tool_name": tool, "tool_input": needed, "cwd": text_at(request, "input", "cwd")}


def _path_in(given: Json) -> str:
    """Read the path in a file tool's input. It is empty if there is none."""
    return next((text_at(given, key) for key in _PATH_KEYS if given.get(key)), "")


def _permission(tool: str, given: Json, request: Json) -> tuple[Scope, str, str]:
    """Describe a tool's use by its scope, what `always` would allow, and words for the owner."""
    if tool == "Bash" and "command" in given:
        command = text_at(given, "command")
        if given.get("dangerouslyDisableSandbox"):
            return Scope.ESCAPE, command, f"Run this command, with no sandbox:\n{command}"
        return Scope.COMMAND, command, f"Run this command:\n{command}"
    if tool == "SandboxNetworkAccess" and "host" in given:
        host = text_at(given, "host")
        return Scope.HOST, host, f"Connect to the host {host}"
    if tool == "WebFetch" and "url" in given:
        url = text_at(given, "url")
        if plain := _PLAIN_URL.match(url):
            return Scope.HOST, plain[1].lower(), f"Fetch {url}"
    text = f"Use the tool {tool}:\n{spelled_out(given)}"
    path = _path_in(given) if tool in _FILE_SCOPES else ""
    if not path:
        return Scope.OTHER, text, text
    target = text_at(request, "blocked_path", optional=True) or path
    if target != path:
        text += f"\nThat path leads to {target}"
    return _FILE_SCOPES[tool], target, text


def _response(key: Hashable, **fields: object) -> Emit:
    return Emit({"type": "control_response", "response": {"request_id": key, **fields}})


def _decision(key: Hashable, **decision: object) -> Emit:
    return _response(key, subtype="success", response=decision)
