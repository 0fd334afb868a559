"""Every clone in the order of `list`, so that a page costs little however large the fleet is."""

import bisect
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from shadowclone_hub.tools.calls import ARCHIVED
from shadowclone_hub.tools.paging import Position, position, searched_text
from shadowclone_hub.tools.results import State, Summary

_STATES = frozenset(State)
# For the states of a later release, of which a node could name any number.
_OTHER = "other"
LISTED = (*State, _OTHER)


class Index:
    """One shelf for each state, and one for the archived clones."""

    def __init__(self) -> None:
        self._shelves: defaultdict[str, _Shelf] = defaultdict(_Shelf)

    def add(self, clone: Summary) -> None:
        self._shelves[_shelf_of(clone)].add(position(clone), searched_text(clone))

    def remove(self, clone: Summary) -> None:
        self._shelves[_shelf_of(clone)].remove(position(clone))

    def find(
        self, shelves: Iterable[str], words: Sequence[str], after: Position
    ) -> Iterator[Position]:
        """The clones whose searched text holds each word. Read it before anything changes."""
        needles = [_encoded(word) for word in words]
        used = filter(None, map(self._shelves.get, shelves))
        return heapq.merge(*(shelf.find(needles, after) for shelf in used))


class _Shelf:
    """A search scans one string that has a line for each clone, so its loop runs in C.

    It first scans the shelf's distinct words, which are far shorter and rule out most shelves.
    """

    def __init__(self) -> None:
        self._positions: list[Position] = []
        self._lines: list[bytes] = []
        self._word_counts: Counter[bytes] = Counter()
        # The lines and the words, each joined by the first search after a change.
        self._text = self._vocabulary = b""

    def add(self, place: Position, text: str) -> None:
        row = bisect.bisect(self._positions, place)
        self._positions.insert(row, place)
        self._lines.insert(row, _encoded(text) + b"\n")
        self._word_counts.update(self._lines[row].split())
        self._text = self._vocabulary = b""

    def remove(self, place: Position) -> None:
        row = bisect.bisect_left(self._positions, place)
        for word in self._lines[row].split():
            self._word_counts[word] -= 1
            if not self._word_counts[word]:
                del self._word_counts[word]
        del self._positions[row], self._lines[row]
        self._text = self._vocabulary = b""

    def find(self, needles: Sequence[bytes], after: Position) -> Iterator[Position]:
        first = bisect.bisect(self._positions, after)
        rows = self._rows_with(needles, first) if needles else range(first, len(self._positions))
        return map(self._positions.__getitem__, rows)

    def _rows_with(self, needles: Sequence[bytes], row: int) -> Iterator[int]:
        self._vocabulary = self._vocabulary or b" ".join(self._word_counts)
        if not all(needle in self._vocabulary for needle in needles):
            return
        text = self._text = self._text or b"".join(self._lines)
        start = sum(map(len, self._lines[:row]))
        while row < len(self._lines):
            lacking = next((each for each in needles if each not in self._lines[row]), None)
            if lacking is None:
                yield row
                start, row = start + len(self._lines[row]), row + 1
            elif (found := text.find(lacking, start)) >= 0:
                row += text.count(b"\n", start, found)
                start = text.rfind(b"\n", start, found) + 1
            else:
                return


def _shelf_of(clone: Summary) -> str:
    return ARCHIVED if clone.archived else clone.state if clone.state in _STATES else _OTHER


def _encoded(text: str) -> bytes:
    return text.replace("\n", " ").encode(errors="surrogatepass")
