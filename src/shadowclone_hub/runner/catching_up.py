"""Bringing a workspace up to date before a turn: the owner's commits, and a `send`'s base."""

import attrs

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.bases import take_base
from shadowclone_hub.clones.jobs import Recheck
from shadowclone_hub.clones.registry import require_confinement
from shadowclone_hub.git.bases import ChosenBase
from shadowclone_hub.model.results import Base
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.after_merge import begin_again_if_merged
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.saving import Saver
from shadowclone_hub.workspaces.changing_base import base_after_merging
from shadowclone_hub.workspaces.replaying import branches_are_as_saved
from shadowclone_hub.workspaces.unfinished import unfinished_operation

_REWRITTEN = (
    "The owner has rewritten your branch, and your workspace now follows it. Whatever they took "
    "out must stay out."
)
_MOST_CONFLICTS = 200  # that the agent is told by name


async def catch_up(journal: Journal, saver: Saver) -> None:
    """Follow or merge what the owner did to the branch, then merge a new base, and save.

    The agent is told of each. Conflicts are left in the workspace for it to resolve.
    """
    tip = journal.clone.tip
    taken = await follow_owner(journal, saver)
    clone = journal.clone
    obstacle = None
    if taken and taken.conflicts:
        obstacle = "the owner's own commits conflict, and git merges one thing at a time"
    elif not clone.work.set_up:
        obstacle = f"a {clone.kind} changes nothing"
    should_save = taken is not None and not taken.conflicts
    if journal.clone.tip != tip and not obstacle:  # it may be the owner's version that is merged
        await begin_again_if_merged(journal, has_workspace=True)
    if not obstacle and (from_origin := await _merge_origins_commits(journal)):
        should_save = not from_origin.conflicts
        if from_origin.conflicts:
            obstacle = "the commits from origin conflict, and git merges one thing at a time"
    pending = journal.clone.request.pending_settings
    if pending.base and not pending.kind:  # a kind came only just now, and makes it prepare again
        if obstacle:
            _give_up_base(journal, pending.base, obstacle)
        else:
            should_save = await _merge_base(journal, pending.base)
    if should_save:
        await saver.save()


async def follow_owner(journal: Journal, saver: Saver) -> workspaces.Merge | None:
    """Follow or merge what the owner did to the branch, and leave all else for the next turn."""
    clone = journal.clone
    workspace = journal.context.workspace(clone)
    has_news = clone.work.set_up and (
        workspace.ledger.going_to or not await branches_are_as_saved(workspace)
    )
    if has_news and await workspaces.needs_replay(workspace):
        await saver.save(may_set_aside=True)
    _tell_of_rewrite(journal)
    return await _merge_owners_commits(journal) if has_news else None


def _tell_of_rewrite(journal: Journal) -> None:
    if journal.clone.work.ledger.rewritten:
        with journal.editing() as clone:
            clone.work.ledger = attrs.evolve(clone.work.ledger, rewritten=False)
            set_aside = [each.text for each in clone.work.warnings if each.code == Warn.SET_ASIDE]
            journal.store.tell_agent(journal.id, " ".join((_REWRITTEN, *set_aside)))


async def _merge_owners_commits(journal: Journal) -> workspaces.Merge | None:
    """Merge the owner's commits on the branch, or return None if the workspace has them all."""
    workspace = journal.context.workspace(journal.clone)
    merge = await workspaces.take_in(workspace)
    if merge:
        added = await workspace.owner().history([merge.commit], [workspace.last_commit])
        with journal.editing() as clone:
            ledger = clone.work.ledger.with_owners(added)
            clone.work.ledger = attrs.evolve(ledger, saved=merge.commit)
            _tell_of_merge(journal, f"the owner's own commits on {clone.branch}", merge.conflicts)
    return merge


async def _merge_origins_commits(journal: Journal) -> workspaces.Merge | None:
    """Begin the merge that `publish` has left to the agent, if there is one."""
    clone = journal.clone
    branch = clone.publication.origin_branch
    workspace = journal.context.workspace(clone)
    has_agent = clone.kind.traits.writes and not isinstance(clone.life.job, Recheck)
    if not (branch and branch.conflicting and has_agent) or unfinished_operation(workspace):
        return None
    with journal.editing() as clone:  # first, so that a merge that fails holds up no later turn
        clone.publication.origin_branch = attrs.evolve(branch, conflicting=None)
    lacking = await workspace.owner().history([branch.conflicting], [clone.tip])
    if not lacking or not lacking.keys().isdisjoint(clone.work.ledger.dropped):
        return None  # the owner has since merged them, or taken some of them out
    commits = Base(ref=f"origin/{branch.name}", commit=branch.conflicting)
    merge = await workspaces.merge(workspace, commits)
    with journal.editing():
        _tell_of_merge(journal, f"the commits that others pushed to {commits.ref}", merge.conflicts)
    return merge


async def _merge_base(journal: Journal, base: Base) -> bool:
    """Merge the base that a `send` named, and say whether that went without conflicts."""
    clone = journal.clone
    if clone.request.from_fork:
        require_confinement(clone.repository)
    workspace = journal.context.workspace(clone)
    try:
        new_base = await base_after_merging(workspace, base)
        merge = await workspaces.merge(workspace, base)
    except OwnerError as error:
        _clear_pending_base(journal, base)
        raise OwnerError(f"{error} {base.ref} is merged only if a `send` names it again.") from None
    with journal.editing() as clone:
        if new_base:
            take_base(clone.work, ChosenBase(new_base))
        _tell_of_merge(journal, base.ref, merge.conflicts)
        _clear_pending_base(journal, base)
    return not merge.conflicts


def _give_up_base(journal: Journal, base: Base, obstacle: str) -> None:
    """Warn of a base that cannot be merged, and drop it, since messages wait while one is due."""
    _clear_pending_base(journal, base)
    text = f"{base.ref} was not merged, since {obstacle}. Send `base` again."
    journal.warn(Warn.BASE_NOT_MERGED, text)


def _clear_pending_base(journal: Journal, base: Base) -> None:
    """Have this base no longer be due. Another one, which a later `send` has named, stays."""
    with journal.editing() as clone:
        pending = clone.request.pending_settings
        if pending.base == base:
            clone.request.pending_settings = attrs.evolve(pending, base=None)


def _tell_of_merge(journal: Journal, what: str, conflicts: tuple[str, ...]) -> None:
    text = f"I merged {what} into your work."
    if conflicts:
        text = (
            f"I began to merge {what} into your work, and these files conflict:\n"
            + "".join(f"- {path}\n" for path in conflicts[:_MOST_CONFLICTS])
            + "Resolve the conflicts, and commit the merge."
        )
    journal.store.tell_agent(journal.id, text)
