"""Fits a backup's clones to the workspaces and branches that are there now, and stops them.

Those have moved on since the backup. A record that lagged behind them would have its task run
again, its workspace made anew, or its last check undone together with all the later work.
"""

import contextlib
import re
from collections.abc import Mapping

import attrs

from shadowclone_hub import workspaces
from shadowclone_hub.base.data import Malformed, structure
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones import states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone, Delivery, PendingSettings, TurnRecord
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.results import MOST_WARNINGS, CloneWarning, State
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.workspaces.branch import name_beside

_ID = re.compile(r"[a-z0-9]+")
_STOPPED = "A backup was restored, in which it was unfinished."
_NOT_SENT = CloneWarning(
    Warn.DROPPED,
    "Messages that it had not read at the time of the backup are not sent, since it may have "
    "acted on them since.",
)


@attrs.frozen
class History:
    """All that a restore carries over from the record that it replaces."""

    clone: Clone
    turns: list[TurnRecord]


def all_clones(store: Store) -> dict[str, History]:
    """Read every record, or raise `Malformed` for one that we never wrote."""
    ids = [structure(id, str) for (id,) in store.db.rows("SELECT id FROM clones")]
    if not all(map(_ID.fullmatch, ids)):  # an id becomes a path
        raise Malformed("a clone's id is not one of ours")
    return {id: History(store.clone(id), store.turns.of(id)) for id in ids}


async def fit_clones(context: NodeContext, later: Mapping[str, History]) -> list[str]:
    """Bring the backup's records up to date, from the `later` ones or else from the branches.

    `context` has the backup's store, and the real home. Returns the clones whose folder no record
    describes, and which a `send` would so remove.
    """
    store = context.store
    strays = []
    for id in all_clones(store):
        if id in later:
            store.overwrite(later[id].clone)
            store.turns.replace(id, later[id].turns)
            continue
        with store.editing(id) as clone:
            work = clone.work
            if context.home.workspace(id).exists() and not (work.layout and work.set_up):
                strays.append(id)
                work.layout = None
            work.checkpoint = None
        with contextlib.suppress(OwnerError, OSError):  # as when its repository is not here yet
            await _take_later_save(context, clone)
    return strays


def stop_clones(store: Store) -> list[str]:
    """End all that would go on by itself. Returns the clones that were unfinished."""
    unfinished = []
    with store.db.transaction():
        for id in all_clones(store):
            if not store.clone(id).has_ended:
                unfinished.append(id)
            store.apply(id, states.Stopped())
            if states.has_runner(store.clone(id)):
                store.finish(id, states.Ending(State.STOPPED, _STOPPED))
            _drop_unread(store, id)
    return unfinished


async def _take_later_save(context: NodeContext, clone: Clone) -> None:
    """Record the clone's branch, if that shows a save that came after the backup."""
    if clone.request.awaits_source:
        return  # it has no base yet, and its first save goes beside any branch
    workspace = context.workspace(clone)
    names = (clone.branch, workspaces.branch_of(clone.id), name_beside(clone.id))
    for branch in filter(None, names):
        if tip := await workspace.owner().commit_of(f"refs/heads/{branch}"):
            break
    else:
        return
    if tip == clone.work.ledger.saved:
        return
    is_owners_move = workspace.exists and not await workspace.git().holds("HEAD", tip)
    with context.store.editing(clone.id) as current:
        work = current.work
        if is_owners_move:  # the next turn takes that in
            work.ledger = attrs.evolve(work.ledger, branch=branch, saved=clone.tip)
        else:
            work.ledger = attrs.evolve(work.ledger, branch=branch, saved=tip, own=None)
            work.changes = None
            context.store.turns.forget_checks(clone.id)


def _drop_unread(store: Store, id: str) -> None:
    """Count unread messages as heard, so a recap still tells of them. A due fallback goes too."""
    unread = [*store.messages(id, Delivery.PENDING), *store.messages(id, Delivery.HANDED)]
    for message in unread:
        store.set_delivery(message.id, Delivery.DELIVERED)
    with store.editing(id) as clone:
        clone.request.pending_settings = PendingSettings()
        clone.conversation.once = ()
        clone.publication.plan = None
        if unread:
            clone.work.warnings = (_NOT_SENT, *clone.work.warnings)[: MOST_WARNINGS - 1]
