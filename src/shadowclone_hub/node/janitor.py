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
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.standing import look_again
from shadowclone_hub.git import trust
from shadowclone_hub.git.store import remove_unused_stores

log = logging.getLogger(__name__)

RECORD_LIFE = timedelta(days=30)
_LOOK_SECONDS = 300
_SCRATCH_SECONDS = 24 * 3600


async def tidy(context: NodeContext) -> None:
    """Remove old workspaces and records, leftovers in scratch, and stores that nobody uses."""
    for id in context.store.ended():
        try:
            await _tidy_clone(context, context.store.clone(id))
        except Exception as error:  # whatever is wrong with one clone, the others are tidied
            log.warning("the clone %s was not tidied: %s", id, error)
        await trio.lowlevel.checkpoint()
    await _tidy_scratch(context)
    await _tidy_stores(context)


async def free_workspace(context: NodeContext, id: str, patience: float = PROBE_SECONDS) -> bool:
    """Remove an ended clone's workspace, if its branch has all of it. True if none is left."""
    lock = await trio.to_thread.run_sync(FileLock.take, context.home.clone_lock(id), patience)
    if lock is None:
        return False
    with lock:
        clone = context.store.clone(id)
        if not clone.has_ended:
            return False
        has_work = clone.work.layout and clone.work.set_up and context.home.workspace(id).exists()
        unsaved = await _unsaved(context, clone) if has_work else None

        def record() -> None:
            with context.store.editing(id) as current:
                if unsaved:
                    current.work.unsaved = unsaved
                else:
                    current.work.forget_workspace()

        await trio.to_thread.run_sync(record)
        if unsaved:
            return False
        await workspaces.remove(context.workspace(clone))
        await remove_folder(context.home.sandbox_folder(id))
        log.info("removed the workspace of %s; its work is on %s", id, clone.branch or "no branch")
        return True


async def _tidy_clone(context: NodeContext, clone: Clone) -> None:
    home = context.home
    age = context.store.clock() - clone.life.updated_at
    if not (clone.work.merged or clone.life.archived):
        await look_again(context, clone, ask_github=True)
    keep = timedelta(days=0 if clone.life.archived else context.store.settings().keep_days)
    is_left = home.workspace(clone.id).exists() or home.store(clone.id).is_symlink()
    if age >= keep and (clone.work.layout or is_left):
        await free_workspace(context, clone.id)
    expired = age >= RECORD_LIFE and not home.workspace(clone.id).exists()
    if expired and await trio.to_thread.run_sync(context.store.forget, clone):
        for folder in home.folders_of(clone.id):
            await remove_folder(folder)
        home.secrets_file(clone.id).unlink(missing_ok=True)
        home.clone_lock(clone.id).unlink(missing_ok=True)
        await trust.release(Path(clone.repository.path), context.environ, clone.id)


async def _unsaved(context: NodeContext, clone: Clone) -> str | None:
    """Ask git what only the workspace holds, since the owner may have worked there."""
    with trio.move_on_after(_LOOK_SECONDS), contextlib.suppress(OwnerError):
        unsaved = await workspaces.unsaved(context.workspace(clone))
        return unsaved and context.masker(clone)(unsaved)
    return "Its workspace is kept, because git cannot read it."


async def _tidy_stores(context: NodeContext) -> None:
    await remove_unused_stores(context.home.store_users)
    # 0.2.0's copies from another file system. Each of its workspaces has its own links to them.
    for folder in list(context.home.root.glob("caches/*/objects")):
        await remove_folder(folder)


async def _tidy_scratch(context: NodeContext) -> None:
    """Remove what a killed process left there. An arrival goes with its clone."""
    for path in list(context.home.scratch.iterdir()):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.lstat().st_mtime <= _SCRATCH_SECONDS:
                continue
            id = path.name.partition("-")[2]
            if path in (context.home.arrival(id), context.home.start_note(id)):
                await sources.clean_up_start(context, id)
                continue
            if id and path.name == f"trial-{id}":  # its workspace would keep a store for ever
                for folder in context.home.folders_of(id):
                    await remove_folder(folder)
            await remove_folder(path)
