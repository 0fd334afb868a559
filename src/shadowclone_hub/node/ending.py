"""Ending well: a node whose clones will not outlive it, as in a container, first saves them.

    told to end ──▶ is_ending is set ──▶ runners save and leave ──▶ ... ──▶ carry_on clears it

While that setting holds, no process on this home starts a clone. So one that is put back in the
queue waits there until the node is back, which is neither a failure nor a resume.
"""

import logging

import trio

from shadowclone_hub.base.disk import release_reserve_if_full
from shadowclone_hub.base.settings import NodeSettings, Settings
from shadowclone_hub.base.text import choices, counted
from shadowclone_hub.clones import states
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.results import State
from shadowclone_hub.node.upkeep import Upkeep

log = logging.getLogger(__name__)


async def save_for_the_end(upkeep: Upkeep, seconds: float) -> list[str]:
    """Take no more work, and have every runner save its clone and leave. Returns those clones."""
    store = upkeep.context.store
    release_reserve_if_full(upkeep.context.home)
    ids = await trio.to_thread.run_sync(_suspend_all, store)
    log.info("ending; saving %s", counted(len(ids), "clone"))
    await upkeep.wait_while(lambda: bool(_running(store)), seconds)
    if left := _running(store):
        log.warning("%s not saved in time, but will be when this node is back", choices(left))
    return ids


def carry_on(store: Store) -> None:
    """Let clones start again, if this node was told to end."""
    if store.settings().is_ending:
        Settings(store.db, NodeSettings).change(is_ending=False)


def _suspend_all(store: Store) -> list[str]:
    with store.db.transaction():
        Settings(store.db, NodeSettings).change(is_ending=True)
        ids = _running(store)
        for id in ids:
            store.apply(id, states.Suspended())
        return ids


def _running(store: Store) -> list[str]:
    return [id for id, state in store.active() if state != State.QUEUED]
