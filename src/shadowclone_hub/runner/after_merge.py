"""A `send` to a merged clone begins on the base as it is now, on a new branch."""

import attrs

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones import states
from shadowclone_hub.clones.bases import bases_of, default_base, take_base
from shadowclone_hub.clones.records import PULL_REQUEST, Clone, Delivery, OriginBranch, Publication
from shadowclone_hub.clones.standing import look_again, note_standing
from shadowclone_hub.git.bases import ChosenBase
from shadowclone_hub.git.repository import ON_ORIGIN
from shadowclone_hub.model.results import Base, Changes
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.patience import letting_git_finish
from shadowclone_hub.workspaces.changing_base import new_branch
from shadowclone_hub.workspaces.comparing import twins_of
from shadowclone_hub.workspaces.merging import Merge, move_head, take_files_of
from shadowclone_hub.workspaces.replaying import branches_are_as_saved
from shadowclone_hub.workspaces.unfinished import unfinished_operation


async def begin_again_if_merged(journal: Journal, *, has_workspace: bool) -> None:
    """Move a clone to its base if the owner asks more of it, and its saved work is merged."""
    if not await _may_begin_again(journal, has_workspace=has_workspace):
        return
    choice = await _base_that_has_the_work(journal)
    if choice is None:
        return
    workspace = journal.context.workspace(journal.clone)
    if has_workspace and await workspace.git().commit_of("HEAD") != workspace.last_commit:
        _merge_instead(journal, choice.base)
        return
    with letting_git_finish():  # a stop between these steps would save the base as the clone's work
        merge = await take_files_of(workspace, choice.base) if has_workspace else None
        ledger = await new_branch(workspace, choice.base, _branch_names(journal.clone))
        _record(journal, choice, ledger, merge)
        if has_workspace:
            await move_head(workspace, choice.base.commit)


async def _may_begin_again(journal: Journal, *, has_workspace: bool) -> bool:
    clone = journal.clone
    pending = journal.store.messages(journal.id, Delivery.PENDING)
    is_asked = any(message.caller not in (None, PULL_REQUEST) for message in pending)
    if not (is_asked and clone.branch and clone.kind.traits.writes) or clone.work.is_empty:
        return False
    workspace = journal.context.workspace(clone)
    if has_workspace and unfinished_operation(workspace):
        return False
    if await branches_are_as_saved(workspace):
        return True
    if not await workspace.owner().commit_of(clone.tip):
        return False  # the owner's gc took it, and the next save brings it back
    return not await workspaces.owners_moves(workspace)  # those are followed first


async def _base_that_has_the_work(journal: Journal) -> ChosenBase | None:
    """Return the base as it is now, or None if the saved work is not merged."""
    context = journal.context
    choice = None
    if await _was_pushed(journal):  # it may have been merged there since the last fetch
        choice = await _present_base(journal)
        await look_again(context, journal.clone, ask_github=True)
    standing = await workspaces.standing(context.workspace(journal.clone))
    with journal.editing() as clone:
        note_standing(clone, standing)
    if not clone.work.merged:
        return None
    holder = standing.merged_into
    if holder is None:  # only GitHub knows, as after a squash that was edited
        choice = await _present_base(journal, on_origin=True)
        if choice.not_fetched:
            raise OwnerError(f"Its work is merged, but {choice.not_fetched} `send` tries again.")
        return choice
    choice = choice or await _present_base(journal)
    if await context.workspace(clone).owner().holds(choice.base.commit, holder.commit):
        return choice
    return ChosenBase(holder, not_fetched=choice.not_fetched)


async def _was_pushed(journal: Journal) -> bool:
    clone = journal.clone
    if clone.publication.published or clone.publication.pull_request:
        return True
    return bool(await journal.context.workspace(clone).owner().refs(f"{ON_ORIGIN}{clone.branch}"))


async def _present_base(journal: Journal, *, on_origin: bool = False) -> ChosenBase:
    """Fetch and choose as a `start` does. The default stands in for a base that is no branch."""
    context = journal.context
    clone = journal.clone
    repository = attrs.evolve(clone.repository, publish=clone.repository.publish or on_origin)
    ref = clone.work.base.ref
    if ref != "HEAD" and any(await context.workspace(clone).owner().resolve(twins_of(ref))):
        return await bases_of(context, repository).default(ref, prefers_origin=repository.publish)
    return await default_base(context, repository)


def _merge_instead(journal: Journal, base: Base) -> None:
    """Have the base merged in, which keeps the commits that only the workspace has."""
    with journal.editing() as clone:
        pending = clone.request.pending_settings
        clone.request.pending_settings = attrs.evolve(pending, base=pending.base or base)


def _branch_names(clone: Clone) -> list[str]:
    on_origin = clone.publication.origin_branch
    return [clone.branch or "", on_origin.name if on_origin else ""]


def _record(
    journal: Journal, choice: ChosenBase, ledger: workspaces.Ledger, merge: Merge | None
) -> None:
    """Store the new base and branch, forget the pull request, and tell the agent."""
    store = journal.store
    assert ledger.branch
    with journal.editing() as clone:
        take_base(clone.work, choice)
        clone.work.ledger = ledger
        clone.work.changes = Changes(0, 0, 0)
        clone.work.behind = 0
        clone.work.merged = False
        for name, blank in attrs.asdict(Publication(), recurse=False).items():
            setattr(clone.publication, name, blank)
        latest = store.turns.latest(journal.id)
        done = latest.number if latest else 0
        clone.publication.origin_branch = OriginBranch(
            name=ledger.branch, first_turn=done + 1, last_turn=done
        )
        text = (
            f"Your earlier work has been merged. Your workspace is now on {choice.base.ref} as "
            "that is today, so read a file again before you change it."
        )
        if merge and merge.conflicts:
            files = "".join(f"\n- {path}" for path in merge.conflicts)
            text += f" Uncommitted changes conflict with it. Resolve that in these files:{files}"
        store.tell_agent(journal.id, text)
        if clone.life.following:
            store.apply(journal.id, states.Followed(None))
    journal.note("node", f"Its work is merged, so it goes on from {choice.base.ref}")
