"""Archives and removes what is old, but never a record or anything that holds unsaved work."""

import contextlib
import logging
import os
import time
from datetime import timedelta

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import PROBE_SECONDS
from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones import sources, states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.previews import Previews
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.standing import look_again
from shadowclone_hub.git.store import remove_unused_stores
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.results import MOST_WARNINGS, CloneWarning
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.node.clone_locks import take_lock
from shadowclone_hub.node.removals import give_up_folders, remove_given_up
from shadowclone_hub.workspaces import kept_setups
from shadowclone_hub.workspaces.giving_up import give_up_dependencies
from shadowclone_hub.workspaces.ignored_work import move_aside

log = logging.getLogger(__name__)

CONVERSATION_LIFE = timedelta(days=30)
LISTED_AFTER_MERGE = timedelta(days=1)
IDLE_WITH_DEPENDENCIES = timedelta(days=1)
_LOOK_SECONDS = 600
_NAMES_LENGTH = 300
_SCRATCH_SECONDS = 24 * 3600


async def tidy(context: NodeContext) -> None:
    """Archive old clones, and remove old workspaces, dependencies, logs, conversations and copies.

    An archived clone that has none of those left is never looked at, so it costs nothing.
    """
    for id in sorted({*context.store.ended_in_list(), *context.home.ids_with_passing_folders()}):
        try:
            clone = context.store.find(id)
            if clone and clone.has_ended:
                await _tidy_clone(context, clone)
            if clone and _is_idle(context, context.store.clone(id)):
                await _free_dependencies(context, id)
        except Exception as error:  # whatever is wrong with one clone, the others are tidied
            log.warning("the clone %s was not tidied: %s", id, error)
        await trio.lowlevel.checkpoint()
    await remove_given_up(context.home)
    await _tidy_scratch(context)
    await _tidy_stores(context)
    for copy in context.home.every_kept_setup():
        with contextlib.suppress(FileNotFoundError):  # a runner has removed it meanwhile
            await trio.to_thread.run_sync(kept_setups.discard_if_old, copy, context.store.clock())


async def free_workspace(
    context: NodeContext, id: str, patience: float = PROBE_SECONDS, *, later: bool = False
) -> bool:
    """Remove an ended clone's workspace, if its branch has all of it. True if none is left.

    With `later`, its files are only given up, for `Removals` to remove.
    """
    lock = await take_lock(context.home, id, patience)
    if lock is None:
        return False
    with lock:
        clone = context.store.clone(id)
        if not clone.has_ended or Previews(context.store.db).is_live(id):
            return False
        examined = await examine(context, clone)
        unsaved = examined.unsaved
        warnings = []
        if not unsaved and clone.kind != Kind.REVIEW:
            try:
                warnings = await _move_ignored_files(context, clone, examined.ignored)
            except OSError as error:
                cause = context.masker(clone)(one_line(str(error)))
                unsaved = (
                    "Its workspace is kept, because not all of its ignored files could move to "
                    f"{context.home.ignored_files(id)}. {cause}"
                )
        await trio.to_thread.run_sync(_record, context, id, unsaved, warnings)
        if unsaved:
            return False
        if later:
            give_up_folders(context.home, id)
        await workspaces.remove(context.workspace(clone))
        await remove_folder(context.home.sandbox_folder(id))
        log.info("removed the workspace of %s; its work is on %s", id, clone.branch or "no branch")
        return True


async def examine(context: NodeContext, clone: Clone) -> workspaces.Examined:
    """Ask git what only the workspace holds, and mask that. The caller holds the clone's lock."""
    if not context.home.workspace(clone.id).exists():
        return workspaces.Examined()
    mask = context.masker(clone)
    with trio.move_on_after(_LOOK_SECONDS), contextlib.suppress(OwnerError):
        if await workspaces.branch_is_gone(context.workspace(clone)):  # as after a squash merge
            await look_again(context, clone, ask_github=True)
        work = context.store.clone(clone.id).work
        is_merged = work.merged or work.is_empty
        found = await workspaces.examine(context.workspace(clone), is_merged=is_merged)
        return workspaces.Examined(found.unsaved and mask(found.unsaved), found.ignored)
    return workspaces.Examined("Its workspace is kept, because git cannot read it.")


