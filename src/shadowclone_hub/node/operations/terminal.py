"""What only the owner's own terminal can ask of this machine: `clone open` and `clone prune`."""

import contextlib

import attrs

from shadowclone_hub import workspaces
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones import states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.log import Log
from shadowclone_hub.clones.processes import adopt_orphans
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.scheduler import reconcile
from shadowclone_hub.clones.standing import look_again
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.node.clone_locks import RUNNER_LEAVES_SECONDS, require_lock
from shadowclone_hub.node.janitor import free_workspace
from shadowclone_hub.node.operations import writes
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.run import run

_QUESTION_MARKS = frozenset("?\N{FULLWIDTH QUESTION MARK}\N{ARABIC QUESTION MARK}")


@attrs.frozen
class Pruned:
    """What `prune` did with one clone."""

    id: str
    title: str
    why: str
    branch: str | None
    branch_deleted: bool
    workspace_kept: str | None  # why


async def open_interactively(context: NodeContext, id: str) -> Clone:
    """Run the agent's own terminal interface on a clone, and return the clone as that left it."""
    context = attrs.evolve(context, tag=id)
    store = context.store
    _check_can_open(context, store.clone(id))
    with await require_lock(context.home, id, RUNNER_LEAVES_SECONDS):
        with store.db.transaction():
            _check_can_open(context, store.clone(id))
            store.apply(id, states.OpenedInteractively())
        adopt_orphans()
        await run(Journal(context, id, Log(context.home.logs / id)))
    reconcile(context)
    return store.clone(id)


async def prune(context: NodeContext) -> list[Pruned]:
    """Archive the ended clones that are merged or empty, and will not go on by themselves."""
    pruned = []
    for id in context.store.ended():
        await look_again(context, context.store.clone(id), ask_github=True)
        with context.store.db.transaction():
            clone = context.store.clone(id)
            if not (why := _why_finished(context, clone)):
                continue
            writes.archive(context, id)
        is_freed = await free_workspace(context, id, RUNNER_LEAVES_SECONDS)
        is_deleted = is_freed and await _delete_branch(context, clone)
        if is_deleted or not clone.life.archived:
            kept = None if is_freed else context.store.clone(id).work.unsaved
            pruned.append(Pruned(id, clone.request.title, why, clone.branch, is_deleted, kept))
    reconcile(context)
    return pruned


async def _delete_branch(context: NodeContext, clone: Clone) -> bool:
    """Delete a finished clone's branch if git agrees that nothing is lost, and say if it did."""
    if clone.branch is None:
        return False
    workspace = context.workspace(clone)
    with contextlib.suppress(OwnerError):  # the branch stays, and the listing says so
        if await workspaces.delete_branch(workspace, clone.publication.merged_head):
            with context.store.editing(clone.id) as current:
                current.work.ledger = attrs.evolve(current.work.ledger, branch=None)
            return True
    return False


def _why_finished(context: NodeContext, clone: Clone) -> str | None:
    work = clone.work
    if not clone.has_ended or clone.life.resume_at:
        return None
    if work.merged:
        return "merged"
    if _may_await_an_answer(context, clone):
        return None
    return "empty" if (work.ledger.saved is None or work.is_empty) and not work.unsaved else None


def _may_await_an_answer(context: NodeContext, clone: Clone) -> bool:
    if clone.life.archived or not clone.work.has_lasting(Warn.NO_CHANGE):
        return False
    return not _QUESTION_MARKS.isdisjoint(context.store.turns.last_report(clone.id) or "")


def _check_can_open(context: NodeContext, clone: Clone) -> None:
    if not states.allows(clone, states.OpenedInteractively):
        raise OwnerError(
            f"{clone.id} is {clone.state}, and only an ended or parked clone can be opened. "
            f"Let it end, or run `shadowclone-hub clone stop {clone.id}`."
        )
    next_agent = clone.request.pending_settings.agent
    if clone.conversation.session is None or next_agent not in (None, clone.agent.name):
        raise OwnerError(
            f"{clone.id} has no conversation with its agent yet. Begin one with "
            f"`shadowclone-hub clone send {clone.id} TEXT`."
        )
    agent = context.registry.agent(clone.agent.name)
    if kind_of(agent).terminal is None:
        raise OwnerError(
            f"Only clones of Claude Code and Codex can be opened, and this one's agent is "
            f"{agent.name}. Hand it over with `shadowclone-hub clone send {clone.id} --agent NAME`."
        )
