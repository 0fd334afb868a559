"""Reads the items by which Codex reports that it uses a tool."""

from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.shapes import objects_at, shown, text_at, value_at
from shadowclone_hub.agents.strays import Places


def describe_use(item: Json) -> str | None:
    """Word a tool's use for the log. None for an item that is no such use."""
    match item:
        case {"type": "commandExecution", "command": command}:
            return f"$ {command}"
        case {"type": "fileChange", "changes": _}:
            return ", ".join(map(describe_change, objects_at(item, "changes")))
        case {"type": "webSearch", "query": query}:
            return f"Search the web for {query}"
        case {"type": "imageView", "path": path}:
            return f"Look at {path}"
        case {"type": "mcpToolCall", "server": server, "tool": tool}:
            return f"{server}: {tool} {shown(item.get('arguments'))}"
        case {"type": "contextCompaction"}:
            return "Shorten the conversation"
        case {"type": "subAgentActivity", "kind": "started"}:
            return f"Start the subagent {item.get('agentPath')}"
    return None


def describe_change(change: Json) -> str:
    """Word what a patch does to one file, such as "update a to b"."""
    words = f"{text_at(change, 'kind', 'type')} {text_at(change, 'path')}"
    moved = value_at(change, "kind", "move_path")
    return f"{words} to {moved}" if moved else words


def lead_for(item: Json, places: Places) -> str | None:
    """Say which path to use instead, if a command or a patch names another copy."""
    match item:
        case {"type": "commandExecution", "command": _, "cwd": _}:
            return places.lead_for_command(text_at(item, "command"), text_at(item, "cwd"))
        case {"type": "fileChange", "changes": _}:
            files = [text_at(change, "path") for change in objects_at(item, "changes")]
            return places.lead_for_writing(files, places.workspace)
    return None
