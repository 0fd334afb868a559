"""Reads what an ACP agent reports of its use of a tool."""

from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.shapes import objects_at, text_at


def describe_use(tool: Json) -> str:
    """Word a tool's use for the log."""
    match tool:
        case {"rawInput": {"command": str(command)}} | {"kind": "execute", "title": str(command)}:
            return f"$ {command}"
        case {"title": _}:
            return text_at(tool, "title")
    return "A tool"


def plan_in(tool: Json, last_written: Json) -> str | None:
    """Return the plan with which a tool asks to leave its mode, and None for any other tool.

    It is empty if the tool shows no plan. `last_written` is the diff of the agent's last edit.
    """
    match tool:
        case {"kind": "switch_mode", "rawInput": {"plan": str(plan)}}:
            return plan
        case {"kind": "switch_mode"}:
            return text_of(tool).strip()
        # Gemini CLI names the file that it has just written its plan to.
        case {"toolCallId": str(id), "title": str(title)} if id.startswith("exit_plan_mode"):
            is_named = title.endswith(f" {last_written.get('path')}")
            return str(last_written.get("newText", "")) if is_named else ""
    return None


def text_of(tool: Json) -> str:
    """Read the text that a tool shows or gave back."""
    parts = objects_at(tool, "content", optional=True)
    return "\n".join(text_at(part, "content", "text", optional=True) for part in parts)
