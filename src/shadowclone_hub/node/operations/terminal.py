"""What only the owner's own terminal can ask of this machine: `clone open` and `clone prune`."""

import contextlib

import attrs
import trio

from shadowclone_hub import workspaces
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.clones import states
from shadowclone_hub.clones.context import Site
from shadowclone_hub.clones.log import Log
from shadowclone_hub.clones.processes import adopt_orphans
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.scheduler import reconcile
from shadowclone_hub.clones.standing import look_again
from shadowclone_hub.model.results import UNFINISHED, State
from shadowclone_hub.node.janitor import free_workspace
from shadowclone_hub.node.operations import writes
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.run import Run

# For a runner that has ended its clone, and is about to leave.
_LOCK_SECONDS = 5


@attrs.frozen
class Pruned:
    id: str
    title: str
    why: str
    branch: str | None
    branch_deleted: bool
    workspace_kept: str | None  # why


async def open_at_desk(site: Site, id: str) -> Clone:
    """Run the agent's own terminal interface on a clone, and return the clone as that left it."""
    site, store = attrs.evolve(site, mark=id), site.store
    _check_can_open(site, store.clone(id))
    lock = await trio.to_thread.run_sync(FileLock.take, site.lock_of(id), _LOCK_SECONDS)
    if lock is None:
        raise OwnerError(f"Another program is working on {id}. Try again in a moment.")
    with lock:
        with store.db.transaction():
            _check_can_open(site, before := store.clone(id))
            store.apply(id, states.OpenedAtDesk())
        adopt_orphans()
        run = Run(Journal(site, id, Log(site.home.logs / id)))
        await run.at_desk(was_done=before.state == State.DONE)
    reconcile(site)
    return store.clone(id)


async def prune(site: Site) -> list[Pruned]:
    """Archive the ended clones that are merged or empty, and will not go on by themselves."""
    pruned = []
    for id in site.store.ended():
        await look_again(site, site.store.clone(id), ask_github=True)
        with site.store.db.transaction():
            clone = site.store.clone(id)
            if not (why := _why_finished(clone)):
                continue
            writes.archive(site, id)
        deleted, freed = False, await free_workspace(site, id, _LOCK_SECONDS)
        if freed and clone.branch:
            with contextlib.suppress(OwnerError):  # the branch stays, and the listing says so
                deleted = await workspaces.delete_branch(site.workspace(clone), clone.merged_head)
        if deleted:
            site.store.update(id, branch=None)
        if deleted or not clone.archived:
            kept = None if freed else site.store.clone(id).unsaved
            pruned.append(Pruned(id, clone.title, why, clone.branch, deleted, kept))
    reconcile(site)
    return pruned


def _why_finished(clone: Clone) -> str | None:
    if clone.state in UNFINISHED or clone.resume_at:
        return None
    if clone.merged:
        return "merged"
    is_empty = clone.saved is None or (clone.changes is not None and clone.changes.files == 0)
    return "empty" if is_empty and not clone.unsaved else None


def _check_can_open(site: Site, clone: Clone) -> None:
    if not states.allows(clone, states.OpenedAtDesk):
        raise OwnerError(
            f"{clone.id} is {clone.state}, and only an ended or parked clone can be opened. "
            f"Let it end, or run `shadowclone-hub clone stop {clone.id}`."
        )
    next_agent = clone.switch.agent if clone.switch else None
    if clone.conversation is None or next_agent not in (None, clone.agent.name):
        raise OwnerError(
            f"{clone.id} has no conversation with its agent yet. Begin one with "
            f"`shadowclone-hub clone send {clone.id} TEXT`."
        )
    agent = site.registry.agent(clone.agent.name)
    if kind_of(agent).terminal is None:
        raise OwnerError(
            f"Only clones of Claude Code and Codex can be opened, and this one's agent is "
            f"{agent.name}. Hand it over with `shadowclone-hub clone send {clone.id} --agent NAME`."
        )
