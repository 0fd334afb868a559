"""Removes what is old, and never anything that holds unsaved work."""

import logging
from datetime import timedelta

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.clones.store.clones import Store
from shadowclone_hub.clones.store.records import Clone
from shadowclone_hub.clones.upkeep.scheduler import clone_lock
from shadowclone_hub.sandbox.commands import Sandbox
from shadowclone_hub.tools.results import UNFINISHED
from shadowclone_hub.workspaces.git import owners_git
from shadowclone_hub.workspaces.leftovers import describe, find_leftovers
from shadowclone_hub.workspaces.making import remove_folder
from shadowclone_hub.workspaces.snapshot import own_index, take_snapshot

log = logging.getLogger(__name__)

RECORD_LIFE = timedelta(days=30)
_LOOK_SECONDS = 300


async def tidy(home: Home, store: Store) -> None:
    keep = timedelta(days=store.settings().keep_days)
    for id in store.ended_before(min(keep, RECORD_LIFE)):
        if lock := FileLock.take(clone_lock(home, id), patience=0):
            with lock:
                try:
                    await _tidy_clone(home, store, store.clone(id), keep)
                except Exception as error:  # whatever one workspace holds, the hub goes on
                    log.warning("the clone %s was not tidied: %s", id, error)


async def _tidy_clone(home: Home, store: Store, clone: Clone, keep: timedelta) -> None:
    age, workspace = store.clock() - clone.updated_at, home.workspace(clone.id)
    if clone.state in UNFINISHED:
        return
    if workspace.exists() and age >= keep:
        unsaved = await _unsaved(Sandbox(home, clone)) if clone.workspace else None
        if unsaved != clone.unsaved:
            await trio.to_thread.run_sync(lambda: store.update(clone.id, unsaved=unsaved))
        if unsaved is None:
            # Noted first, so that a folder half removed is never taken for a workspace.
            await trio.to_thread.run_sync(lambda: store.update(clone.id, workspace=None))
            await remove_folder(workspace)
            log.info("removed the workspace of %s; its work is on %s", clone.id, clone.branch)
    expired = age >= RECORD_LIFE and not workspace.exists()
    if expired and await trio.to_thread.run_sync(store.forget, clone):
        await remove_folder(home.agent_folder(clone.id))
        await remove_folder(home.logs / clone.id)
        clone_lock(home, clone.id).unlink()


async def _unsaved(sandbox: Sandbox) -> str | None:
    """Looked at afresh, since the owner may have worked there, or moved their repository."""
    clone, owner = sandbox.clone, owners_git(sandbox.clone.repository.path)
    try:
        with trio.fail_after(_LOOK_SECONDS):
            if clone.saved is None or await owner.commit_of(clone.saved) is None:
                return describe([f"its work, which {owner.folder} lacks"])
            async with own_index(sandbox) as git:
                snapshot = await take_snapshot(sandbox, git)
                newer = await git("rev-list", "-1", "HEAD", f"^{clone.saved}", "--")
                differs = snapshot.tree != await git("rev-parse", f"{clone.saved}^{{tree}}")
            changes = ["commits or changes that are not on its branch"] if newer or differs else []
            return describe([*changes, *snapshot.left_out, *await find_leftovers(sandbox, owner)])
    except (OwnerError, trio.TooSlowError):
        return "Its workspace is kept, because git cannot read it."
