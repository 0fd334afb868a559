"""Where a clone's saved work stands: its size, how far it is behind, and whether it is merged."""

import contextlib
import copy

import attrs
import trio

from shadowclone_hub import forge, workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.clones.bases import bases_of, take_base
from shadowclone_hub.clones.by_hand import is_named_for_owner
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.git.bases import ChosenBase
from shadowclone_hub.git.repository import ON_ORIGIN
from shadowclone_hub.model.results import Changes
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.workspaces.comparing import Conflicts

_GITHUB_SECONDS = 5
_GIT_SECONDS = 10


def note_standing(clone: Clone, standing: workspaces.Standing) -> None:
    """Put what git found into a clone that is being edited."""
    clone.work.base = standing.base
    clone.work.changes = Changes(standing.files, standing.added, standing.removed)
    if standing.files:
        clone.work.set_lasting(Warn.NO_CHANGE, None)
    clone.work.behind = standing.behind
    clone.work.mergeable = _is_mergeable(clone, standing)
    clone.work.merged = standing.merged or _pull_request_is_merged(clone)
    conflicts = None if clone.work.merged else standing.conflicts
    clone.work.set_lasting(Warn.CONFLICTS, _describe(conflicts) if conflicts else None)
    if clone.work.merged:
        take_base(clone.work, ChosenBase(standing.base))


def _is_mergeable(clone: Clone, standing: workspaces.Standing) -> bool:
    place = ON_ORIGIN if clone.repository.publish else "refs/"
    has_branch = any(ref.startswith(place) for ref in standing.base_branches)
    return has_branch and bool(standing.paths) and not any(map(is_named_for_owner, standing.paths))


def _describe(conflicts: Conflicts) -> str:
    files = one_line(choices(conflicts.files), 300)
    return (
        f"Its work conflicts with {conflicts.ref} in {files}. A `send` with `base` "
        f"{conflicts.ref} has the agent resolve that."
    )


async def follow_branch(context: NodeContext, id: str) -> None:
    """Take the branch as the owner has left it, for a clone with no work in a workspace.

    The caller holds the clone's lock, and may write records.
    """
    workspace = context.workspace(context.store.clone(id))
    ledger = await workspaces.follow_branch(workspace)
    if ledger == workspace.ledger:
        return
    standing = await workspaces.standing(attrs.evolve(workspace, ledger=ledger))
    with context.store.editing(id) as clone:
        clone.work.ledger = ledger
        note_standing(clone, standing)


async def look_again(context: NodeContext, clone: Clone, *, ask_github: bool) -> None:
    """Bring a clone's standing up to date. If git or GitHub is silent, the last known stands."""
    if clone.work.ledger.saved is None:
        return
    merged_head = await _merged_head(context, clone) if ask_github else None
    if merged_head:  # the other clones of that base may conflict with it now
        with contextlib.suppress(OwnerError, OSError):
            bases = bases_of(context, clone.repository)
            await bases.default(clone.work.base.ref, prefers_origin=True)

    def note(current: Clone) -> None:
        current.publication.merged_head = merged_head or current.publication.merged_head
        note_standing(current, standing)

    def store() -> None:
        with context.store.editing(clone.id) as current:
            if _subject(current) == _subject(clone):
                note(current)

    with trio.move_on_after(_GIT_SECONDS), contextlib.suppress(OwnerError, OSError):
        standing = await workspaces.standing(context.workspace(clone))
        updated = copy.deepcopy(clone)
        note(updated)
        if updated != clone:  # most looks find no news, and should not wait for the write lock
            await trio.to_thread.run_sync(store)


async def _merged_head(context: NodeContext, clone: Clone) -> str | None:
    """Ask GitHub how far the work was merged, if the clone's pull request has been since."""
    url = clone.publication.pull_request
    known = clone.publication.merged_head
    # Earlier releases stored a head that others had added to, which may hold the last push.
    is_doubtful = known != clone.tip and clone.tip == clone.publication.published
    if url is None or (known and not is_doubtful) or not context.github.is_over:
        return None
    with trio.move_on_after(_GITHUB_SECONDS), contextlib.suppress(OwnerError, OSError):
        with context.github.noting_limits():
            merged = await forge.merged_commit(url, context.environ, clone.tip)
        return None if merged == known else merged
    return None


def _pull_request_is_merged(clone: Clone) -> bool:
    """Work that was saved or pushed after the merge does not count."""
    publication = clone.publication
    if publication.merged_head is None:
        return False
    return publication.published is None or clone.work.ledger.saved == publication.merged_head


def _subject(clone: Clone) -> tuple[object, ...]:
    """What a standing is about. If one of these changes meanwhile, it is out of date."""
    return clone.work.ledger.saved, clone.work.base, clone.publication.published
