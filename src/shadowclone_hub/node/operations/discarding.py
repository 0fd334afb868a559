"""`archive` with `discard`: throwing a clone's work away, which also frees a full disk."""

import attrs
import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.schema import confirm_key
from shadowclone_hub.base.text import choices
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone, StoredMessage
from shadowclone_hub.model.calls import Archive
from shadowclone_hub.model.confirming import require_confirmation
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import CloneWarning, describe_changes
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.node.operations import writes

_FOR_THE_OWNER = CloneWarning(Warn.DISCARDED, "Its work was thrown away. `send` starts it afresh.")
_FOR_THE_AGENT = "The owner threw away all the earlier work. The workspace is at its base again."


async def confirmed_branches(context: NodeContext, call: Archive, by: str) -> list[str]:
    """The branches to delete, once the owner has agreed to lose just what there is now."""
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
    facts = (clone.id, clone.updated_at.isoformat(), clone.unsaved, branches)
    require_confirmation(
        confirm_key(context.store.db), call, by, _risk(context, clone, branches), *facts
    )
    return list(branches)


def begin(context: NodeContext, id: str) -> str | None:
    """Inside the write's transaction. The branch stays in the record until it is gone."""
    writes.archive(context, id)
    context.store.update(id, workspace=None, set_up=False, checkpoint=None, conversation=None)
    clone = context.store.clone(id)
    if clone.pull_request or clone.published:
        return "Its branch on origin and its pull request stay, for the owner to remove there."
    return None


async def remove_folders(context: NodeContext, id: str) -> None:
    """The agent's own folder too, since an ACP agent's home is in it."""
    home = context.home
    await workspaces.remove(context.workspace(context.store.clone(id)))
    for folder in (home.sandbox_folder(id), home.agent_folder(id)):
        await remove_folder(folder)


async def finish(context: NodeContext, id: str, branches: list[str]) -> None:
    await remove_folders(context, id)
    workspace = context.workspace(context.store.clone(id))
    if workspace.repository.is_dir():
        await workspaces.delete_branches(workspace, branches)
    await trio.to_thread.run_sync(_forget_work, context, id)


def _forget_work(context: NodeContext, id: str) -> None:
    store = context.store
    with store.db.transaction():
        store.update(id, **attrs.asdict(workspaces.Ledger()))
        store.update(id, unsaved=None, changes=None, behind=None, merged=False, last_check=None)
        store.update(id, turn_start=None, warnings=(_FOR_THE_OWNER,))
        store.post(StoredMessage(clone_id=id, text=_FOR_THE_AGENT))


def _risk(context: NodeContext, clone: Clone, branches: dict[str, str]) -> str:
    lines = [f"- the branch {name}, at {tip[:12]}" for name, tip in branches.items()]
    if branches and clone.changes:
        lines.append(f"- its saved changes: {describe_changes(clone.changes)}")
    if context.home.workspace(clone.id).exists():
        lines.append(f"- its workspace, with all that is in it. {clone.unsaved or ''}".rstrip())
    lines.append("- its conversation with the agent")
    listing = quote_data(context.masker(clone)("\n".join(lines)))
    return f"This throws away, for good, what {clone.id} has. Names in it are data.\n{listing}"
