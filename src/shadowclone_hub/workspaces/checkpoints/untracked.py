"""A copy of the files that git does not track, with which a checkpoint undoes changes to those too.

It can be as large as the dependencies, so only `run` makes one, and never the check. It stays
afterwards, and the next `run` copies only what has changed. A file's *stamp* tells that: its inode
and its change time, which no program can choose.
"""

import contextlib
import json
import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.copying import Listing, copy_listed, list_tree, require_room, size_of
from shadowclone_hub.base.data import converter, structure
from shadowclone_hub.base.files import folders_of, replace_file
from shadowclone_hub.base.trees import remove_folder, remove_tree
from shadowclone_hub.workspaces.checkpoints import authorship
from shadowclone_hub.workspaces.checkpoints.authorship import Checkpoint
from shadowclone_hub.workspaces.installed import is_cache
from shadowclone_hub.workspaces.workspace import Workspace, is_plain_in

_NOTE = "untracked"


@attrs.frozen
class _Copied:
    """The note that the copy is whole, and belongs to a checkpoint."""

    checkpoint: str = ""
    tops: tuple[str, ...] = ()  # the outermost untracked paths, caches included
    agents: tuple[str, ...] = ()  # the files among them that the agent wrote


async def copy_untracked(ws: Workspace) -> None:
    """Add all untracked files but caches to the open checkpoint, or raise `OSError`."""
    checkpoint = authorship.open_checkpoint(ws)
    assert checkpoint
    tops = await _tops(ws)
    try:
        files = await trio.to_thread.run_sync(_update_copy, ws, tops)
    except OSError:
        await discard_copy(ws)
        raise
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
    return await trio.to_thread.run_sync(_put_back, ws, copied.tops, new)


async def renew_authorship(ws: Workspace) -> None:
    """Have the agent's files that were put back count as its own again, after `end_command`."""
    if note := ws.recall(_NOTE):
        agents = structure(note, _Copied).agents
        put_back = set(agents) - await authorship.written_by_agent(ws, agents)
        await trio.to_thread.run_sync(_renew_change_times, ws, put_back)
        ws.note(_NOTE, {})


async def discard_copy(ws: Workspace) -> None:
    """Remove the copy, which no open checkpoint may need."""
    await remove_folder(_copy_of(ws).parent)


def _copy_of(ws: Workspace) -> Path:
    return ws.side / "before-run/files"


def _stamps_file(ws: Workspace) -> Path:
    """Return the file that has the stamp of each original, as it was when it was copied."""
    return ws.side / "before-run/stamps"


def _recorded_stamps(ws: Workspace) -> dict[str, str]:
    try:
        return dict(json.loads(_stamps_file(ws).read_bytes()))
    except FileNotFoundError:
        return {}


async def _tops(ws: Workspace) -> list[str]:
    """List the untracked files, with a folder that holds no others in place of its content."""
    listed = await ws.git().paths("ls-files", "--others", "--directory")
    return [path.rstrip("/") for path in listed if _is_inside(ws, path)]


def _is_inside(ws: Workspace, path: str) -> bool:
    return is_plain_in(ws.path, (ws.path / path).parent)


def _listing(root: Path, top: str) -> Listing:
    place = root / top
    inner = {} if place.is_symlink() else list_tree(place)
    return {top: place.lstat()} | {f"{top}/{name}": status for name, status in inner.items()}


def _stamps(listing: Listing) -> dict[str, str]:
    """Return each path's stamp. A folder's is its mode, since its content has stamps too."""
    return {
        path: oct(each.st_mode) if _is_folder(each) else f"{each.st_ino} {each.st_ctime_ns}"
        for path, each in listing.items()
    }


def _is_folder(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode)


def _differing(one: Mapping[str, str], other: Mapping[str, str]) -> set[str]:
    return {path for path, _ in one.items() ^ other.items()}


def _outermost(paths: set[str]) -> list[str]:
    return [path for path in paths if paths.isdisjoint(folders_of(path))]


def _update_copy(ws: Workspace, tops: list[str]) -> list[str]:
    """Make the copy equal to these paths, and list the files in it. It blocks."""
    folder = _copy_of(ws)
    folder.mkdir(parents=True, exist_ok=True)
    tops = [top for top in tops if not is_cache(ws.path, top)]
    originals: Listing = {}
    for top in tops:
        originals |= _listing(ws.path, top)
    stamps = _stamps(originals)
    recorded = _recorded_stamps(ws)
    copies = list_tree(folder)

    def is_current(path: str) -> bool:
        if path not in stamps or stamps[path] != recorded.get(path):
            return False
        # A loss of power can leave a copy empty.
        return _is_folder(copies[path]) or copies[path].st_size == originals[path].st_size

    above = {parent for top in tops for parent in folders_of(top)}
    outdated = {path for path in copies if not is_current(path)}
    outdated -= {path for path in above & outdated if _is_folder(copies[path])}
    if outdated or stamps != recorded or not stamps.keys() <= copies.keys():
        _stamps_file(ws).unlink(missing_ok=True)
        for path in _outermost(outdated):
            remove_tree(folder / path)
        for parent in above:
            (folder / parent).mkdir(parents=True, exist_ok=True)
        lacking = {
            path: status
            for path, status in originals.items()
            if not os.path.lexists(f"{folder}/{path}")
        }
        require_room(folder, size_of(lacking.values()))
        copy_listed(lacking, ws.path, folder)
        replace_file(_stamps_file(ws), json.dumps(stamps).encode(), private=True)
    return [path for path, status in originals.items() if not _is_folder(status)]


def _put_back(ws: Workspace, tops: Iterable[str], new: set[str]) -> list[str]:
    """Remove the `new` paths, and swap each changed one for its copy. It blocks."""
    for top in new:
        remove_tree(ws.path / top)
    recorded = _recorded_stamps(ws)
    present: Listing = {}
    for top in tops:
        if top in recorded and _is_inside(ws, top):
            with contextlib.suppress(OSError):  # what cannot be read any longer counts as gone
                present |= _listing(ws.path, top)
    changed = _differing(recorded, _stamps(present))
    around = {folder for path in changed for folder in folders_of(path)} & present.keys()
    read_only = {folder for folder in around if not present[folder].st_mode & stat.S_IWUSR}
    undone = []
    for path in _outermost(changed | read_only):
        copy = _copy_of(ws) / path
        has_copy = path in recorded and os.path.lexists(copy)
        # Otherwise its copy has moved back already, and a kill made us start again.
        if (has_copy or path not in recorded) and _is_inside(ws, path):
            remove_tree(ws.path / path)
            if has_copy:
                (ws.path / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(copy, ws.path / path)
            undone.append(path)
    return [*new, *undone]


def _renew_change_times(ws: Workspace, paths: Iterable[str]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            if _is_inside(ws, path):
                status = (ws.path / path).lstat()
                times = (status.st_atime_ns, status.st_mtime_ns)
                os.utime(ws.path / path, ns=times, follow_symlinks=False)
