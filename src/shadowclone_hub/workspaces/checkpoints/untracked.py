"""A copy of the files that git does not track, with which a checkpoint undoes changes to those too.

It can be as large as the dependencies, so only `run` makes one, and never the check.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.copying import Listing, copy_listed, list_tree, require_room, size_of
from shadowclone_hub.base.data import converter, structure
from shadowclone_hub.base.files import folders_of
from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.workspaces.checkpoints import authorship
from shadowclone_hub.workspaces.checkpoints.authorship import Checkpoint
from shadowclone_hub.workspaces.installed import is_cache
from shadowclone_hub.workspaces.workspace import Workspace, is_plain_in

_NOTE = "untracked"


@attrs.frozen
class _Copied:
    """The note of a whole copy."""

    checkpoint: str = ""
    tops: tuple[str, ...] = ()  # the outermost untracked paths, caches included
    agents: tuple[str, ...] = ()  # the files among them that the agent wrote


async def copy_untracked(ws: Workspace) -> None:
    """Add all untracked files but caches to the open checkpoint, or raise `OSError`."""
    checkpoint = authorship.open_checkpoint(ws)
    assert checkpoint
    tops = await _tops(ws)
    files = await trio.to_thread.run_sync(_copy, ws, tops)
    agents = await authorship.written_by_agent(ws, files)
    ws.note(_NOTE, converter.unstructure(_Copied(checkpoint.id, tuple(tops), tuple(agents))))


async def put_untracked_back(ws: Workspace, checkpoint: Checkpoint) -> list[str]:
    """Undo the changes to untracked files, if the checkpoint has those, and return the paths."""
    copied = structure(ws.recall(_NOTE), _Copied)
    if copied.checkpoint != checkpoint.id:
        return []
    earlier = set(copied.tops)
    known = earlier | {folder for top in earlier for folder in folders_of(top)}
    new = {
        top for top in await _tops(ws) if top not in known and earlier.isdisjoint(folders_of(top))
    }
    return await trio.to_thread.run_sync(_put_back, ws, copied.tops, new, checkpoint.time)


async def drop_copy(ws: Workspace) -> None:
    """Remove the copy, once its checkpoint is closed. What was the agent's counts as that again."""
    if not _folder(ws).exists():
        return
    agents = structure(ws.recall(_NOTE), _Copied).agents
    put_back = set(agents) - await authorship.written_by_agent(ws, agents)
    await trio.to_thread.run_sync(_renew_change_times, ws, put_back)
    ws.note(_NOTE, {})
    await trio.to_thread.run_sync(remove_tree, _folder(ws))


def _folder(ws: Workspace) -> Path:
    return ws.side / "before-run"


async def _tops(ws: Workspace) -> list[str]:
    """List the untracked files, with a folder that holds no others in place of its content."""
    listed = await ws.git().paths("ls-files", "--others", "--directory")
    return [path.rstrip("/") for path in listed if _is_inside(ws, path)]


def _is_inside(ws: Workspace, path: str) -> bool:
    return is_plain_in(ws.path, (ws.path / path).parent)


def _listing(ws: Workspace, top: str) -> Listing:
    place = ws.path / top
    inner = {} if place.is_symlink() else list_tree(place)
    return {top: place.lstat()} | {f"{top}/{name}": status for name, status in inner.items()}


def _copy(ws: Workspace, tops: list[str]) -> list[str]:
    folder = _folder(ws)
    remove_tree(folder)
    folder.mkdir()
    listing: Listing = {}
    for top in tops:
        if not is_cache(ws.path, top):
            (folder / top).parent.mkdir(parents=True, exist_ok=True)
            listing |= _listing(ws, top)
    require_room(folder, size_of(listing.values()))
    copy_listed(listing, ws.path, folder)
    return list(listing)


def _put_back(ws: Workspace, tops: Iterable[str], new: set[str], since: int) -> list[str]:
    """Swap each changed path for its copy. One that has no copy left is a cache, or is done."""
    for top in new:
        remove_tree(ws.path / top)
    changed = [
        top
        for top in tops
        if os.path.lexists(_folder(ws) / top) and _is_inside(ws, top) and _differs(ws, top, since)
    ]
    for top in changed:
        remove_tree(ws.path / top)
        (ws.path / top).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(_folder(ws) / top, ws.path / top)
    return [*new, *changed]


def _differs(ws: Workspace, top: str, since: int) -> bool:
    try:
        return any(status.st_ctime_ns > since for status in _listing(ws, top).values())
    except OSError:  # it is gone, or cannot be read any longer
        return True


def _renew_change_times(ws: Workspace, paths: Iterable[str]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            if _is_inside(ws, path):
                status = (ws.path / path).lstat()
                times = (status.st_atime_ns, status.st_mtime_ns)
                os.utime(ws.path / path, ns=times, follow_symlinks=False)
