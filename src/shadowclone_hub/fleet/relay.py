"""The hub's part in a transfer. It checks the ticket, passes the bundle on, and stores none of it.

A target reports the tickets that it awaits. For each, the hub waits until its roster shows that the
source is ready, and then joins a stream from the source to a stream to the target. It tries again
for as long as the ticket is awaited, so only the target ever gives up.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import trio

from shadowclone_hub.base.backoff import Backoff
from shadowclone_hub.base.causes import first_of
from shadowclone_hub.base.data import Malformed
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.fleet.sources import SourceLocation
from shadowclone_hub.fleet.tickets import UNUSED_DAYS, Ticket, Tickets
from shadowclone_hub.link.messages import receive_message, send_message
from shadowclone_hub.link.nudge import Nudge
from shadowclone_hub.link.streams import MESSAGE_BYTES, Purpose
from shadowclone_hub.link.transfers import (
    PACK_SECONDS,
    SENSELESS,
    BundleOrder,
    DeliveryNotice,
    Handover,
    Receipt,
)
from shadowclone_hub.model.bundles import MOST_AWAITED, Wanted
from shadowclone_hub.model.results import UNFINISHED, State, Summary
from shadowclone_hub.model.warnings import Warn

log = logging.getLogger(__name__)

# To one node, and from one.
TRANSFERS_AT_ONCE = 4
# A transfer is begun again if an end that is alive moves no byte for this long.
STALL_SECONDS = 120
_UNPACK_SECONDS = 3600
_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 32
# While a transfer waits for its source, its ticket is noted as in use this often.
_RENEW_SECONDS = 3600
_NO_TICKET = Handover(
    failure=f"The hub knows of no such transfer: it has ended, it went unused for {UNUSED_DAYS} "
    "days, or this node has joined anew. Start again with the same `from`.",
    final=True,
)


class Streams(Protocol):
    """The way to each node, the hub's own machine included."""

    def open_stream(
        self, node: str, purpose: Purpose
    ) -> AbstractAsyncContextManager[trio.abc.HalfCloseableStream]:
        """Open a stream to a node, or raise `trio.BrokenResourceError`."""

    async def until_online(self, node: str) -> None:
        """Wait until a node next links, or is removed."""


class Relay:
    """Carries bundles. In each method, `target` is the membership of the node that awaits one."""

    def __init__(self, roster: Roster, tickets: Tickets, streams: Streams) -> None:
        self._roster = roster
        self._tickets = tickets
        self._streams = streams
        self._sending: defaultdict[str, trio.Semaphore] = defaultdict(
            lambda: trio.Semaphore(TRANSFERS_AT_ONCE)
        )

    async def until_source_is_ready(self, target: str, id: str) -> None:
        """Wait until the source can send, or until there is a failure to tell the target of."""
        while ticket := self._tickets.held_by(target, id):
            await self._tickets.note_use(ticket)
            source = ticket.source
            if not self._is_joined(source):
                return
            with trio.move_on_after(_RENEW_SECONDS):
                if self._roster.nodes[source.node].online:
                    await self._until_finished(source)
                    return
                await self._streams.until_online(source.node)

    async def carry(self, target: str, id: str) -> None:
        """Try once to bring the target the rest of its bundle, and close the ticket if it came."""
        async with self._streams.open_stream(self._name_of(target), Purpose.RECEIVE_BUNDLE) as to:
            with trio.fail_after(STALL_SECONDS):
                await send_message(to, DeliveryNotice(id))
                wanted = await receive_message(to, Wanted)
            ticket = self._tickets.held_by(target, id)
            if ticket is None:
                await send_message(to, _NO_TICKET)
            elif not self._is_joined(ticket.source):
                cause = f"The node {ticket.source.node}, which has the source, has left the hub."
                await send_message(to, Handover(failure=cause, final=True))
            elif await self._pass_on(ticket, wanted, to):
                with trio.fail_after(_UNPACK_SECONDS):
                    receipt = await receive_message(to, Receipt)
                if receipt.delivered:
                    await self._tickets.close(ticket)

    async def _pass_on(self, ticket: Ticket, wanted: Wanted, to: trio.abc.SendStream) -> bool:
        """Give the target the source's answer and its bytes. Returns whether it offered any."""
        node = ticket.source.node
        async with (
            self._sending[node],
            self._streams.open_stream(node, Purpose.SEND_BUNDLE) as source,
        ):
            if not self._is_joined(ticket.source):  # its name may be another machine's by now
                raise trio.BrokenResourceError("the source's node has left")
            with trio.fail_after(PACK_SECONDS + STALL_SECONDS):
                await send_message(source, BundleOrder(ticket.origin, wanted))
                try:
                    handover = await receive_message(source, Handover)
                except Malformed:
                    handover = SENSELESS
                await send_message(to, handover)
            if handover.offer is None:
                return False
            await _copy(source, to, handover.offer.size - handover.offer.offset)
            return True

    async def _until_finished(self, source: SourceLocation) -> None:
        def is_not_ready(clone: Summary) -> bool:
            if source.for_review or (clone.archived and clone.state not in UNFINISHED):
                return False
            if source.unfinished:
                base_fails = any(warning.code == Warn.BASE_FAILS for warning in clone.warnings)
                return clone.state != State.DONE or (base_fails and clone.checked is None)
            return clone.state in UNFINISHED and not clone.only_runs

        await self._roster.wait_while(source.node, source.id, is_not_ready)

    def _is_joined(self, source: SourceLocation) -> bool:
        return self._roster.has(source.node, source.membership)

    def _name_of(self, membership: str) -> str:
        for node in self._roster.nodes.values():
            if node.membership == membership:
                return node.name
        raise trio.BrokenResourceError("the target's node has left")


