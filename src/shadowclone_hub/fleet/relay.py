"""The hub's part in a transfer. It checks the ticket and passes on one part, and stores none."""

from collections.abc import Awaitable, Callable

import attrs
import trio

from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.fleet.tickets import UNUSED_DAYS, Ticket, Tickets
from shadowclone_hub.link.transfers import NOT_YET, Handover
from shadowclone_hub.model.bundles import Origin, Wanted
from shadowclone_hub.model.results import UNFINISHED, State, Summary

# The longest that a request waits for its source, before the target has to ask again.
HOLD_SECONDS = 45
_NO_TICKET = Handover(
    failure=f"The hub knows of no such transfer: it has ended, it went unused for {UNUSED_DAYS} "
    "days, or this node has joined anew. Start again with the same `from`.",
    final=True,
)


@attrs.frozen
class Relay:
    """Each method is for the target that has this `membership`."""

    roster: Roster
    tickets: Tickets
    ask_source: Callable[[Origin, Wanted], Awaitable[Handover]]
    until_online: Callable[[str], Awaitable[None]]

    async def fetch(self, membership: str, wanted: Wanted) -> Handover:
        try:
            ticket = self.tickets.held_by(membership, wanted.ticket)
        except StorageError:
            return NOT_YET
        if ticket is None:
            return _NO_TICKET
        await self.tickets.note_use(ticket)
        if not self._has_source(ticket):
            cause = f"The node {ticket.source.node}, which has the source, has left the hub."
            return Handover(failure=cause, final=True)
        return await self.ask_source(ticket.origin, wanted)

    async def hold(self, membership: str, id: str) -> None:
        """After a "not yet": wait until asking again may help, so that the target need not poll."""
        ticket = self._ticket(membership, id)
        if ticket is None or not self._has_source(ticket):
            return
        source = ticket.source

        def is_not_ready(clone: Summary) -> bool:
            return clone.state != State.DONE if source.unfinished else clone.state in UNFINISHED

        with trio.move_on_after(HOLD_SECONDS):
            if not self.roster.nodes[source.node].online:
                await self.until_online(source.node)
            else:
                await self.roster.wait_while(source.node, source.id, is_not_ready)

    async def delivered(self, membership: str, id: str) -> None:
        if ticket := self._ticket(membership, id):
            await self.tickets.close(ticket)

    def _ticket(self, membership: str, id: str) -> Ticket | None:
        try:
            return self.tickets.held_by(membership, id)
        except StorageError:
            return None

    def _has_source(self, ticket: Ticket) -> bool:
        node = self.roster.nodes.get(ticket.source.node)
        return node is not None and node.membership == ticket.source.membership


@attrs.frozen
class OwnSupplier:
    """The hub as the `Supplier` of its own machine."""

    relay: Relay
    membership: str

    async def fetch(self, wanted: Wanted) -> Handover:
        handover = await self.relay.fetch(self.membership, wanted)
        if handover == NOT_YET:
            await self.relay.hold(self.membership, wanted.ticket)
        return handover

    async def delivered(self, ticket: str) -> None:
        await self.relay.delivered(self.membership, ticket)
