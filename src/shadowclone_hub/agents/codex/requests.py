"""What Codex asks of its client, and the answers."""

import json
import re
from collections.abc import Callable, Hashable

import attrs

from shadowclone_hub.agents import jsonrpc
from shadowclone_hub.agents.driver import (
    Allow,
    Asked,
    Dropped,
    Events,
    Json,
    Reply,
    Requested,
    Scope,
    labelled_prompt,
)

_BY_RULE = re.compile(r"` requires approval( by policy|: )")


@attrs.define
class Requests:
    environment: str | None  # the shop's name, if there is one
    changes: dict[str, list[Json]] = attrs.field(factory=dict, init=False)  # of unfinished patches
    _answers: dict[Hashable, Callable[[Reply], Json]] = attrs.field(factory=dict, init=False)

    def receive(self, key: Hashable, method: str, params: Json) -> Events:
        match method:
            case "item/commandExecution/requestApproval":
                self._answers[key] = _decision
                yield self._command(key, params)
            case "item/fileChange/requestApproval":
                self._answers[key] = _decision
                changes = self.changes[params["itemId"]]
                diff = "\n".join(f"{describe_change(c)}\n{c['diff']}" for c in changes)
                yield Requested(key, Scope.ESCAPE, diff, f"Change these files:\n{diff}")
            case "item/permissions/requestApproval":
                wanted = {name: each for name, each in params["permissions"].items() if each}
                self._answers[key] = lambda r: {"permissions": wanted if r == Allow() else {}}
                rights = _shown(wanted)
                yield Requested(key, Scope.ESCAPE, rights, f"Have these rights:\n{rights}")
            case "item/tool/requestUserInput":
                ids = [str(question["id"]) for question in params["questions"]]
                self._answers[key] = lambda reply: _answers(ids, reply)
                yield Asked(key, tuple(map(labelled_prompt, params["questions"])))
            case "mcpServer/elicitation/request":
                yield from self._elicitation(key, params)
            case _:
                yield jsonrpc.unsupported(key)
                yield Dropped(f"Codex asked for {str(method)[:100]}, which a clone cannot give.")

    def reply(self, key: Hashable, reply: Reply) -> Events:
        if answer := self._answers.pop(key, None):
            yield jsonrpc.response(key, answer(reply))

    def forget(self, key: Hashable) -> None:
        self._answers.pop(key, None)

    def _command(self, key: Hashable, params: Json) -> Requested:
        if network := params.get("networkApprovalContext"):
            host = network["host"]
            return Requested(key, Scope.HOST, host, f"Connect to the host {host}")
        subject = params["command"] + f"\nin {params.get('cwd')}"
        if more := params.get("additionalPermissions"):
            subject += f"\nwith {_shown(more)}"
        reason = params.get("reason") or ""
        inside = self.environment is not None and params.get("environmentId") == self.environment
        # Codex offers to remember a command only if no rule asks about it. In the shop that is a
        # second sign, so that a change of its wording cannot switch the owner's rules off.
        unexplained = inside and reason and not params.get("proposedExecpolicyAmendment")
        by_rule = bool(_BY_RULE.search(reason) or unexplained)
        scope = Scope.COMMAND if inside else Scope.ESCAPE
        return Requested(key, scope, subject, f"Run this command:\n{subject}", by_rule)

    def _elicitation(self, key: Hashable, params: Json) -> Events:
        server, details = params["serverName"], params.get("_meta") or {}
        if params.get("mode") != "form" or params["requestedSchema"].get("properties"):
            yield jsonrpc.response(key, {"action": "decline"})
            yield Dropped(f"The MCP server {server} asked for a form or a page, and was refused.")
            return
        self._answers[key] = _action
        subject = f"{server}: {params['message']}"
        if given := details.get("tool_params"):
            subject += f"\n{_shown(given)}"
        yield Requested(key, Scope.OTHER, subject, subject)


def describe_change(change: Json) -> str:
    moved = change["kind"].get("move_path")
    return f"{change['kind']['type']} {change['path']}" + (f" to {moved}" if moved else "")


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _decision(reply: Reply) -> Json:
    return {"decision": "accept" if reply == Allow() else "decline"}


def _action(reply: Reply) -> Json:
    return {"action": "accept", "content": {}} if reply == Allow() else {"action": "decline"}


def _answers(ids: list[str], reply: Reply) -> Json:
    words = reply if isinstance(reply, list) else [getattr(reply, "why", "")] * len(ids)
    return {"answers": {id: {"answers": [each]} for id, each in zip(ids, words, strict=True)}}
