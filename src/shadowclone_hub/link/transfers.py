"""The two ends of a transfer. The hub opens a stream to each, and passes the bundle between them.

    hub to target:     DeliveryNotice
    target to hub:     Wanted
    hub to source:     BundleOrder
    source to target:  Handover, then the bytes that it offers
    target to hub:     Receipt

Only the target keeps count, on its disk. After a drop or a restart the hub begins again, and
`Wanted` says where to go on.
"""

import contextlib
import functools
import logging
from collections.abc import AsyncIterator

import attrs
import trio

from shadowclone_hub.base.data import Malformed
from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.base.text import one_line
from shadowclone_hub.link.messages import receive_message, send_message
from shadowclone_hub.link.streams import MESSAGE_BYTES, Purpose, StreamHandler
from shadowclone_hub.model.bundles import (
    MOST_AWAITED,
    MOST_BUNDLE_BYTES,
    Carrier,
    Offer,
    Origin,
    PackedBundle,
    Wanted,
)
from shadowclone_hub.model.calls import Call, Start
from shadowclone_hub.model.node import Machine, Node
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Result

log = logging.getLogger(__name__)

MOST_FAILURES = 5
# How often the bundle may turn out to be another one, so that the target starts again.
MOST_RESTARTS = 2
PACK_SECONDS = 600
# The hub asks for fewer at once, but packing goes on when its stream drops.
MOST_PACKING = 8
_CAUSE_SIZE = 1000


def _shortened(failure: str | None) -> str | None:
    return None if failure is None else one_line(failure, _CAUSE_SIZE)


@attrs.frozen
class DeliveryNotice:
    """Tells the target which transfer a stream is for."""

    ticket: str


@attrs.frozen
class BundleOrder:
    """Tells the source whose work to send, and what of it the target has."""

    origin: Origin
    wanted: Wanted


@attrs.frozen
class Handover:
    """The source's answer. With neither an offer nor a failure it means "not yet"."""

    offer: Offer | None = None
    failure: str | None = attrs.field(default=None, converter=_shortened)
    final: bool = False  # asking again cannot help


@attrs.frozen
class Receipt:
    """The target's last word. If the bundle was delivered, the hub closes the ticket."""

    delivered: bool


NOT_YET = Handover()
SENSELESS = Handover(
    failure=f"The source's answer made no sense, or the work is over {MOST_BUNDLE_BYTES >> 20} MiB."
)
_KEPT_CHANGING = Handover(
    failure="The source's work kept changing while it was sent. Start again once it has ended.",
    final=True,
)


def transfer_handlers(machine: Machine) -> dict[str, StreamHandler]:
    """Make the handlers by which `machine` is the source or the target of transfers."""
    packing = trio.Semaphore(MOST_PACKING)
    handlers: dict[str, StreamHandler] = {
        Purpose.SEND_BUNDLE: functools.partial(_send_bundle, machine, packing)
    }
    if isinstance(machine, Carrier):
        handlers[Purpose.RECEIVE_BUNDLE] = _BundleReceiver(machine).receive
    return handlers


def awaited_by(machine: Machine) -> tuple[str, ...]:
    """List the tickets whose bundles `machine` waits for."""
    if not isinstance(machine, Carrier):
        return ()
    return tuple(machine.awaited()[:MOST_AWAITED])


def starting_from(origin: Origin | None, machine: Machine) -> Node:
    """Return the node that carries out a call which came with `origin`."""
    return machine if origin is None else _StartFromOrigin(machine, origin)


@attrs.frozen
class _StartFromOrigin:
    machine: Machine
    origin: Origin

    async def call(self, call: Call, by: str) -> Result:
        if not (isinstance(call, Start) and isinstance(self.machine, Carrier)):
            raise Refusal(Code.FAILED, "This node cannot take work from another, so nothing ran.")
        return await self.machine.start_from(call, by, self.origin)


async def _send_bundle(machine: Machine, packing: trio.Semaphore, stream: trio.abc.Stream) -> None:
    """As the source: answer one order, with the bundle or with the reason for sending none."""
    order = await receive_message(stream, BundleOrder)
    async with packing:
        bundle = await _pack(machine, order)
    if isinstance(bundle, Handover):
        await send_message(stream, bundle)
        return
    with bundle.file as file:
        is_the_same = order.wanted.digest == bundle.digest
        offset = min(order.wanted.offset, bundle.size) if is_the_same else 0
        offer = Offer(offset=offset, size=bundle.size, digest=bundle.digest)
        await send_message(stream, Handover(offer))
        file.seek(offset)
        buffer = memoryview(bytearray(8 * MESSAGE_BYTES))
        while count := await trio.to_thread.run_sync(file.readinto, buffer):
            await stream.send_all(buffer[:count])


