"""Saving a clone's workspace into its record, for a runner and for a call that settles it.

The caller holds the clone's lock, and may write records.
"""

from collections.abc import Callable

import attrs

from shadowclone_hub import workspaces
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.lacks import warn_of_lacks
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.standing import note_standing
from shadowclone_hub.workspaces.commit_message import Account


async def save_work(
    context: NodeContext,
    workspace: workspaces.Workspace,
    mask: Callable[[str], str],
    *,
    account: Account | None = None,
    may_set_aside: bool = False,
) -> workspaces.Saved:
    """Save a workspace, and store its ledger and what its branch lacks."""

    def store_ledger(ledger: workspaces.Ledger) -> None:
        with context.store.editing(workspace.id) as clone:
            clone.work.ledger = ledger

    saved = await workspaces.save(
        workspace, store_ledger, account=account, may_set_aside=may_set_aside
    )
    with context.store.editing(workspace.id) as clone:
        clone.work.unsaved = saved.unsaved and mask(saved.unsaved)
        warn_of_lacks(clone.work, mask)
    warnings = (attrs.evolve(warning, text=mask(warning.text)) for warning in saved.warnings)
    return attrs.evolve(saved, warnings=tuple(warnings))


async def note_owners_edits(context: NodeContext, before: Clone, tip: str) -> None:
    """Record as the owner's the commits that a save with no agent made of the workspace's edits."""
    if tip == before.tip:
        return
    ledger = before.work.ledger
    owner = context.workspace(before).owner()
    known = await owner.present([before.tip, ledger.placed, ledger.going_to])
    edits = await owner.history([tip], known)
    with context.store.editing(before.id) as clone:
        clone.work.ledger = clone.work.ledger.with_owners(edits)


async def count_changes(context: NodeContext, id: str) -> None:
    """Store how the saved work stands to its base."""
    standing = await workspaces.standing(context.workspace(context.store.clone(id)))
    with context.store.editing(id) as clone:
        note_standing(clone, standing)
