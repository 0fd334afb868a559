"""What a workspace was set up with, by which the runner knows when the setup must run again."""

import hashlib
import os
import re
import stat
from collections.abc import Iterable

import attrs
import trio

from shadowclone_hub.base.data import converter, structure
from shadowclone_hub.base.symlinks import Outside, first_bytes, opened
from shadowclone_hub.workspaces.installed import is_installed
from shadowclone_hub.workspaces.stacks import is_install_file
from shadowclone_hub.workspaces.workspace import Workspace

_NOTE = "set-up-with"
_MOST_BYTES = 64 * 1024 * 1024  # of one install file that are compared
_CONFLICT_MARK = re.compile(rb"\n>{7} ")
# In place of a hash, for a file in which a merge has left its marks.
CONFLICTED = "conflicted"


@attrs.frozen(kw_only=True)
class SetUpWith:
    """One of the workspace's notes."""

    files: dict[str, str]  # each install file's hash
    folders: tuple[str, ...] = ()  # of installed dependencies, which the setup made
    kept_copy: str | None = None  # the name of one that has these very dependencies
    is_stale: bool = False  # what is installed may be for other files than these
    has_new_command: bool = False  # the owner has changed the setup since it last succeeded
    given_up: bool = False  # its dependencies were removed while it was idle

    def differences(self, files: dict[str, str]) -> list[str]:
        """List the install files that are new, changed or gone in `files`."""
        return sorted({path for path, _ in self.files.items() ^ files.items()})

    def stale(self) -> "SetUpWith":
        """Return this note for dependencies that may no longer fit its files."""
        return attrs.evolve(self, is_stale=True, kept_copy=None)


def read(ws: Workspace) -> SetUpWith | None:
    """Return the note, which only a workspace with a setup has."""
    facts = ws.recall(_NOTE)
    return structure(facts, SetUpWith) if facts else None


def write(ws: Workspace, record: SetUpWith) -> None:
    """Replace the note."""
    ws.note(_NOTE, converter.unstructure(record))


async def install_files(ws: Workspace) -> dict[str, str]:
    """Return the hash of each tracked install file, as it is in the workspace now."""
    tracked = await ws.git().paths("ls-files")
    return await trio.to_thread.run_sync(_hashes, ws, filter(is_install_file, tracked))


async def is_out_of_date(ws: Workspace) -> bool:
    """Say whether the workspace lacks the dependencies that its install files name, or may."""
    record = read(ws)
    if record is None:
        return False
    return record.given_up or record.is_stale or bool(record.differences(await install_files(ws)))


async def note_changes(ws: Workspace) -> None:
    """Note it if an install file has changed, since the agent may have installed by it.

    Otherwise an `undo` of that change would leave those dependencies behind.
    """
    record = read(ws)
    if record is None or record.is_stale:
        return
    if record.differences(await trio.to_thread.run_sync(_hashes, ws, record.files)):
        write(ws, record.stale())


async def installed_folders(ws: Workspace) -> set[str]:
    """Return the folders of installed dependencies that hold no tracked or included file."""
    others = await ws.git().paths("ls-files", "--others", "--directory")
    return {
        path[:-1]
        for path in others
        if path.endswith("/")
        and is_installed(ws.path, path[:-1])
        and not (ws.is_included(path[:-1]) or any(each.startswith(path) for each in ws.included))
    }


def _hashes(ws: Workspace, paths: Iterable[str]) -> dict[str, str]:
    hashes = {path: _hash(ws, path) for path in paths}
    return {path: each for path, each in hashes.items() if each}


def _hash(ws: Workspace, path: str) -> str | None:
    """Return a file's hash, or None for what is gone or is no file of the workspace."""
    try:
        with opened(ws.path, path) as descriptor:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                return None
            content = first_bytes(descriptor, _MOST_BYTES)
    except (OSError, Outside):
        return None
    return CONFLICTED if _CONFLICT_MARK.search(content) else hashlib.sha256(content).hexdigest()
