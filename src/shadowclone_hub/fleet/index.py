"""Every clone in the order of `list`, so that a page costs little however large the fleet is."""

import bisect
import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from shadowclone_hub.fleet.tally import Tally
from shadowclone_hub.model.calls import ARCHIVED
from shadowclone_hub.model.paging import Position, position
from shadowclone_hub.model.results import State, Summary
from shadowclone_hub.model.totals import Figures, added, entries_of

_STATES = frozenset(State)
# For the states that the hub does not know, of which a node could name any number.
_OTHER = "other"
LISTED = (*State, _OTHER)


class CloneIndex:
    """One sorted shelf for each state, and one for the archived clones."""

    def __init__(self) -> None:
        self._shelves: defaultdict[str, list[Position]] = defaultdict(list)
        # By shelf and casefolded repository. None stands for all repositories.
        self._tallies: defaultdict[tuple[str, str | None], Tally] = defaultdict(Tally)

    def add(self, clone: Summary) -> None:
        """Put a clone in its place."""
        bisect.insort(self._shelves[_shelf_of(clone)], position(clone))
        for entry, key in itertools.product(entries_of(clone), _tallies_of(clone)):
            self._tallies[key].add(entry)

    def remove(self, clone: Summary) -> None:
        """Take out a clone, given as it was when it was added."""
        shelf = self._shelves[_shelf_of(clone)]
        del shelf[bisect.bisect_left(shelf, position(clone))]
        for entry, key in itertools.product(entries_of(clone), _tallies_of(clone)):
            self._tallies[key].remove(entry)
            if not self._tallies[key]:
                del self._tallies[key]

    def figures(self, shelves: Iterable[str], repository: str | None, since: int) -> Figures:
        """Add up what the clones on these shelves bring from `since` on."""
        tallies = filter(None, (self._tallies.get((shelf, repository)) for shelf in shelves))
        return added(part for tally in tallies for part in tally.parts_since(since))

    def find(self, shelves: Iterable[str], after: Position) -> Iterator[Position]:
        """Yield the places on these shelves that come after `after`, in order.

        Read the result before anything changes.
        """
        return heapq.merge(*(self._rest_of(name, after) for name in shelves))

    def _rest_of(self, name: str, after: Position) -> Iterator[Position]:
        shelf = self._shelves[name]
        return itertools.islice(shelf, bisect.bisect(shelf, after), None)


def _tallies_of(clone: Summary) -> list[tuple[str, str | None]]:
    return [(_shelf_of(clone), None), (_shelf_of(clone), clone.repository.casefold())]


def _shelf_of(clone: Summary) -> str:
    if clone.archived:
        return ARCHIVED
    return clone.state if clone.state in _STATES else _OTHER
