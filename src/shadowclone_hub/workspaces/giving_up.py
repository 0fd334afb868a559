"""An idle workspace gives up its installed dependencies, and gets them back when it is used.

Each folder goes and comes by a rename, so that a kill leaves none that is half there.
"""

import contextlib
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import attrs
import trio

from shadowclone_hub import sandbox
from shadowclone_hub.base.copying import copy_listed, list_tree, require_room, size_of
from shadowclone_hub.base.symlinks import is_plain
from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.workspaces import kept_setups, set_up_with
from shadowclone_hub.workspaces.checkpoints.untracked import discard_copy
from shadowclone_hub.workspaces.ignored_work import edits_in
from shadowclone_hub.workspaces.set_up_with import SetUpWith
from shadowclone_hub.workspaces.workspace import Workspace, is_plain_in

# Where package managers keep their downloads, in the sandbox's home.
_DOWNLOADS = (
    *(".npm/_cacache", ".cache/pnpm", ".cache/yarn", ".yarn/berry/cache", ".bun/install/cache"),
    *(".cache/uv", ".cache/pip", ".cache/pypoetry", "go/pkg/mod", ".cache/go-build"),
    *(".cargo/registry", ".m2/repository", ".gradle/caches"),
)


async def give_up_dependencies(ws: Workspace, idle_since: datetime) -> bool:
    """Remove what the setup installed, and say if there was any. The caller holds the clone's lock.

    A folder stays if the agent has written in it, or the owner has since `idle_since`.
    """
    await discard_copy(ws)
    record = set_up_with.read(ws)
    if record is None or record.given_up or not (ws.exists and ws.has_git()):
        return False
    folders = await set_up_with.installed_folders(ws) & {*record.folders}
    folders = {folder for folder in folders if not await edits_in(ws, [folder])}
    return await trio.to_thread.run_sync(_give_up, ws, record, folders, idle_since.timestamp())


def get_back(ws: Workspace, record: SetUpWith, kept: Path | None) -> bool:
    """Bring back what can be copied, and say whether that is all. It blocks.

    Without a kept copy only the downloads come back, from the package cache.
    """
    with kept_setups.reading(kept) if kept else contextlib.nullcontext() as copy:
        if copy is None:
            with sandbox.cached_home(ws.policy) as cached:
                _get_downloads_back(ws, cached)
            return False
        _get_downloads_back(ws, copy.home)
        for folder in record.folders:
            place = ws.path / folder
            if place.parent.is_dir() and _is_free(ws.path, place):
                with _arriving_at(ws, place) as draft:
                    copy.copy_folder(folder, draft, ws.id)
        return True


def _give_up(ws: Workspace, record: SetUpWith, folders: set[str], idle_since: float) -> bool:
    home = ws.policy.home.resolve()
    places = [*(ws.path / folder for folder in folders), *(home / name for name in _DOWNLOADS)]
    places = [place for place in places if place.is_dir() and is_plain(place)]
    with sandbox.unused_since(ws.policy) as last_use:
        if last_use is None:
            return False
        places = [each for each in places if _last_change(each) <= max(idle_since, last_use)]
        if places:
            set_up_with.write(ws, attrs.evolve(record, given_up=True))
        for place in places:
            remove_tree(_in_transit(ws))
            place.chmod(place.stat().st_mode | 0o700)  # only a writable folder can move
            remove_tree(place.rename(_in_transit(ws)))
    return bool(places)


def _last_change(folder: Path) -> float:
    return max(status.st_ctime for status in (folder.lstat(), *list_tree(folder).values()))


def _get_downloads_back(ws: Workspace, source: Path) -> None:
    home = ws.policy.home.resolve()
    for name in _DOWNLOADS:
        if is_plain(source / name) and (source / name).is_dir() and _is_free(home, home / name):
            listing = list_tree(source / name)
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            with _arriving_at(ws, home / name) as draft:
                draft.mkdir()
                require_room(draft, size_of(listing.values()))
                copy_listed(listing, source / name, draft)


def _is_free(root: Path, place: Path) -> bool:
    """Say whether nothing is there, and no symlink of the clone's leads that path elsewhere."""
    return not os.path.lexists(place) and is_plain_in(root, place)


@contextlib.contextmanager
def _arriving_at(ws: Workspace, place: Path) -> Iterator[Path]:
    """Yield a path at which to make a folder, which then moves to `place`."""
    draft = _in_transit(ws)
    remove_tree(draft)
    try:
        yield draft
        draft.rename(place)
    finally:
        remove_tree(draft)


def _in_transit(ws: Workspace) -> Path:
    return ws.side / "in-transit"
