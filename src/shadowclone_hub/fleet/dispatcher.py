"""Sends a write to its node, and a repeat to where the first one went."""

from typing import Protocol

import attrs

from shadowclone_hub.fleet.placement import holder_of, place, place_in_pool, with_whereabouts
from shadowclone_hub.fleet.room import Room
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.fleet.routes import Routes, node_of
from shadowclone_hub.fleet.sources import SourceLocation, find_source
from shadowclone_hub.fleet.tickets import Tickets
from shadowclone_hub.model.bundles import Origin
from shadowclone_hub.model.calls import Get, Schedule, Sessions, Start, Write
from shadowclone_hub.model.refusal import Code, Refusal, invalid
from shadowclone_hub.model.results import Result
from shadowclone_hub.model.schedules import is_schedule_id


class Ask(Protocol):
    """A way to put a call to one node, for one caller and within that call's time."""

    async def __call__(
        self, node: str, call: Get | Sessions | Write, origin: Origin | None = None, /
    ) -> Result:
        """Return that node's answer, or raise its refusal."""


@attrs.frozen
class Dispatcher:
    """Chooses the node for each write, and records that choice."""

    _roster: Roster
    _routes: Routes
    _tickets: Tickets
    _room: Room

    async def start(self, call: Start, ask: Ask, own_name: str) -> Result:
        """Choose the node for a `start`, record the choice, and send it there."""
        named = self._roster.nodes_named(call.node) if call.node else None
        source = await self._source(call, ask)
        route = self._routes.earlier(call) or self._route_to(self._choose(call, source, own_name))
        # Before anything is awaited, so that the next start's choice counts this one.
        with self._room.taken(node_of(route), len(call.agents) or 1):
            async with self._routes.sending(call, route) as earlier:
                node = self._follow(earlier or route, call)
                try:
                    if source is None:
                        return await ask(node, call)
                    return await self._start_from(node, call, source, ask)
                except Refusal as refusal:
                    if earlier is None or named is None or node in named:
                        wanted = call.repository or (source.repository if source else None)
                        raise with_whereabouts(refusal, self._roster, wanted, node) from None
                    # Not `offline`: on that code, the named node's forwarder would run the start.
                    went = f"This request_id belongs to a start that went to the node {node}."
                    message = f"{went} {refusal.message}"
                    raise Refusal(Code.INVALID, message, call.request_id) from None

    async def write(self, call: Write, id: str, ask: Ask) -> Result:
        """Send a write to the node that has the clone or schedule `id`."""
        # A schedule that is removed leaves the roster, so only its route leads a repeat there.
        sent_to = self._routes.sent_to(call) if is_schedule_id(id) else None
        node = node_of(sent_to) if sent_to else holder_of(self._roster, id, call.node)
        if not (self._roster.pools.of(node) or is_schedule_id(id)):
            return await ask(node, call)
        route = self._route_to(node)
        async with self._routes.sending(call, route) as earlier:
            self._follow(earlier or route, call)
            return await ask(node, call)

    def _choose(self, call: Start, source: SourceLocation | None, own_name: str) -> str:
        if call.node is None:
            return source.node if source else place(self._roster, self._room, call, own_name)
        if call.node not in self._roster.pools.members:
            return call.node
        if source:
            call = attrs.evolve(call, repository=call.repository or source.repository)
        assert call.node
        return place_in_pool(self._roster, self._room, call, call.node)

    def _route_to(self, node: str) -> str:
        """Make a node's route. A member's differs from its replacement's, which lacks its past."""
        if self._roster.pools.of(node):
            return f"{node}@{self._roster.known(node).membership}"
        return node

    def _follow(self, route: str, call: Write) -> str:
        """Return the node that a route leads to, or refuse if that member is no more."""
        node = node_of(route)
        if route != self._route_to(node):
            raise Refusal(
                Code.NOT_FOUND,
                f"This call went to the node {node} before, and may have run there. That node has "
                "been removed or replaced, so it was not sent again. To run it anew, pass a new "
                "request_id.",
                call.request_id,
            )
        return node

    async def _source(self, call: Start, ask: Ask) -> SourceLocation | None:
        """Find what `from` names. A repeat gets what the first call got."""
        if call.from_ is None:
            return None
        if ticket := self._tickets.earlier(call):
            return ticket.source
        return await find_source(self._roster, call, ask)

    async def _start_from(self, node: str, call: Start, source: SourceLocation, ask: Ask) -> Result:
        """Send a `start` with a ticket for its source's work."""
        if isinstance(call, Schedule):  # each of its firings takes the work as it is then
            if source.node != node:
                raise invalid(f"A schedule with `from` must be on that node, {source.node}.")
            return await ask(node, call)
        async with self._tickets.issuing(call, source, self._roster.known(node)) as ticket:
            origin = None if ticket.source.node == node else ticket.origin
            return await ask(node, call, origin)
