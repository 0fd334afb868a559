"""Figures by time, whose sum from any moment on costs the same however many there are."""

import bisect
from collections.abc import Iterator

from shadowclone_hub.model.totals import Figures, added

# A span of each size holds 64 of the size before. They are about a minute, an hour and three days.
_SHIFTS = (16, 22, 28)
_LAST_OF_64 = 63
_NOTHING = Figures()


class Tally:
    """Keeps the entries in order, and the sum of each span of time that has any."""

    def __init__(self) -> None:
        self._entries: list[tuple[int, Figures]] = []
        self._sums: tuple[dict[int, Figures], ...] = tuple({} for _ in _SHIFTS)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add(self, entry: tuple[int, Figures]) -> None:
        """Count figures at a time in milliseconds."""
        bisect.insort(self._entries, entry)
        self._change_sums(*entry)

    def remove(self, entry: tuple[int, Figures]) -> None:
        """Take back an entry that was added."""
        del self._entries[bisect.bisect_left(self._entries, entry)]
        at, figures = entry
        self._change_sums(at, Figures(*(-number for number in figures)))

    def parts_since(self, since: int) -> Iterator[Figures]:
        """Yield figures whose sum is that of the entries from `since` on."""
        if not self._entries or since <= self._entries[0][0]:
            yield from self._sums[-1].values()
            return
        next_span = ((since >> _SHIFTS[0]) + 1) << _SHIFTS[0]
        first, end = (bisect.bisect_left(self._entries, (at,)) for at in (since, next_span))
        yield from (figures for _, figures in self._entries[first:end])
        for shift, sums in zip(_SHIFTS[:-1], self._sums, strict=False):
            span = since >> shift
            yield from filter(None, map(sums.get, range(span + 1, (span | _LAST_OF_64) + 1)))
        yield from (each for span, each in self._sums[-1].items() if span > since >> _SHIFTS[-1])

    def _change_sums(self, at: int, by: Figures) -> None:
        for shift, sums in zip(_SHIFTS, self._sums, strict=True):
            total = added((sums.pop(at >> shift, _NOTHING), by))
            if total != _NOTHING:
                sums[at >> shift] = total
