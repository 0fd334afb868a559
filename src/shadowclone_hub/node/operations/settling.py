"""Makes an ended clone's branch, workspace and record agree, before anything reads its work.

The owner may have edited the workspace, added to the branch, rewritten it or moved the hub's home.
"""

import contextlib

import attrs
import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import PROBE_SECONDS, FileLock
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones import scheduler
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.saving import count_changes, note_owners_edits, save_work
from shadowclone_hub.clones.standing import follow_branch
from shadowclone_hub.git.command import owners_git
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import CloneWarning
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.node.clone_locks import LOCK_SECONDS, in_use, take_lock
from shadowclone_hub.workspaces.squashing import have_same_files

_SAVE_SECONDS = 600


@attrs.frozen
class Replacement:
    """A commit of ours that is to be the work, provided that the work is still `old`."""

    old: str
    new: str


async def settle(
    context: NodeContext,
    id: str,
    patience: float = LOCK_SECONDS,
    replacement: Replacement | None = None,
) -> Clone:
    """Save an ended clone's work as it is now, and return the clone. A runner saves its own."""
    if context.store.clone(id).has_ended:
        # In a thread of its own it may write records, and no deadline kills a git in mid-write.
        await trio.to_thread.run_sync(_settle_under_lock, context, id, patience, replacement)
    clone = context.store.clone(id)
    if clone.has_ended and (moves := await workspaces.owners_moves(context.workspace(clone))):
        raise Refusal(Code.INVALID, f"Nothing was done. {_not_followed(moves[0].branch, id)}")
    return clone


def _not_followed(branch: str, id: str) -> str:
    """Say that a branch has changes of the owner's which the saved work would undo."""
    return (
        f"The owner has changed {one_line(branch)} since the work was saved. A `send` to {id} has "
        "it take that in."
    )


async def settle_if_moved(context: NodeContext, clone: Clone) -> None:
    """Settle a clone whose branch has moved, or is to. A failure is ignored, as suits a read."""
    if clone.has_ended:
        with contextlib.suppress(OwnerError, OSError):
            workspace = context.workspace(clone)
            if workspace.ledger.going_to or await workspaces.owners_moves(workspace):
                await settle(context, clone.id, PROBE_SECONDS)


async def follow_home(context: NodeContext, id: str) -> None:
    """Point the clone's git at the hub's home, if that has moved. A failure is ignored."""
    workspace = context.workspace(context.store.clone(id))
    if workspaces.has_moved(workspace) and (
        lock := await take_lock(context.home, id, PROBE_SECONDS)
    ):
        with lock, contextlib.suppress(OwnerError, OSError):
            await workspaces.follow_home(workspace)


def _settle_under_lock(
    context: NodeContext, id: str, patience: float, replacement: Replacement | None
) -> None:
    lock = FileLock.take(context.home.clone_lock(id), patience)
    if lock is None:
        if context.store.clone(id).has_ended:
            raise in_use(id)
        return
    try:
        with lock:
            trio.run(_settle, context, id, replacement)
    except workspaces.NotReplayed as error:
        said = quote_data(context.masker(context.store.clone(id))(str(error)))
        raise Refusal(Code.INVALID, f"Its workspace and its branch disagree.\n{said}") from None
    finally:
        scheduler.reconcile(context)  # a `send` that came meanwhile could not start its runner


async def _settle(context: NodeContext, id: str, replacement: Replacement | None) -> None:
    clone = context.store.clone(id)
    if not clone.has_ended:
        return
    with trio.move_on_after(_SAVE_SECONDS):
        clone = await _at_present_path(context, clone)
        if replacement and replacement.old == clone.tip:
            clone = await _replace_tip(context, clone, replacement.new)
        if clone.work.set_up and context.workspace(clone).exists:
            await _save(context, clone)
        else:
            await follow_branch(context, id)
        await _name_what_is_not_followed(context, id)
        return
    raise Refusal(Code.LIMIT, f"Saving its workspace took over {_SAVE_SECONDS} s. Try again.")


async def _name_what_is_not_followed(context: NodeContext, id: str) -> None:
    """Warn of a branch that only a `send` can follow, so that no view lacks it in silence."""
    if moves := await workspaces.owners_moves(context.workspace(context.store.clone(id))):
        with context.store.editing(id) as current:
            _warn_of_branch(current, _not_followed(moves[0].branch, id))


async def _replace_tip(context: NodeContext, clone: Clone, commit: str) -> Clone:
    """Move the branch, which the workspace then follows. The same files keep their check."""
    workspace = context.workspace(clone)
    turns = context.store.turns
    check = turns.check_of_tip(clone)
    has_same_files = await have_same_files(workspace, clone.tip, commit)
    ledger = await workspaces.replace_tip(workspace, commit)
    with context.store.editing(clone.id) as current:
        current.work.ledger = ledger
        if check and has_same_files:
            turns.note_check(current, attrs.evolve(check, commit=commit))
        if ledger.branch != clone.branch:
            text = f"The work is now on {ledger.branch}, so that {clone.branch} stays as it is."
            _warn_of_branch(current, text)
    return current


def _warn_of_branch(clone: Clone, text: str) -> None:
    warning = CloneWarning(Warn.BRANCH_MOVED, text)
    clone.work.warnings = tuple(dict.fromkeys((warning, *clone.work.warnings)))


async def _at_present_path(context: NodeContext, clone: Clone) -> Clone:
    """Follow a repository that the owner has moved. Its other options change only with a turn."""
    with contextlib.suppress(OwnerError):  # it may no longer be registered
        path = context.registry.successor(clone.repository).path
        owner = owners_git(path, context.environ)
        if path != clone.repository.path and await owner.commit_of(clone.tip):
            with context.store.editing(clone.id) as moved:
                moved.request.repository = attrs.evolve(moved.repository, path=path)
    return context.store.clone(clone.id)


async def _save(context: NodeContext, clone: Clone) -> None:
    workspace = context.workspace(clone)
    if clone.branch and await workspaces.branch_is_gone(workspace):
        return  # only a `send` makes a branch again that the owner has removed
    saved = await save_work(context, workspace, context.masker(clone))
    await note_owners_edits(context, clone, saved.commit)
    with context.store.editing(clone.id) as current:
        current.work.warnings = tuple(dict.fromkeys((*saved.warnings, *current.work.warnings)))
    await count_changes(context, clone.id)
