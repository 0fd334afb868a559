"""How many more clones each node has room for, counting the starts that it has not yet reported."""

import contextlib
from collections.abc import Iterator

import attrs

from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.model.results import State


@attrs.define
class _InFlight:
    """The clones that are on their way to one node."""

    clones: int
    room_after: int  # once they have all arrived, if none has ended meanwhile


class Room:
    """Each node's free slots, which go below zero as clones queue."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._in_flight: dict[str, _InFlight] = {}

    def of(self, node: str) -> int:
        """Return a node's room, once the starts in flight have arrived."""
        reported = self._reported(node)
        flight = self._in_flight.get(node)
        if flight is None:
            return reported
        # A node reports a clone before it answers its start, so some may be counted already.
        return min(reported, max(flight.room_after, reported - flight.clones))

    @contextlib.contextmanager
    def taken(self, node: str, clones: int) -> Iterator[None]:
        """Count so many clones against a node, while the block sends their `start`."""
        room = self.of(node)
        flight = self._in_flight.setdefault(node, _InFlight(0, room))
        flight.clones += clones
        flight.room_after = room - clones
        try:
            yield
        finally:
            flight.clones -= clones
            if not flight.clones:
                del self._in_flight[node]

    def _reported(self, name: str) -> int:
        """Return the room that a node last reported. Its free slots stop at 0, and this goes on."""
        node = self._roster.nodes.get(name)
        if node and node.status and node.status.free_slots:
            return node.status.free_slots
        return -self._roster.count(name, State.QUEUED)
