"""What ends a run from outside: the owner's stop, and the clock."""

import contextlib

import attrs
import trio

from shadowclone_hub.base.wakeups import Listener
from shadowclone_hub.clones import states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.scheduler import reconcile
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.results import State
from shadowclone_hub.system.awake import kept_awake


@attrs.define
class OrderWatch:
    """Time spent waiting is not counted, nor is a machine's sleep, in which trio's clock stops."""

    context: NodeContext
    id: str
    _worked: float = attrs.field(default=0.0, init=False)

    async def run(self) -> Ending:
        """Return once the clone is stopped, has used up its time, or should be parked."""
        with self.context.store.notifier(self.id).listening() as listener:
            while True:
                async with contextlib.AsyncExitStack() as working:
                    if self.context.store.settings().keep_awake:
                        await working.enter_async_context(kept_awake(self.context.environ))
                    if ending := await self._while_working(listener):
                        return ending
                # Its slot is free. That another clone cannot start is no failure of this one.
                with contextlib.suppress(OSError):
                    reconcile(self.context)
                if ending := await self._while_waiting(listener):
                    return ending

    async def _while_working(self, listener: Listener) -> Ending | None:
        while (state := self._look()) == State.WORKING:
            minutes = self.context.store.settings().max_minutes
            began = trio.current_time()
            if self._worked >= minutes * 60:
                return Ending(State.FAILED, f"It ran out of its {minutes:g} minutes (max-minutes).")
            await listener.wait(minutes * 60 - self._worked)
            self._worked += trio.current_time() - began
        return state if isinstance(state, Ending) else None

    async def _while_waiting(self, listener: Listener) -> Ending | None:
        began = trio.current_time()
        while (state := self._look()) == State.WAITING:
            left = began + self.context.store.settings().park_minutes * 60 - trio.current_time()
            if left <= 0:
                return Ending(State.WAITING)
            await listener.wait(left)
        return state if isinstance(state, Ending) else None

    def _look(self) -> State | Ending:
        orders = self.context.store.orders(self.id)
        if orders.ending:
            return Ending(orders.ending)
        if orders.wake:
            self.context.store.apply(self.id, states.Noticed())
        return orders.state


async def until_stopped(store: Store, id: str) -> Ending:
    """Wait for the owner's stop alone, with no limit of time."""
    with store.notifier(id).listening() as listener:
        while not (ending := store.orders(id).ending):
            await listener.wait()
    return Ending(ending)
