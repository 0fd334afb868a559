"""The hub's end of one link. Whatever the node does, only this link suffers for it."""

import contextlib
import time
from collections.abc import Awaitable, Callable

import trio

from shadowclone_hub.fleet.answers import Answers
from shadowclone_hub.fleet.contact import Contact
from shadowclone_hub.fleet.relay import Deliveries, Relay
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.fleet.streams import StreamPool
from shadowclone_hub.link.frames import (
    AwaitingFrame,
    CloseCode,
    Closing,
    Frame,
    PingFrame,
    ResultFrame,
    Socket,
    StateFrame,
    check_clone_count,
    decode,
    encode,
)
from shadowclone_hub.link.nudge import Nudge
from shadowclone_hub.model.results import Summary

PING_EVERY_SECONDS = 10
PING_ANSWER_SECONDS = 15
# What it costs to look up a ticket that a node awaits, and to start its task.
_SECONDS_PER_TICKET = 0.0002


class Link:
    """One node's link: it reads frames into the roster, sends calls, and pings."""

    def __init__(
        self,
        name: str,
        roster: Roster,
        relay: Relay,
        contact: Contact,
        on_ready: Callable[[], None],
    ) -> None:
        self.name = name
        self.ready = False
        self.closing: Closing | None = None
        self._roster = roster
        self._deliveries = Deliveries(relay, roster.nodes[name].membership)
        self._contact = contact
        self._on_ready = on_ready
        self._scope = trio.CancelScope()
        self._snapshot: dict[str, Summary] | None = None
        self._outgoing, self._to_send = trio.open_memory_channel[Frame | None](0)
        self._orders: dict[type, Frame] = {}  # the newest of each kind that is not sent yet
        self._has_orders = Nudge()
        self.answers = Answers(self._outgoing.send)
        self.streams = StreamPool(self._outgoing.send, contact)

    async def run(self, socket: Socket) -> Closing:
        """Serve the link until it ends, and return why it did."""
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._until_closing, lambda: self._read(socket))
                    nursery.start_soon(self._until_closing, lambda: self._write(socket))
                    nursery.start_soon(self._pass_on_orders)
                    nursery.start_soon(self._until_closing, self._ping)
                    nursery.start_soon(self._deliveries.run)
        finally:
            closing = self.close(Closing(CloseCode.GOING_AWAY, "the connection ended"))
        return closing

    def order(self, frame: Frame) -> None:
        """Send a frame that has no answer, without waiting. Before `run`, it precedes any call."""
        self._orders[type(frame)] = frame
        self._has_orders.give()

    def close(self, closing: Closing) -> Closing:
        """End the link, its calls and its streams, and return the first reason that was given."""
        self.closing = self.closing or closing
        self._scope.cancel()
        self._to_send.close()
        self.answers.close()
        self.streams.close()
        return self.closing

    async def _until_closing(self, job: Callable[[], Awaitable[None]]) -> None:
        """Run `job`, and close the link if it raises `Closing`."""
        try:
            await job()
        except Closing as closing:
            self.close(closing)

    async def _pass_on_orders(self) -> None:
        with contextlib.suppress(trio.BrokenResourceError):  # the next link brings them again
            while True:
                await self._has_orders.wait()
                await self._outgoing.send(None)

    async def _write(self, socket: Socket) -> None:
        """Send each frame, after any orders. None stands for the orders alone."""
        async for frame in self._to_send:
            while self._orders:
                await socket.send(encode(self._orders.pop(next(iter(self._orders)))))
            if frame is None:
                continue
            await socket.send(encode(frame))

    async def _ping(self) -> None:
        while True:
            await trio.sleep(PING_EVERY_SECONDS)
            with trio.move_on_after(PING_ANSWER_SECONDS) as patience:
                await self.answers.ask(PingFrame)
            if patience.cancelled_caught:
                raise Closing(CloseCode.GOING_AWAY, "no answer to a ping")

    async def _read(self, socket: Socket) -> None:
        """Take frames as fast as the node's share of time allows.

        A node that floods is read slowly, until its answer to a ping comes too late.
        """
        while True:
            await trio.sleep_until(self._contact.next_turn_at)
            message = await socket.receive()
            if self.closing:
                return
            began = time.thread_time()
            try:
                self._take(decode(message))
            finally:
                self._contact.spend_on(message or "")
                self._contact.spend(time.thread_time() - began)

    def _take(self, frame: Frame | None) -> None:
        self._roster.heard_from(self.name)
        self._contact.heard()
        match frame:
            case ResultFrame():
                self.answers.take(frame)
            case StateFrame(snapshot=None) if self._snapshot is None:
                new = sum(self.name not in self._roster.holders(each.id) for each in frame.clones)
                check_clone_count(len(self._roster.clones_of(self.name)) + new)
                self._roster.update(self.name, frame.node, frame.clones, frame.removed)
            case StateFrame():
                self._gather(frame)
            case AwaitingFrame():
                self._contact.spend(len(frame.tickets) * _SECONDS_PER_TICKET)
                self._deliveries.set_awaited(frame.tickets)

    def _gather(self, frame: StateFrame) -> None:
        """Add a frame to the snapshot that is coming in, and swap that in at its end."""
        if self._snapshot is None:
            self._snapshot = {}
        clones = self._snapshot
        clones.update((clone.id, clone) for clone in frame.clones)
        for id in frame.removed:
            clones.pop(id, None)
        check_clone_count(len(clones))
        if frame.snapshot == "end":
            self._snapshot = None
            self._roster.replace(self.name, frame.node, clones)
            if not self.ready:
                self.ready = True
                self._on_ready()
