"""A workspace's checkpoint, as the clone's record knows it."""

from shadowclone_hub import workspaces
from shadowclone_hub.base.text import choices
from shadowclone_hub.runner.journal import Journal


async def take_checkpoint(journal: Journal) -> None:
    """Record the state that `restore_checkpoint` returns to, even in a later runner."""
    checkpoint = await workspaces.take_checkpoint(journal.context.workspace(journal.clone))
    with journal.editing() as clone:
        clone.work.checkpoint = checkpoint


async def restore_checkpoint(journal: Journal, whose: str | None = None) -> None:
    """Undo what was written since `take_checkpoint`, if that is still to do, and log it."""
    clone = journal.clone
    if clone.work.checkpoint is None:
        return
    workspace = journal.context.workspace(clone)
    undone = await workspaces.restore_checkpoint(workspace, clone.work.checkpoint)
    if undone:
        whose = whose or ("check" if clone.kind.traits.writes else clone.kind)
        journal.note("node", f"Undid the {whose}'s changes to {choices(undone)}")
    with journal.editing() as clone:
        clone.work.checkpoint = None
