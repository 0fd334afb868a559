"""The hub's end of one link. Whatever the node does, only this link suffers for it."""

import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterator

import attrs
import trio

from shadowclone_hub.fleet.relay import Relay
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.link.answers import Answers
from shadowclone_hub.link.frames import (
    CloseCode,
    Closing,
    DeliveredFrame,
    Frame,
    PingFrame,
    PullFrame,
    ResultFrame,
    Socket,
    StateFrame,
    check_clone_count,
    decode,
    encode,
)
from shadowclone_hub.link.transfers import NOT_YET
from shadowclone_hub.model.results import Summary

PING_EVERY_SECONDS = 10
PING_ANSWER_SECONDS = 15
# A call gives up on a node that sends nothing for this long. A live one answers pings meanwhile.
SILENT_SECONDS = 15
MOST_PULLS = 64
# Parts on their way to one node, and from one. Few, since calls share the link with them.
PARTS_AT_ONCE = 2
# One node may take this share of the hub's time, over this long.
_SHARE = 0.2
_SHARE_SECONDS = 10
# What the layers below spend on a frame before it can be timed here.
_SECONDS_PER_FRAME = 0.0002
_SECONDS_PER_CHARACTER = 2e-8


@attrs.define
class Contact:
    """What the hub keeps of a node from one link to the next, so that a redial resets neither its
    share of the hub's time nor a call's deadline."""

    next_read_at: float = -math.inf  # in the future while the node is over its share
    came_online: trio.Event = attrs.Factory(trio.Event)
    giving: trio.Semaphore = attrs.Factory(lambda: trio.Semaphore(PARTS_AT_ONCE))
    _deadlines: dict[trio.CancelScope, float] = attrs.Factory(dict)

    def spend(self, seconds: float) -> None:
        since = max(self.next_read_at, trio.current_time() - _SHARE_SECONDS)
        self.next_read_at = since + seconds / _SHARE

    @contextlib.contextmanager
    def patience(self, deadline: float) -> Iterator[None]:
        """Move on at `deadline`, or sooner if the node falls silent."""
        with trio.move_on_at(min(deadline, trio.current_time() + SILENT_SECONDS)) as scope:
            self._deadlines[scope] = deadline
            try:
                yield
            finally:
                del self._deadlines[scope]

    def heard(self) -> None:
        for scope, deadline in self._deadlines.items():
            scope.deadline = min(deadline, trio.current_time() + SILENT_SECONDS)

    def wake_callers(self) -> None:
        self.came_online.set()
        self.came_online = trio.Event()


class Link:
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
        self._membership = roster.nodes[name].membership
        self._roster = roster
        self._relay = relay
        self._contact = contact
        self._on_ready = on_ready
        self._scope = trio.CancelScope()
        self._snapshot: dict[str, Summary] | None = None
        self._receiving = trio.Semaphore(PARTS_AT_ONCE)
        self._outgoing, self._to_send = trio.open_memory_channel[Frame](0)
        self.answers = Answers(self._outgoing.send)

    async def run(self, socket: Socket) -> Closing:
        try:
            with self._scope:
                async with trio.open_nursery() as transfers, trio.open_nursery() as nursery:
                    nursery.start_soon(self._until_closing, lambda: self._read(socket, transfers))
                    nursery.start_soon(self._until_closing, lambda: self._write(socket))
                    nursery.start_soon(self._until_closing, self._ping)
        finally:
            closing = self.close(Closing(CloseCode.GOING_AWAY, "the connection ended"))
        return closing

    def close(self, closing: Closing) -> Closing:
        """From now on the link changes nothing and answers no caller. The first reason stands."""
        self.closing = self.closing or closing
        self._scope.cancel()
        self._to_send.close()
        self.answers.close()
        return self.closing

    async def _until_closing(self, job: Callable[[], Awaitable[None]]) -> None:
        try:
            await job()
        except Closing as closing:
            self.close(closing)

    async def _write(self, socket: Socket) -> None:
        async for frame in self._to_send:
            await socket.send(encode(frame))

    async def _ping(self) -> None:
        while True:
            await trio.sleep(PING_EVERY_SECONDS)
            with trio.move_on_after(PING_ANSWER_SECONDS) as patience:
                await self.answers.ask(PingFrame)
            if patience.cancelled_caught:
                raise Closing(CloseCode.GOING_AWAY, "no answer to a ping")

    async def _read(self, socket: Socket, transfers: trio.Nursery) -> None:
        """A node that floods is read slowly, until its answer to a ping comes too late."""
        while True:
            await trio.sleep_until(self._contact.next_read_at)
            message = await socket.receive()
            if self.closing:
                return
            began = time.thread_time()
            try:
                self._take(decode(message), transfers)
            finally:
                below = _SECONDS_PER_FRAME + len(message or "") * _SECONDS_PER_CHARACTER
                self._contact.spend(below + time.thread_time() - began)

    def _take(self, frame: Frame | None, transfers: trio.Nursery) -> None:
        self._roster.heard_from(self.name)
        self._contact.heard()
        match frame:
            case ResultFrame():
                self.answers.take(frame)
            case StateFrame(snapshot=None) if self._snapshot is None:
                new = sum(self.name not in self._roster.holders(each.id) for each in frame.clones)
                check_clone_count(self._roster.clone_count(self.name) + new)
                self._roster.update(self.name, frame.node, frame.clones, frame.removed)
            case StateFrame():
                self._gather(frame)
            # A request past the limit gets no answer, and the node asks again.
            case PullFrame() if len(transfers.child_tasks) < MOST_PULLS:
                transfers.start_soon(self._supply, frame)
            case DeliveredFrame() if len(transfers.child_tasks) < 2 * MOST_PULLS:
                transfers.start_soon(self._relay.delivered, self._membership, frame.ticket)

    def _gather(self, frame: StateFrame) -> None:
        clones = self._snapshot = self._snapshot or {}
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

    async def _supply(self, frame: PullFrame) -> None:
        with contextlib.suppress(trio.BrokenResourceError):
            async with self._receiving:
                handover = await self._relay.fetch(self._membership, frame.wanted)
                if handover != NOT_YET:
                    await self._outgoing.send(ResultFrame(frame.id, handover.to_data()))
                    return
            await self._relay.hold(self._membership, frame.wanted.ticket)
            await self._outgoing.send(ResultFrame(frame.id, NOT_YET.to_data()))
