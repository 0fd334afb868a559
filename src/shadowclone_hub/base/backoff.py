"""Trying again after a failure, with a pause that doubles each time."""

import logging
from collections.abc import Awaitable, Callable

import trio

log = logging.getLogger(__name__)

_FIRST_RESTART_SECONDS = 1
_LONGEST_RESTART_SECONDS = 60


class Backoff:
    """A series of pauses, in seconds, that double from `first` until they reach `longest`."""

    def __init__(self, first: float, longest: float) -> None:
        self._first = first
        self._longest = longest
        self._pause = first

    def next_pause(self) -> float:
        """Return how long to wait now, and double the pause that comes after it."""
        pause = min(self._pause, self._longest)
        self._pause = 2 * pause
        return pause

    def reset(self) -> None:
        """Start again from the first pause."""
        self._pause = self._first


async def keep_running(what: str, job: Callable[[], Awaitable[object]]) -> None:
    """Run `job` until it returns, and start it again after a pause whenever it fails.

    So a fault in upkeep never ends a hub or a link. `what` names the job in the log.
    """
    backoff = Backoff(_FIRST_RESTART_SECONDS, _LONGEST_RESTART_SECONDS)
    while True:
        began = trio.current_time()
        try:
            await job()
            return
        except Exception:
            if trio.current_time() - began > _LONGEST_RESTART_SECONDS:
                backoff.reset()
            pause = backoff.next_pause()
            log.exception("%s failed, and starts again in %d s", what, pause)
        await trio.sleep(pause)