class Deliveries:
    """The transfers that one target awaits, with a task for each."""

    def __init__(self, relay: Relay, target: str) -> None:
        self._relay = relay
        self._target = target
        self._awaited: dict[str, None] = {}  # in the target's order
        self._changed = Nudge()
        self._waits: dict[str, trio.CancelScope] = {}  # the latest of each task that runs
        self._receiving = trio.Semaphore(TRANSFERS_AT_ONCE)

    def set_awaited(self, tickets: Iterable[str]) -> None:
        """Note all the tickets that the target now awaits."""
        self._awaited = dict.fromkeys(tickets)
        for id, wait in self._waits.items():
            if id not in self._awaited:
                wait.cancel()
        self._changed.give()

    async def run(self) -> None:
        """Deliver each bundle that is awaited, until cancelled."""
        async with trio.open_nursery() as nursery:
            while True:
                for id in self._awaited:
                    if id not in self._waits and len(self._waits) < MOST_AWAITED:
                        self._waits[id] = trio.CancelScope()
                        nursery.start_soon(self._deliver, id)
                await self._changed.wait()

    async def _deliver(self, id: str) -> None:
        backoff = Backoff(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        pause = 0.0
        try:
            while id in self._awaited:
                await self._try_after(pause, id)
                pause = backoff.next_pause()
        finally:
            del self._waits[id]
            self._changed.give()

    async def _try_after(self, pause: float, id: str) -> None:
        """Make one attempt. Whatever goes wrong ends only that attempt."""
        self._waits[id] = trio.CancelScope()
        try:
            with self._waits[id]:
                await trio.sleep(pause)
                await self._relay.until_source_is_ready(self._target, id)
            if self._waits[id].cancelled_caught:
                return
            # Not cancelled with the wait: the target stops awaiting just before its receipt.
            async with self._receiving:
                if id in self._awaited:
                    await self._relay.carry(self._target, id)
        except* (trio.BrokenResourceError, trio.TooSlowError, Malformed, StorageError) as errors:
            log.info("a transfer was interrupted: %r", first_of(errors))
        except* Exception:
            log.exception("a transfer failed")


async def _copy(source: trio.abc.ReceiveStream, to: trio.abc.SendStream, count: int) -> None:
    """Pass on exactly `count` bytes, holding one message's worth at a time."""
    while count:
        with trio.fail_after(STALL_SECONDS):
            data = await source.receive_some(min(count, MESSAGE_BYTES))
            if not data:
                raise trio.BrokenResourceError("the source ended before its bundle did")
            await to.send_all(data)
        count -= len(data)
