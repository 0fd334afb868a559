"""The limit on requests from one address."""

import math
from collections import OrderedDict

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.web.asgi import Reply

REQUESTS_PER_MINUTE = 120
_WINDOW_SECONDS = 60
# Bounds memory under a flood from many addresses; the quietest source is forgotten first.
_MOST_SOURCES = 10_000


class Throttle:
    """Admits each source so many times in any minute."""

    def __init__(self, clock: Clock, per_minute: int = REQUESTS_PER_MINUTE) -> None:
        self._clock = clock
        self._per_minute = per_minute
        self._times: OrderedDict[str, list[float]] = OrderedDict()

    def admit(self, source: str) -> bool:
        """Count a request, and tell whether it is within the limit."""
        now = self._clock().timestamp()
        times = [time for time in self._times.pop(source, ()) if 0 <= now - time < _WINDOW_SECONDS]
        admitted = len(times) < self._per_minute
        self._times[source] = [*times, now] if admitted else times
        if len(self._times) > _MOST_SOURCES:
            self._times.popitem(last=False)
        return admitted

    def refusal(self, source: str) -> Reply | None:
        """Count a request, and give the 429 if it is one too many."""
        if self.admit(source):
            return None
        wait = self._times[source][0] + _WINDOW_SECONDS - self._clock().timestamp()
        return Reply.error(
            429,
            "too_many_requests",
            f"The limit is {self._per_minute} requests a minute from one address.",
            {"Retry-After": str(max(1, math.ceil(wait)))},
        )
