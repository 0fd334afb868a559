"""`archive`: taking a clone out of the list. With `discard`, its work is thrown away too."""

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.disk import is_low_on_disk
from shadowclone_hub.base.errors import DiskFull
from shadowclone_hub.base.schema import confirm_key
from shadowclone_hub.base.text import choices
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.model.calls import Archive
from shadowclone_hub.model.confirming import require_confirmation
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import CloneWarning, Written, describe_changes
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.node.clone_locks import RUNNER_LEAVES_SECONDS, require_lock
from shadowclone_hub.node.janitor import free_workspace
from shadowclone_hub.node.operations import writes
from shadowclone_hub.node.removals import Removals, give_up_folders
from shadowclone_hub.node.upkeep import logged
from shadowclone_hub.node.writer import Writer

_FOR_THE_OWNER = CloneWarning(Warn.DISCARDED, "Its work was thrown away. `send` starts it afresh.")
_FOR_THE_AGENT = "The owner threw away all the earlier work. The workspace is at its base again."


async def archive(writer: Writer, removals: Removals, call: Archive, by: str) -> Written:
    """Archive an ended clone, and remove its workspace unless that holds unsaved work."""
    if writer.is_repeat(call):
        return await writer.repeat(call, by)
    if call.discard:
        written = await _discard(writer, call, by)
    else:
        written = await writer.write(call, by, lambda: writes.archive(writer.context, call.id))
        with logged(f"the workspace of {call.id} was not removed"):
            await free_workspace(writer.context, call.id, RUNNER_LEAVES_SECONDS, later=True)
    await removals.soon()
    await writer.upkeep.reconcile()  # a `send` that came meanwhile could not start its runner
    return writer.refreshed(written)


async def _discard(writer: Writer, call: Archive, by: str) -> Written:
    """Remove a clone's workspace, conversation and branches. It works on a full disk too."""
    context = writer.context
    writes.require_ended(context.store.clone(call.id))
    with await require_lock(context.home, call.id), trio.CancelScope(shield=True):
        if writer.is_repeat(call):  # it ran while this one waited for the lock
            return await writer.repeat(call, by)
        branches = await _confirmed_branches(context, call, by)
        try:
            written = await writer.write(call, by, lambda: _begin(context, call.id))
        except DiskFull:
            await _remove_folders(context, call.id)
            written = await writer.write(call, by, lambda: _begin(context, call.id))
        if not is_low_on_disk(context.home):  # or the steps below need the room
            give_up_folders(context.home, call.id)
        await _remove_folders(context, call.id)
        workspace = context.workspace(context.store.clone(call.id))
        if workspace.repository.is_dir():
            await workspaces.delete_branches(workspace, branches)
        await trio.to_thread.run_sync(_forget_work, context, call.id)
    return written


async def _confirmed_branches(context: NodeContext, call: Archive, by: str) -> list[str]:
    """Return the branches to delete, once the owner has agreed to lose just what there is now."""
    clone = context.store.clone(call.id)
    writes.require_ended(clone)
    workspace = context.workspace(clone)
    branches = await workspaces.branches_of(workspace) if workspace.repository.is_dir() else {}
    if branches and (in_use := branches.keys() & await workspaces.checked_out(workspace)):
        raise Refusal(
            Code.INVALID,
            f"Nothing was thrown away, because the owner has {choices(in_use)} checked out. They "
            "switch to another branch first.",
        )
    facts = (clone.id, clone.life.updated_at.isoformat(), clone.work.unsaved, branches)
    risk = _risk(context, clone, branches)
    require_confirmation(confirm_key(context.store.db), call, by, risk, *facts)
    return list(branches)


def _begin(context: NodeContext, id: str) -> str | None:
    """Record that the folders are going. The branch stays in the record until it is gone."""
    writes.archive(context, id, discarded=True)
    with context.store.editing(id) as clone:
        clone.work.forget_workspace()
        clone.conversation.session = None
    if clone.publication.pull_request or clone.publication.published:
        return "Its branch on origin and its pull request stay, for the owner to remove there."
    return None


async def _remove_folders(context: NodeContext, id: str) -> None:
    """Remove the workspace, its ignored files, the sandbox's storage and the agent's folder."""
    await workspaces.remove(context.workspace(context.store.clone(id)))
    await remove_folder(context.home.ignored_files(id))
    await remove_folder(context.home.sandbox_folder(id))
    await remove_folder(context.home.agent_folder(id))


def _forget_work(context: NodeContext, id: str) -> None:
    with context.store.editing(id) as clone:
        work = clone.work
        work.ledger = workspaces.Ledger()
        work.changes = None
        work.behind = None
        work.merged = False
        work.lasting = ()
        work.warnings = (_FOR_THE_OWNER,)
        context.store.turns.forget_commits(id)
        context.store.tell_agent(id, _FOR_THE_AGENT)


def _risk(context: NodeContext, clone: Clone, branches: dict[str, str]) -> str:
    """List for the owner what a discard throws away."""
    work = clone.work
    lines = [f"the branch {name}, at {tip[:12]}" for name, tip in branches.items()]
    if branches and work.changes:
        lines.append(f"its saved changes ({describe_changes(work.changes)})")
    if any(turn.undone and turn.end_commit for turn in context.store.turns.of(clone.id)):
        lines.append("the commits of its undone turns")
    if context.home.workspace(clone.id).exists():
        lines.append("its workspace, with all that is in it")
    if (ignored := context.home.ignored_files(clone.id)).exists():
        lines.append(f"its ignored files in {ignored}")
    text = "; ".join((*lines, f"its conversation with the agent. {work.unsaved or ''}")).rstrip()
    listing = quote_data(context.masker(clone)(text))
    return f"This throws away, for good, what {clone.id} has:\n{listing}"
