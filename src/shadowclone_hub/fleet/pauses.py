"""Pauses the schedules of a maker that has lost its access, on whichever node they are.

The hub compares what each node last reported with who has access now, and notes the pauses that it
owes in that node's record. Each stays there until the node reports it, so a lost order is given
again, and an offline node gets its order even if the maker is back by then.
"""

import functools
from collections.abc import Callable

import attrs

from shadowclone_hub.fleet.roster import Roster


@attrs.frozen
class Pauses:
    """Finds the pauses that the hub owes."""

    roster: Roster
    is_revoked: Callable[[str], bool]  # of a caller's name

    def due_on(self, node: str) -> tuple[str, ...]:
        """Return the ids of a node's schedules that are yet to be paused."""
        return self._note(node, functools.cache(self.is_revoked))

    def due(self) -> dict[str, tuple[str, ...]]:
        """Return those ids for each node that has any."""
        is_revoked = functools.cache(self.is_revoked)
        names = list(self.roster.schedules)
        return {name: ids for name in names if (ids := self._note(name, is_revoked))}

    def _note(self, node: str, is_revoked: Callable[[str], bool]) -> tuple[str, ...]:
        if node not in self.roster.schedules:
            return ()
        owed = self.roster.nodes[node].owed_pauses
        ids = tuple(
            each.id
            for each in self.roster.schedules[node]
            if not each.paused and (each.id in owed or is_revoked(each.by))
        )
        self.roster.set_owed_pauses(node, ids)
        return ids
