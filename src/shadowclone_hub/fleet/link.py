"""The hub's end of one link. Whatever the node does, only this link suffers for it."""

import itertools
import math
from collections.abc import Callable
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
    decode,
    encode,
)
from shadowclone_hub.fleet.view import View
from shadowclone_hub.tools.results import Summary

PING_EVERY_SECONDS = 10
PING_ANSWER_SECONDS = 15
MOST_CLONES = 10_000
_OUTGOING_FRAMES = 16


class LinkLost(Exception):
    """The link ended before the answer came."""


@attrs.define
class Allowance:
    """How much a node may send. It outlives the link, so redialling does not renew it."""

    SECONDS = 10
    FRAMES = 10_000
    CHARACTERS = 32 * 1024 * 1024

    _renewed_at: float = -math.inf
    _frames: int = 0
    _characters: int = 0

    def spend(self, characters: int) -> None:
        if trio.current_time() - self._renewed_at >= self.SECONDS:
            self._renewed_at, self._frames, self._characters = trio.current_time(), 0, 0
        self._frames += 1
        self._characters += characters
        if self._frames > self.FRAMES or self._characters > self.CHARACTERS:
            raise Closing(CloseCode.NOT_ALLOWED, "the limit is 10,000 frames or 32 MiB in 10 s")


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
                    nursery.start_soon(self._write, socket)
                    nursery.start_soon(self._ping)
                    await self._read(socket)
        finally:
            self.close(Closing(CloseCode.GOING_AWAY, "the connection ended"))
        assert self.closing is not None
        return self.closing

    def close(self, closing: Closing) -> None:
        """From this moment the link changes nothing in the view, and answers no caller."""
        self.closing = self.closing or closing
        self._scope.cancel()
        self._to_send.close()
        for answer in self._awaited.values():
            answer.close()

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

    async def _write(self, socket: Socket) -> None:
        try:
            async for text in self._to_send:
                await socket.send(text)
        except trio.ClosedResourceError:
            return

    async def _ping(self) -> None:
        try:
            while True:
                await trio.sleep(PING_EVERY_SECONDS)
                with trio.fail_after(PING_ANSWER_SECONDS):
                    await self.ask(PingFrame)
        except (trio.TooSlowError, LinkLost):
            self.close(Closing(CloseCode.GOING_AWAY, "no answer to a ping"))

    async def _read(self, socket: Socket) -> None:
        while True:
            message = await socket.receive()
            if self.closing:
                return None
            try:
                self._allowance.spend(len(message or ""))
                self._take(decode(message))
            except Closing as closing:
                return self.close(closing)

    def _take(self, frame: Frame | None) -> None:
        self._view.heard_from(self.name)
        match frame:
            case ResultFrame(id=id) if id in self._awaited:
                self._awaited.pop(id).send_nowait(frame.result)
            case StateFrame(snapshot=None) if self._snapshot is None:
                known = sum(self.name in self._view.holders(clone.id) for clone in frame.clones)
                _check_count(self._view.clone_count(self.name) + len(frame.clones) - known)
                self._view.update(self.name, frame.node, frame.clones, frame.removed)
            case StateFrame():
                self._gather(frame)

    def _gather(self, frame: StateFrame) -> None:
        clones = self._snapshot = self._snapshot or {}
        clones.update((clone.id, clone) for clone in frame.clones)
        for id in frame.removed:
            clones.pop(id, None)
        _check_count(len(clones))
        if frame.snapshot == "end":
            self._snapshot = None
            self._view.replace(self.name, frame.node, clones)
            if not self.ready:
                self.ready = True
                self._on_ready()


def _check_count(clones: int) -> None:
    if clones > MOST_CLONES:
        raise Closing(CloseCode.NOT_ALLOWED, f"the limit is {MOST_CLONES:,} clones a node")
