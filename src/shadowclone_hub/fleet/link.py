"""The hub's end of one link. Whatever the node does, only this link suffers for it."""

import itertools
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

import attrs
import trio

from shadowclone_hub.fleet.frames import (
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
from shadowclone_hub.fleet.view import View
from shadowclone_hub.tools.results import Summary

PING_EVERY_SECONDS = 10
PING_ANSWER_SECONDS = 15
_OUTGOING_FRAMES = 16
# One node may take this share of the hub's time, over this long.
_SHARE = 0.2
_SHARE_SECONDS = 10
# What the layers below spend on a frame before it can be timed here.
_SECONDS_PER_FRAME = 0.0002
_SECONDS_PER_CHARACTER = 2e-8


class LinkLost(Exception):
    """The link ended before the answer came."""


@attrs.define
class Allowance:
    """A node's share of the hub's time. It outlives the link, so redialling does not renew it."""

    paid_at: float = -math.inf

    def spend(self, seconds: float) -> None:
        self.paid_at = max(self.paid_at, trio.current_time() - _SHARE_SECONDS) + seconds / _SHARE


class Link:
    def __init__(
        self, name: str, view: View, allowance: Allowance, on_ready: Callable[[], None]
    ) -> None:
        self.name = name
        self.ready = False
        self.closing: Closing | None = None
        self._view = view
        self._allowance = allowance
        self._on_ready = on_ready
        self._scope = trio.CancelScope()
        self._ids = map(str, itertools.count(1))
        self._awaited: dict[str, trio.MemorySendChannel[Any]] = {}
        self._snapshot: dict[str, Summary] | None = None
        self._outgoing, self._to_send = trio.open_memory_channel[str](_OUTGOING_FRAMES)

    async def run(self, socket: Socket) -> Closing:
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._until_closing, lambda: self._read(socket))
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
        for answer in self._awaited.values():
            answer.close()
        return self.closing

    async def ask(self, frame_with: Callable[[str], Frame]) -> Any:
        id = next(self._ids)
        self._awaited[id], answer = trio.open_memory_channel[Any](1)
        try:
            await self._outgoing.send(encode(frame_with(id)))
            return await answer.receive()
        except (trio.BrokenResourceError, trio.EndOfChannel):
            raise LinkLost from None
        finally:
            self._awaited.pop(id, None)

    async def _until_closing(self, job: Callable[[], Awaitable[None]]) -> None:
        try:
            await job()
        except Closing as closing:
            self.close(closing)

    async def _write(self, socket: Socket) -> None:
        async for text in self._to_send:
            await socket.send(text)

    async def _ping(self) -> None:
        while True:
            await trio.sleep(PING_EVERY_SECONDS)
            with trio.move_on_after(PING_ANSWER_SECONDS) as patience:
                await self.ask(PingFrame)
            if patience.cancelled_caught:
                raise Closing(CloseCode.GOING_AWAY, "no answer to a ping")

    async def _read(self, socket: Socket) -> None:
        """A node that floods is read slowly, until its answer to a ping comes too late."""
        while True:
            await trio.sleep_until(self._allowance.paid_at)
            message = await socket.receive()
            if self.closing:
                return
            began = time.thread_time()
            try:
                self._take(decode(message))
            finally:
                below = _SECONDS_PER_FRAME + len(message or "") * _SECONDS_PER_CHARACTER
                self._allowance.spend(below + time.thread_time() - began)

    def _take(self, frame: Frame | None) -> None:
        self._view.heard_from(self.name)
        match frame:
            case ResultFrame(id=id) if id in self._awaited:
                self._awaited.pop(id).send_nowait(frame.result)
            case StateFrame(snapshot=None) if self._snapshot is None:
                known = sum(self.name in self._view.holders(clone.id) for clone in frame.clones)
                check_clone_count(self._view.clone_count(self.name) + len(frame.clones) - known)
                self._view.update(self.name, frame.node, frame.clones, frame.removed)
            case StateFrame():
                self._gather(frame)

    def _gather(self, frame: StateFrame) -> None:
        clones = self._snapshot = self._snapshot or {}
        clones.update((clone.id, clone) for clone in frame.clones)
        for id in frame.removed:
            clones.pop(id, None)
        check_clone_count(len(clones))
        if frame.snapshot == "end":
            self._snapshot = None
            self._view.replace(self.name, frame.node, clones)
            if not self.ready:
                self.ready = True
                self._on_ready()
