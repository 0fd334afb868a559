"""Where a clone's saved work stands: its size, how far it is behind, and whether it is merged."""

import contextlib

import attrs
import trio

from shadowclone_hub import forge, workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.model.results import Changes

_GITHUB_SECONDS = 5
_GIT_SECONDS = 10


async def standing_of(context: NodeContext, clone: Clone) -> dict[str, object]:
    """The fields of its record that are out of date."""
    standing = await workspaces.standing(context.workspace(clone))
    merged_pull = clone.merged_head is not None and (
        clone.published is None or clone.saved in (clone.published, clone.merged_head)
    )
    fields = {
        "base": standing.base,
        "changes": Changes(standing.files, standing.added, standing.removed),
        "behind": standing.behind,
        "merged": standing.merged or merged_pull,
    }
    known = attrs.asdict(clone, recurse=False)
    return {name: value for name, value in fields.items() if value != known[name]}


async def follow_branch(context: NodeContext, clone: Clone) -> dict[str, object]:
    """The fields that change if the owner has moved the branch of a clone with no unsaved work."""
    workspace = context.workspace(clone)
    ledger = await workspaces.follow_branch(workspace)
    if ledger == workspace.ledger:
        return {}
    fields = attrs.asdict(ledger, recurse=False)
    return fields | await standing_of(context, attrs.evolve(clone, **fields))


async def look_again(context: NodeContext, clone: Clone, *, ask_github: bool) -> None:
    """If git or GitHub does not answer, what was last known stands."""
    if clone.saved is None:
        return
    fields: dict[str, object] = {}
    if ask_github and clone.pull_request and clone.merged_head is None and context.github.is_over:
        with trio.move_on_after(_GITHUB_SECONDS), contextlib.suppress(OwnerError, OSError):
            with context.github.noting_limits():
                pull = await forge.pull_state(clone.pull_request, context.environ)
            if pull.merged:
                clone, fields = (
                    attrs.evolve(clone, merged_head=pull.head),
                    {"merged_head": pull.head},
                )

    def store() -> None:
        with context.store.db.transaction():
            now = context.store.clone(clone.id)
            if (now.saved, now.base, now.published) == (clone.saved, clone.base, clone.published):
                context.store.update(clone.id, **fields)

    with trio.move_on_after(_GIT_SECONDS), contextlib.suppress(OwnerError, OSError):
        fields |= await standing_of(context, clone)
        if fields:
            await trio.to_thread.run_sync(store)
