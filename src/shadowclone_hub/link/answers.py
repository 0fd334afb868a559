"""Matches `result` frames to the requests that wait for them, at either end of a link."""

import itertools
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from shadowclone_hub.link.frames import Frame, ResultFrame


class LinkLost(Exception):
    """The link ended before the answer came."""


class Answers:
    def __init__(self, send: Callable[[Frame], Awaitable[None]]) -> None:
        """`send` raises `trio.BrokenResourceError` once the link has ended."""
        self._send = send
        self._ids = map(str, itertools.count(1))
        self._awaited: dict[str, trio.MemorySendChannel[Any]] = {}

    async def ask(self, frame_with: Callable[[str], Frame]) -> Any:
        id = next(self._ids)
        self._awaited[id], answer = trio.open_memory_channel[Any](1)
        try:
            await self._send(frame_with(id))
            return await answer.receive()
        except (trio.BrokenResourceError, trio.EndOfChannel):
            raise LinkLost from None
        finally:
            self._awaited.pop(id, None)

    def take(self, frame: ResultFrame) -> None:
        if frame.id in self._awaited:
            self._awaited.pop(frame.id).send_nowait(frame.result)

    def close(self) -> None:
        while self._awaited:
            self._awaited.popitem()[1].close()
