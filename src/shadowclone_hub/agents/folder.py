"""A clone's private folder, which its agents use one after another."""

from collections.abc import Collection
from pathlib import Path

from shadowclone_hub.agents.kind import Wire
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.trees import remove_tree

_USER = "last-used-by"
# The commands' home once an ACP agent has had it, the agent's notes, and the conversations.
_LASTING = ("home", "memory", "agent-memory", "projects", "sessions", "archived_sessions")


def take_over(private: Path, wire: Wire) -> None:
    """Make the folder this kind of agent's.

    What another kind left there is removed, since this one's rules do not guard its secrets.
    """
    private.mkdir(mode=0o700, parents=True, exist_ok=True)
    marker = private / _USER
    previous = marker.read_text(errors="replace") if marker.is_file() else None
    if previous == wire:
        return
    if previous:
        empty_folder(private, keep=(*_LASTING, _USER))
    write_private(marker, wire)


def empty_folder(folder: Path, keep: Collection[str]) -> None:
    """Remove all that is in a folder, apart from the names in `keep`."""
    for entry in folder.iterdir():
        if entry.name not in keep:
            remove_tree(entry)


def renew_folder(folder: Path) -> None:
    """Put an empty folder in place of whatever an earlier turn left at this path."""
    remove_tree(folder)
    folder.mkdir(mode=0o700)