async def _move_ignored_files(
    context: NodeContext, clone: Clone, ignored: tuple[str, ...]
) -> list[CloneWarning]:
    """Take the agent's ignored files out of the workspace, and say what became of them."""
    place = context.home.ignored_files(clone.id)
    aside = await move_aside(context.workspace(clone), ignored, place)
    fates = (
        (Warn.IGNORED_FILES, f"Ignored files that the agent wrote are now in {place}", aside.moved),
        (Warn.NOT_KEPT, "Large builds or installs went with its workspace", aside.too_large),
    )
    mask = context.masker(clone)
    return [
        CloneWarning(code, f"{fate}: {one_line(mask(choices(paths)), _NAMES_LENGTH)}.")
        for code, fate, paths in fates
        if paths
    ]


def _record(
    context: NodeContext, id: str, unsaved: str | None, warnings: list[CloneWarning]
) -> None:
    """Store why the workspace stays, or else that it is going, and what became of its files."""
    with context.store.editing(id) as clone:
        if unsaved:
            clone.work.unsaved = unsaved
            return
        clone.work.forget_workspace()
        clone.work.warnings = (*warnings, *clone.work.warnings)[: MOST_WARNINGS - 1]


async def _tidy_clone(context: NodeContext, clone: Clone) -> None:
    home = context.home
    id = clone.id
    if not clone.life.archived:
        await look_again(context, clone, ask_github=not clone.work.merged)
        if _is_due_for_archive(context, id):
            await trio.to_thread.run_sync(_archive_if_due, context, id)
        clone = context.store.clone(id)
    keep = timedelta(days=0 if clone.life.archived else context.store.settings().keep_days)
    parts = (home.workspace(id), home.objects(id), home.store(id), home.sandbox_folder(id))
    if _age(context, clone) >= keep and (clone.work.layout or any(map(os.path.lexists, parts))):
        await free_workspace(context, id)
    if _age(context, clone) >= CONVERSATION_LIFE:
        await _remove_conversation(context, id)


def _is_idle(context: NodeContext, clone: Clone) -> bool:
    """Tell whether a sandboxed workspace has lain for a day, with nothing that only it holds."""
    work = clone.work
    is_at_rest = states.phase_of(clone) in (states.Phase.ENDED, states.Phase.PARKED)
    can_be_set_up = clone.confined and clone.repository.setup and work.layout
    is_saved = not (work.unsaved or work.checkpoint)
    is_old = _age(context, clone) >= IDLE_WITH_DEPENDENCIES
    if not (is_at_rest and can_be_set_up and is_saved and is_old):
        return False
    return not Previews(context.store.db).is_live(clone.id)


async def _free_dependencies(context: NodeContext, id: str) -> None:
    lock = await take_lock(context.home, id, PROBE_SECONDS)
    if lock is None:
        return
    with lock:
        clone = context.store.clone(id)
        if not _is_idle(context, clone):
            return
        if await give_up_dependencies(context.workspace(clone), clone.life.updated_at):
            log.info("removed the installed dependencies of %s, which is idle", id)


def _age(context: NodeContext, clone: Clone) -> timedelta:
    return context.store.clock() - clone.life.updated_at


def _is_due_for_archive(context: NodeContext, id: str) -> bool:
    """Tell whether the clone has lain for 30 days, or for one since it was merged."""
    clone = context.store.clone(id)
    if not clone.has_ended:
        return False
    if clone.work.merged and not clone.life.resume_at:
        since = max(clone.life.updated_at, clone.work.merged_at or clone.life.updated_at)
        if context.store.clock() - since >= LISTED_AFTER_MERGE:
            return True
    return _age(context, clone) >= CONVERSATION_LIFE


def _archive_if_due(context: NodeContext, id: str) -> None:
    with context.store.db.transaction():  # a `send` may have come meanwhile
        if _is_due_for_archive(context, id):
            context.store.apply(id, states.Archived())


async def _remove_conversation(context: NodeContext, id: str) -> None:
    """Remove an old clone's log and conversation. Its next turn begins with a recap."""
    home = context.home
    lock = await take_lock(home, id, PROBE_SECONDS)
    if lock is None:
        return
    with lock:
        clone = context.store.clone(id)
        if clone.has_ended and _age(context, clone) >= CONVERSATION_LIFE:
            await trio.to_thread.run_sync(_forget_session, context, id)
            for folder in (home.arrival(id), home.agent_folder(id), home.logs / id):
                await remove_folder(folder)


def _forget_session(context: NodeContext, id: str) -> None:
    with context.store.editing(id) as clone:
        clone.conversation.session = None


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
