"""Pauses the schedules of a maker that has lost its access, on whichever node they are.

Nothing is stored: the hub compares what each node reports with who has access now. So a node that
was offline gets its order as it links, and a lost order is simply given again.
"""

import functools
from collections.abc import Callable

import attrs

from shadowclone_hub.fleet.roster import Roster


@attrs.frozen
class Pauses:
    roster: Roster
    is_revoked: Callable[[str], bool]  # of a caller's name

    def due_on(self, node: str) -> tuple[str, ...]:
        """Return the ids of a node's schedules that are yet to be paused."""
        return self._due_on(node, functools.cache(self.is_revoked))

    def due(self) -> dict[str, tuple[str, ...]]:
        """Return those ids for each online node that has any."""
        is_revoked = functools.cache(self.is_revoked)
        online = (name for name in self.roster.schedules if self.roster.nodes[name].online)
        return {name: ids for name in online if (ids := self._due_on(name, is_revoked))}

    def _due_on(self, node: str, is_revoked: Callable[[str], bool]) -> tuple[str, ...]:
        schedules = self.roster.schedules.get(node, ())
        return tuple(each.id for each in schedules if not each.paused and is_revoked(each.by))
