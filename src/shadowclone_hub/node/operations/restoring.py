"""Fits a backup's clones to the workspaces and branches that are there now, and stops them.

Those have moved on since the backup. A record that lagged behind them would have its task run
again, its workspace made anew, or its last check undone together with all the later work.
"""

import contextlib
import re
from collections.abc import Mapping

import attrs

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones import states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone, Delivery
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.results import MOST_WARNINGS, UNFINISHED, CloneWarning, State
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.workspaces.branch import name_beside

_ID = re.compile(r"[a-z0-9]+")
# What steers a clone stays the backup's.
_KEPT = (
    *("id", "revision", "updated_at", "state", "reason", "hold", "ending", "wake", "began"),
    *("rescues", "resume_at", "resumes", "following", "archived"),
)
_STOPPED = "A backup was restored, in which it was unfinished."
_NOT_SENT = CloneWarning(
    Warn.DROPPED,
    "Messages that it had not read at the time of the backup are not sent, since it may have "
    "acted on them since.",
)


def all_clones(store: Store) -> dict[str, Clone]:
    """Raises one of `MALFORMED` for a record that we never wrote. An id becomes a path."""
    ids = [id for (id,) in store.db.rows("SELECT id FROM clones")]
    if not all(map(_ID.fullmatch, ids)):
        raise ValueError("a clone's id is not one of ours")
    return {id: store.clone(id) for id in ids}


async def fit_clones(context: NodeContext, later: Mapping[str, Clone]) -> list[str]:
    """`site` has the backup's store, and the real home. `later` has the records that it replaces.

    Returns the clones whose folder no record describes, and which a `send` would so remove.
    """
    strays = []
    for id, clone in all_clones(context.store).items():
        if id in later:
            context.store.update(id, **_facts_of(later[id]))
            continue
        has_workspace = clone.workspace is not None and clone.set_up
        if context.home.workspace(id).exists() and not has_workspace:
            strays.append(id)
            context.store.update(id, workspace=None)
        context.store.update(id, checkpoint=None)
        with contextlib.suppress(OwnerError, OSError):  # as when its repository is not here yet
            context.store.update(id, **await _later_save(context, context.store.clone(id)))
    return strays


def stop_clones(store: Store) -> list[str]:
    """End all that would go on by itself. Returns the clones that were unfinished."""
    unfinished = []
    with store.db.transaction():
        for id, clone in all_clones(store).items():
            if clone.state in UNFINISHED:
                unfinished.append(id)
            store.apply(id, states.Stopped())
            if states.allows(store.clone(id), states.RunEnded):
                store.finish(id, states.Ending(State.STOPPED, _STOPPED))
            _drop_unread(store, id)
    return unfinished


def _facts_of(clone: Clone) -> dict[str, object]:
    return attrs.asdict(clone, recurse=False, filter=lambda field, _: field.name not in _KEPT)


async def _later_save(context: NodeContext, clone: Clone) -> dict[str, object]:
    """The fields that its branch shows to be out of date."""
    if clone.source and not clone.source.taken:
        return {}  # it has no base yet, and its first save goes beside any branch
    workspace = context.workspace(clone)
    names = (clone.branch, workspaces.branch_of(clone.id), name_beside(clone.id))
    for branch in filter(None, names):
        tip = await workspace.owner().commit_of(f"refs/heads/{branch}")
        if tip is None:
            continue
        if tip == clone.saved:
            return {}
        if workspace.exists and not await workspace.git().holds("HEAD", tip):
            # The owner has moved it, and the next turn takes that in.
            return {"branch": branch, "saved": clone.tip}
        return {"branch": branch, "saved": tip, "own": None, "changes": None, "last_check": None}
    return {}


def _drop_unread(store: Store, id: str) -> None:
    """They count as heard, so a recap still tells of them. A fallback that was due goes too."""
    unread = [*store.messages(id, Delivery.PENDING), *store.messages(id, Delivery.HANDED)]
    for message in unread:
        store.mark(message.id, Delivery.DELIVERED)
    store.update(id, pending_settings=None, once=())
    if unread:
        store.update(id, warnings=(_NOT_SENT, *store.clone(id).warnings)[: MOST_WARNINGS - 1])
