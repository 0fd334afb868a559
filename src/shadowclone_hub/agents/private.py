"""A clone's private folder, which its agents use one after another."""

from pathlib import Path

from shadowclone_hub.agents.kind import Wire
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.trees import remove_tree

_USER = "last-used-by"
# The commands' home once an ACP agent has had it, the agent's notes, and the conversations.
_LASTING = ("home", "memory", "agent-memory", "projects", "sessions", "archived_sessions")


def take_over(private: Path, wire: Wire) -> None:
    """Removes another kind of agent's set-up, since this one's rules do not guard its secrets."""
    private.mkdir(mode=0o700, parents=True, exist_ok=True)
    marker = private / _USER
    previous = marker.read_text(errors="replace") if marker.is_file() else None
    if previous == wire:
        return
    for entry in private.iterdir() if previous else ():
        if entry.name not in (*_LASTING, _USER):
            remove_tree(entry)
    write_private(marker, wire)
