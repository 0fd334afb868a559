"""Completes the writes that a `serve` or `link` of the last release took after the upgrade.

It stored them, but knew neither parking nor resuming, so the clone did not move.
"""

from shadowclone_hub.clones.operations.repeats import Repeats
from shadowclone_hub.clones.store import states
from shadowclone_hub.clones.store.clones import Store
from shadowclone_hub.clones.store.records import Hold


def complete_old_writes(store: Store) -> None:
    repeats = Repeats(store.db, store.clock)
    with store.db.transaction():
        for clone in map(store.clone, store.may_go_on()):
            is_parked = clone.hold == Hold.PARKED
            if not (is_parked or clone.resume_at):
                continue
            if repeats.has_stop_since(clone.id, clone.updated_at):
                store.apply(clone.id, states.Stopped())
            elif is_parked and not store.unanswered(clone.id):
                store.apply(clone.id, states.Answered())
