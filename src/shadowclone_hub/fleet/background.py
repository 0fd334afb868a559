"""What the tasks that run for ever share: sleeping until there is work, and outliving a fault."""

import contextlib
import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager

import trio

from shadowclone_hub.base.wakeups import QUICK_POLL_SECONDS
from shadowclone_hub.tools.node import Machine, Watch, Watchable

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 60


class Nudge:
    """Wakes one task. Any number of nudges since its last wait count as one."""

    def __init__(self) -> None:
        self._given = trio.Event()

    def give(self) -> None:
        self._given.set()

    async def wait(self) -> None:
        await self._given.wait()
        self._given = trio.Event()


class _Poll:
    async def wait(self) -> None:
        await trio.sleep(QUICK_POLL_SECONDS)


def watching(machine: Machine) -> AbstractContextManager[Watch]:
    """A machine that was written for the first release cannot say when it changes."""
    return machine.watching() if isinstance(machine, Watchable) else contextlib.nullcontext(_Poll())


async def keep_running(what: str, job: Callable[[], Awaitable[object]]) -> None:
    """Start `job` again whenever it fails, so that upkeep never ends a hub or a link."""
    pause = _FIRST_PAUSE_SECONDS
    while True:
        began = trio.current_time()
        try:
            await job()
            return
        except Exception:
            if trio.current_time() - began > _LONGEST_PAUSE_SECONDS:
                pause = _FIRST_PAUSE_SECONDS
            log.exception("%s failed, and starts again in %d s", what, pause)
        await trio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
