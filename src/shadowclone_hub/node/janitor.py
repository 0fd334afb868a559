"""Removes what is old, and never anything that holds unsaved work."""

import contextlib
import logging
import time
from datetime import timedelta
from pathlib import Path

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import PROBE_SECONDS, FileLock
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones import sources
from shadowclone_hub.clones.context import Site
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.standing import look_again
from shadowclone_hub.git import trust
from shadowclone_hub.git.store import remove_unused_stores
from shadowclone_hub.model.results import UNFINISHED

log = logging.getLogger(__name__)

RECORD_LIFE = timedelta(days=30)
_LOOK_SECONDS = 300
_SCRATCH_SECONDS = 24 * 3600


async def tidy(site: Site) -> None:
    for id in site.store.ended():
        try:
            await _tidy_clone(site, site.store.clone(id))
        except Exception as error:  # whatever is wrong with one clone, the others are tidied
            log.warning("the clone %s was not tidied: %s", id, error)
        await trio.lowlevel.checkpoint()
    await _tidy_scratch(site)
    await _tidy_stores(site)


async def free_workspace(site: Site, id: str, patience: float = PROBE_SECONDS) -> bool:
    """Remove an ended clone's workspace, if its branch has all of it. True if none is left."""
    lock = await trio.to_thread.run_sync(FileLock.take, site.lock_of(id), patience)
    if lock is None:
        return False
    with lock:
        store, clone = site.store, site.store.clone(id)
        if clone.state in UNFINISHED:
            return False
        if clone.workspace and clone.set_up and site.home.workspace(id).exists():
            unsaved = await _unsaved(site, clone)
            if unsaved != clone.unsaved:
                await trio.to_thread.run_sync(lambda: store.update(id, unsaved=unsaved))
            if unsaved:
                return False
        # Noted first, so that a folder half removed is never taken for a workspace.
        await trio.to_thread.run_sync(lambda: store.update(id, workspace=None, unsaved=None))
        await workspaces.remove(site.workspace(clone))
        await remove_folder(site.home.sandbox_folder(id))
        log.info("removed the workspace of %s; its work is on %s", id, clone.branch or "no branch")
        return True


async def _tidy_clone(site: Site, clone: Clone) -> None:
    home, age = site.home, site.store.clock() - clone.updated_at
    if not (clone.merged or clone.archived):
        await look_again(site, clone, ask_github=True)
    keep = timedelta(days=0 if clone.archived else site.store.settings().keep_days)
    is_left = home.workspace(clone.id).exists() or home.store(clone.id).is_symlink()
    if age >= keep and (clone.workspace or is_left):
        await free_workspace(site, clone.id)
    expired = age >= RECORD_LIFE and not home.workspace(clone.id).exists()
    if expired and await trio.to_thread.run_sync(site.store.forget, clone):
        for folder in home.folders_of(clone.id):
            await remove_folder(folder)
        home.secrets_file(clone.id).unlink(missing_ok=True)
        site.lock_of(clone.id).unlink(missing_ok=True)
        await trust.release(Path(clone.repository.path), site.environ, clone.id)


async def _unsaved(site: Site, clone: Clone) -> str | None:
    """Looked at afresh, since the owner may have worked there, or moved their repository."""
    with trio.move_on_after(_LOOK_SECONDS), contextlib.suppress(OwnerError):
        unsaved = await workspaces.unsaved(site.workspace(clone))
        return unsaved and site.masker(clone)(unsaved)
    return "Its workspace is kept, because git cannot read it."


async def _tidy_stores(site: Site) -> None:
    await remove_unused_stores(site.home.store_users)
    # 0.2.0's copies from another file system. Each of its workspaces has its own links to them.
    for folder in list(site.home.root.glob("caches/*/objects")):
        await remove_folder(folder)


async def _tidy_scratch(site: Site) -> None:
    """What a killed process left there. An arrival goes with its clone."""
    for path in list(site.home.scratch.iterdir()):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.lstat().st_mtime <= _SCRATCH_SECONDS:
                continue
            id = path.name.partition("-")[2]
            if path in (site.home.arrival(id), site.home.start_note(id)):
                await sources.settle_start(site, id)
                continue
            if id and path.name == f"trial-{id}":  # its workspace would keep a store for ever
                for folder in site.home.folders_of(id):
                    await remove_folder(folder)
            await remove_folder(path)