async def _pack(machine: Machine, order: BundleOrder) -> PackedBundle | Handover:
    """Return the bundle, or what to answer in its place."""
    node = order.origin.node
    if not isinstance(machine, Carrier):
        return Handover(failure=f"The node {node} cannot send a clone's work.", final=True)
    try:
        with trio.move_on_after(PACK_SECONDS):
            return await machine.give(order.origin, order.wanted) or NOT_YET
    except Exception as error:
        return _failed(error)
    slow = f"The node {node} did not pack the work in {PACK_SECONDS // 60} minutes."
    return Handover(failure=slow)


@attrs.define
class _Setbacks:
    """What has gone wrong in one transfer. A drop is no setback."""

    failures: int = 0  # in a row
    restarts: int = 0


class _BundleReceiver:
    """The target's end of all transfers. It decides when one is given up."""

    def __init__(self, carrier: Carrier) -> None:
        self._carrier = carrier
        self._setbacks: dict[str, _Setbacks] = {}

    async def receive(self, stream: trio.abc.Stream) -> None:
        """Take what one stream brings."""
        ticket = (await receive_message(stream, DeliveryNotice)).ticket
        setbacks = self._setbacks_of(ticket)
        try:
            outcome = await self._fetch(stream, ticket, setbacks)
        except trio.BrokenResourceError:
            raise
        except Malformed:
            outcome = SENSELESS
        except Exception as error:
            outcome = _failed(error)
        if isinstance(outcome, Receipt):
            await send_message(stream, outcome)
        elif outcome.failure is not None:
            setbacks.failures += 1
            if outcome.final or setbacks.failures >= MOST_FAILURES:
                await self._give_up(ticket, outcome.failure)

    async def _fetch(
        self, stream: trio.abc.Stream, ticket: str, setbacks: _Setbacks
    ) -> Receipt | Handover:
        """Ask for the rest of the bundle, and store it. A `Handover` says why none came."""
        wanted = await self._carrier.wanted(ticket)
        if wanted is None:
            return NOT_YET
        await send_message(stream, wanted)
        handover = await receive_message(stream, Handover)
        offer = handover.offer
        if offer is None:
            return handover
        if offer.offset not in (0, wanted.offset):
            return SENSELESS
        if offer.offset < wanted.offset:
            setbacks.restarts += 1
        if setbacks.restarts > MOST_RESTARTS:
            return _KEPT_CHANGING
        content = _Content(stream, offer.size - offer.offset)
        try:
            return Receipt(await self._carrier.take(ticket, offer, content))
        except trio.BrokenResourceError:
            setbacks.failures = 0  # the source answered, and only the connection failed
            raise

    async def _give_up(self, ticket: str, cause: str) -> None:
        log.warning("a transfer was given up: %s", cause)
        with contextlib.suppress(StorageError):  # it is still awaited, and so is tried again
            await self._carrier.give_up(ticket, cause)
            self._setbacks.pop(ticket, None)

    def _setbacks_of(self, ticket: str) -> _Setbacks:
        """Find a transfer's record, and forget those of the transfers that have ended."""
        with contextlib.suppress(StorageError):
            for ended in self._setbacks.keys() - set(self._carrier.awaited()):
                del self._setbacks[ended]
        return self._setbacks.setdefault(ticket, _Setbacks())


@attrs.define
class _Content(AsyncIterator[bytes]):
    """The next `left` bytes of a stream. If it ends sooner, that counts as a drop."""

    stream: trio.abc.ReceiveStream
    left: int

    async def __anext__(self) -> bytes:
        if not self.left:
            raise StopAsyncIteration
        data = await self.stream.receive_some(min(self.left, MESSAGE_BYTES))
        if not data:
            raise trio.BrokenResourceError("the stream ended before the bundle did")
        self.left -= len(data)
        return bytes(data)


def _failed(error: Exception) -> Handover:
    if isinstance(error, OwnerError):
        return Handover(failure=str(error), final=isinstance(error, Refusal))
    log.error("a transfer failed", exc_info=error)
    return Handover(failure="The transfer failed inside shadowclone-hub, whose log has the cause.")
