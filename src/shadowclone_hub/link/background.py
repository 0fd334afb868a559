"""What the tasks that run for ever share: sleeping until there is work, and outliving a fault."""

import logging
from collections.abc import Awaitable, Callable

import trio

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
