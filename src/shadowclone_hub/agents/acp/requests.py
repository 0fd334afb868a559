"""The permissions that an ACP agent asks of its client, and the answers."""

import json
from collections.abc import Hashable

import attrs

from shadowclone_hub.agents import jsonrpc
from shadowclone_hub.agents.driver import Emit, Events, Json, Requested, Scope
from shadowclone_hub.agents.shapes import id_at, spelled_out, text_at, without
from shadowclone_hub.model.kinds import Traits

_EDITS = ("edit", "delete", "move")
_CANCELLED = {"outcome": {"outcome": "cancelled"}}


@attrs.define
class AcpRequests:
    """Remembers which options each request offers, until it is answered."""

    # For each request, the ids of its options by their kind.
    _choices: dict[Hashable, dict[Hashable, object]] = attrs.field(factory=dict, init=False)

    def note(self, key: Hashable, options: list[Json]) -> None:
        """Remember a request's options."""
        self._choices[key] = {id_at(each, "kind"): id_at(each, "optionId") for each in options}

    def reply(self, key: Hashable, *, allow: bool) -> Emit:
        """Allow or refuse once. The agent's own "always" reaches further than the owner saw."""
        option = self._choices.pop(key, {}).get("allow_once" if allow else "reject_once")
        if option is None:
            return jsonrpc.response(key, _CANCELLED)
        return jsonrpc.response(key, {"outcome": {"outcome": "selected", "optionId": option}})

    def cancel_all(self) -> Events:
        """Cancel each open request, which an agent may wait for before it stops."""
        while self._choices:
            key, _ = self._choices.popitem()
            yield jsonrpc.response(key, _CANCELLED)


def permission_for(key: Hashable, tool: Json, traits: Traits) -> Requested:
    """Describe a tool's use for the owner."""
    text = text_at(tool, "title", optional=True) or "Use a tool"
    if details := tool.get("rawInput") or tool.get("content"):
        is_repeated = isinstance(details, dict) and details.get("command") == text
        text = f"{'Run this command' if is_repeated else text}\n{spelled_out(details)}"
    # Where it may write, an edit is as good as a command: the whole agent is in the sandbox.
    scope = Scope.FILE if not traits.builds and tool.get("kind") in _EDITS else Scope.COMMAND
    command, folder = _as_typed(tool)
    return Requested(key, scope, _command_in(tool) or text, text, command=command, folder=folder)


def _as_typed(tool: Json) -> tuple[str | None, str | None]:
    """Read a tool's command and its folder, unless the tool asks for more than to run that."""
    match tool:
        case {"kind": "execute", "rawInput": {"command": str(command)} as given}:
            match list(without(given, "command", "description", "timeout").items()):
                case []:
                    return command, None
                case [("cwd" | "workdir", str(folder))]:
                    return command, folder
        case {"title": str(title)} if tool.get("kind", "execute") == "execute":
            if _command_in(tool) or not (tool.get("rawInput") or tool.get("content")):
                return title, None
    return None, None


def _command_in(tool: Json) -> str | None:
    """Read a tool's command without its description, which the model words anew each time."""
    match tool:
        case {"kind": "execute", "rawInput": {"command": str()} as given}:
            return json.dumps(without(given, "description"), sort_keys=True)
        case {"toolCallId": str(id), "title": str(command)} if id.startswith("run_shell_command"):
            return command  # Gemini CLI sends no input
    return None
