"""What Codex asks of its client, and the answers."""

import contextlib
import re
import shlex
from collections.abc import Callable, Hashable

import attrs

from shadowclone_hub.agents import jsonrpc
from shadowclone_hub.agents.codex.tools import describe_change
from shadowclone_hub.agents.driver import (
    Allow,
    Asked,
    Deny,
    Dropped,
    Events,
    Json,
    Prompt,
    Reply,
    Requested,
    Scope,
    UnreadableMessage,
    Withdrawn,
)
from shadowclone_hub.agents.messages import labelled_prompt, questions_in
from shadowclone_hub.agents.shapes import id_at, object_at, shown, spelled_out, text_at, texts_at

_BY_RULE = re.compile(r"` requires approval( by policy|: )")
_SHELL = re.compile(r"(/usr)?/bin/(ba|z)?sh")


@attrs.define
class CodexRequests:
    """Turns Codex's requests into questions and permissions, and answers them."""

    environment: str | None  # the command sandbox's name, if there is one
    # The changes of each patch that is not finished, by its id.
    changes: dict[Hashable, list[Json]] = attrs.field(factory=dict, init=False)
    _answers: dict[Hashable, Callable[[Reply], Json]] = attrs.field(factory=dict, init=False)

    def receive(self, key: Hashable, method: object, params: Json) -> Events:
        """Pass a request on to the owner, or refuse one that a clone cannot serve."""
        match method:
            case "item/commandExecution/requestApproval":
                self._answers[key] = _decision
                yield self._command(key, params)
            case "item/fileChange/requestApproval":
                self._answers[key] = _decision
                diff = self._diff_of(id_at(params, "itemId"))
                yield Requested(key, Scope.ESCAPE, diff, f"Change these files:\n{diff}")
            case "item/permissions/requestApproval":
                asked = object_at(params, "permissions")
                wanted = {name: each for name, each in asked.items() if each}
                self._answers[key] = lambda reply: _granted(wanted, reply)
                rights = shown(wanted)
                yield Requested(key, Scope.ESCAPE, rights, f"Have these rights:\n{rights}")
            case "item/tool/requestUserInput":
                questions = questions_in(params)
                ids = [str(id_at(question, "id")) for question in questions]
                self._answers[key] = lambda reply: _answers(ids, reply)
                yield Asked(key, tuple(map(labelled_prompt, questions)))
            case "mcpServer/elicitation/request":
                yield from self._elicitation(key, params)
            case _:
                yield jsonrpc.unsupported(key)
                yield Dropped(f"Codex asked for {str(method)[:100]}, which a clone cannot give.")

    def reply(self, key: Hashable, reply: Reply) -> Events:
        """Give Codex the owner's answer, unless it has withdrawn the request meanwhile."""
        if answer := self._answers.pop(key, None):
            yield jsonrpc.response(key, answer(reply))

    def withdraw(self, key: Hashable) -> Events:
        """Forget a request that Codex no longer waits for."""
        self._answers.pop(key, None)
        yield Withdrawn(key)

    def _diff_of(self, patch: Hashable) -> str:
        if patch not in self.changes:
            raise UnreadableMessage("the id of a patch that has begun", ["itemId"])
        changes = self.changes[patch]
        return "\n".join(f"{describe_change(each)}\n{text_at(each, 'diff')}" for each in changes)

    def _command(self, key: Hashable, params: Json) -> Requested:
        if params.get("networkApprovalContext"):
            host = text_at(params, "networkApprovalContext", "host")
            return Requested(key, Scope.HOST, host, f"Connect to the host {host}")
        subject = f"{text_at(params, 'command')}\nin {params.get('cwd')}"
        if more := params.get("additionalPermissions"):
            subject += f"\nwith {shown(more)}"
        reason = text_at(params, "reason", optional=True)
        inside = self.environment is not None and params.get("environmentId") == self.environment
        # Codex offers to remember a command only if no rule asks about it. In the command sandbox
        # that is a second sign, so that a change of its wording cannot switch the rules off.
        unexplained = inside and reason and not params.get("proposedExecpolicyAmendment")
        by_rule = bool(_BY_RULE.search(reason) or unexplained)
        scope = Scope.COMMAND if inside else Scope.ESCAPE
        text = f"Run this command:\n{subject}"
        command = None if more else _as_typed(text_at(params, "command"))
        return Requested(key, scope, subject, text, by_rule, command, str(params.get("cwd")))

    def _elicitation(self, key: Hashable, params: Json) -> Events:
        """Pass on an MCP server's request for a yes or a no, and refuse any other."""
        server = text_at(params, "serverName")
        if params.get("mode") != "form" or object_at(params, "requestedSchema").get("properties"):
            yield jsonrpc.response(key, {"action": "decline"})
            yield Dropped(f"The MCP server {server} asked for a form or a page, and was refused.")
            return
        self._answers[key] = _action
        subject = f"{server}: {text_at(params, 'message')}"
        if given := object_at(params, "_meta", optional=True).get("tool_params"):
            subject += f"\n{spelled_out(given)}"
        yield Requested(key, Scope.OTHER, subject, subject)


def plain_prompt(question: Json) -> Prompt:
    """Read a question that Codex asks in a message, and whose answer it does not wait for."""
    return Prompt(text_at(question, "title"), tuple(texts_at(question, "options", optional=True)))


def _as_typed(command: str) -> str:
    """Take a command out of the system's shell, in which Codex wraps each one."""
    with contextlib.suppress(ValueError):
        match shlex.split(command):
            case [shell, "-c" | "-lc", script] if _SHELL.fullmatch(shell):
                return script
    return command


def _granted(wanted: Json, reply: Reply) -> Json:
    return {"permissions": wanted if reply == Allow() else {}}


def _decision(reply: Reply) -> Json:
    return {"decision": "accept" if reply == Allow() else "decline"}


def _action(reply: Reply) -> Json:
    return {"action": "accept", "content": {}} if reply == Allow() else {"action": "decline"}


def _answers(ids: list[str], reply: Reply) -> Json:
    """Give each question its answer, or all of them the reason why they were refused."""
    if not isinstance(reply, list):
        why = reply.why if isinstance(reply, Deny) else ""
        reply = [why for _ in ids]
    return {"answers": {id: {"answers": [each]} for id, each in zip(ids, reply, strict=True)}}
