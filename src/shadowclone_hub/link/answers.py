"""Matches `result` frames to the requests that wait for them, at the hub's end of a link."""

import itertools
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from shadowclone_hub.link.frames import Frame, ResultFrame


class LinkLost(Exception):
    """The link ended before the answer came."""


class Answers:
    """The requests that were sent on one link and have no answer yet."""

    def __init__(self, send: Callable[[Frame], Awaitable[None]]) -> None:
        """`send` raises `trio.BrokenResourceError` once the link has ended."""
        self._send = send
        self._ids = map(str, itertools.count(1))
        self._awaited: dict[str, trio.MemorySendChannel[Any]] = {}

    async def ask(self, frame_with: Callable[[str], Frame]) -> Any:
        """Send the frame that `frame_with` makes for a new id, and return its result.

        Raises `LinkLost` if the link ends first.
        """
        id = next(self._ids)
        sender, answer = trio.open_memory_channel[Any](1)
        self._awaited[id] = sender
        try:
            await self._send(frame_with(id))
            return await answer.receive()
        except (trio.BrokenResourceError, trio.EndOfChannel):
            raise LinkLost from None
        finally:
            self._awaited.pop(id, None)

    def take(self, frame: ResultFrame) -> None:
        """Give a result to the request that waits for it, if one still does."""
        if frame.id in self._awaited:
            self._awaited.pop(frame.id).send_nowait(frame.result)

    def close(self) -> None:
        """Make every request that still waits raise `LinkLost`."""
        while self._awaited:
            _, sender = self._awaited.popitem()
            sender.close()
