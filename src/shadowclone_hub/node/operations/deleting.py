"""`clone delete`: removing a clone's record, with all that this machine keeps of it.

Its branch is the owner's, and stays.
"""

import contextlib
from pathlib import Path
from typing import ClassVar

import attrs

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.schema import confirm_key
from shadowclone_hub.base.text import choices
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.scheduler import reconcile
from shadowclone_hub.git import trust
from shadowclone_hub.model.confirming import require_confirmation
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.node.clone_locks import require_lock
from shadowclone_hub.node.janitor import examine
from shadowclone_hub.node.operations import writes
from shadowclone_hub.workspaces.ignored_work import edits_among_dependencies


@attrs.frozen
class Delete:
    """A request to delete a clone. Only the owner's own terminal can make it."""

    operation: ClassVar[str] = "delete"
    id: str
    confirm: str | None = None


async def delete(context: NodeContext, call: Delete, by: str) -> Clone:
    """Delete an ended clone, and return it as it was. Unsaved work needs confirming."""
    _require_unused(context, call.id)
    lock = await require_lock(context.home, call.id)
    try:
        with lock:
            clone = await _delete(context, call, by)
    finally:
        reconcile(context)  # a `send` that came meanwhile could not start its runner
    context.home.clone_lock(call.id).unlink(missing_ok=True)
    return clone


async def _delete(context: NodeContext, call: Delete, by: str) -> Clone:
    home = context.home
    clone = _require_unused(context, call.id)
    if risk := await _risk(context, clone):
        facts = (clone.id, clone.life.updated_at.isoformat(), risk)
        require_confirmation(confirm_key(context.store.db), call, by, risk, *facts)
    if not context.store.forget(clone):
        raise Refusal(Code.INVALID, f"{clone.id} has just gone on, so it was not deleted.")
    await workspaces.remove(context.workspace(clone))
    for folder in home.folders_of(clone.id):
        await remove_folder(folder)
    home.secrets_file(clone.id).unlink(missing_ok=True)
    with contextlib.suppress(OwnerError, OSError):  # the repository may be gone
        await trust.release(Path(clone.repository.path), context.environ, clone.id)
    return clone


async def _risk(context: NodeContext, clone: Clone) -> str | None:
    """Name the work of which deleting would remove the last copy, if there is any."""
    examined = await examine(context, clone)
    workspace = context.workspace(clone)
    is_whole = clone.work.layout and not examined.unsaved
    has_ignored = examined.ignored or (is_whole and await edits_among_dependencies(workspace))
    places = [context.home.workspace(clone.id)] if has_ignored else []
    places += filter(Path.exists, [context.home.ignored_files(clone.id)])
    risks = []
    if examined.unsaved:
        risks.append(f"Deleting {clone.id} throws its workspace away, for good. {examined.unsaved}")
    if places:
        where = " and ".join(map(str, places))
        risks.append(f"Deleting {clone.id} removes ignored files that its agent wrote, in {where}.")
    return " ".join(risks) or None


def _require_unused(context: NodeContext, id: str) -> Clone:
    """Return the clone, or refuse one that is unfinished or whose work another still needs."""
    store = context.store
    clone = store.clone(id)
    writes.require_ended(clone)
    unfinished = [*store.awaiting_source(), *(store.clone(each) for each, _ in store.active())]
    heirs = [
        each.id
        for each in unfinished
        if (source := each.request.source) and source.id == id and not source.taken
    ]
    if heirs:
        message = f"{choices(heirs)} still waits for the work of {id}. Stop that first."
        raise Refusal(Code.INVALID, message)
    return clone
