"""What ends a stretch of work from outside: the owner's stop, and the clock."""

import trio

from shadowclone_hub.base.home import Home
from shadowclone_hub.clones.store.clones import POLL_SECONDS, Store
from shadowclone_hub.clones.store.states import Ending
from shadowclone_hub.clones.upkeep.scheduler import reconcile
from shadowclone_hub.tools.results import State


async def watch(home: Home, store: Store, id: str) -> Ending:
    """Time spent waiting is not counted, nor is a machine's sleep, in which trio's clock stops."""
    worked, was_waiting = 0.0, False
    while worked < (minutes := store.settings().max_minutes) * 60:
        state, ending = store.orders(id)
        if ending:
            return Ending(ending)
        store.notice_messages(id)
        waiting, began = state == State.WAITING, trio.current_time()
        if waiting and not was_waiting:
            reconcile(home, store)  # its slot is free
        await trio.sleep(POLL_SECONDS)
        worked += 0 if waiting else trio.current_time() - began
        was_waiting = waiting
    return Ending(State.FAILED, f"It ran out of its {minutes:g} minutes (max-minutes).")
