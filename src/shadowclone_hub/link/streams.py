"""Byte streams between a hub and a node, as both ends see them.

Each stream has a WebSocket to itself, so a reader that is slow holds up its writer through TCP,
and holds up nothing else. That WebSocket is a *channel*. It carries one stream after another:

    hub:   "open PURPOSE"
    both:  binary messages, then "end"

Once each end has sent and read "end", the channel is free for the next stream. A stream that ends
in any other way takes its channel with it, so the far end never mistakes a drop for an end. An end
with nothing to send says "alive" now and then, which keeps proxies open and shows up a dead peer.
"""

import contextlib
from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import Protocol

import trio

from shadowclone_hub.link.frames import Closing, Socket

MOST_STREAMS = 32  # at once, with one node
MESSAGE_BYTES = 256 * 1024
ALIVE_SECONDS = 10
# Two missed signs of life, and some slack.
SILENCE_SECONDS = 25

_OPEN = "open "
_END = "end"
_ALIVE = "alive"


class Purpose(StrEnum):
    """What the hub opens a stream for. A node has one handler for each."""

    SEND_BUNDLE = "send-bundle"
    RECEIVE_BUNDLE = "receive-bundle"
    PREVIEW = "preview"


class StreamHandler(Protocol):
    """A node's end of the streams that have one purpose."""

    async def __call__(self, stream: trio.abc.HalfCloseableStream, /) -> None:
        """Serve one stream. Returning ends it in order, and raising breaks it."""


class Pace(Protocol):
    """A limit on how fast messages pass."""

    async def pay_for(self, message: str | bytes) -> None:
        """Count the cost of a message, and wait until it may pass."""


class Channel:
    """One WebSocket that carries streams, one at a time. It works while `run` runs."""

    def __init__(self, socket: Socket, pace: Pace | None = None) -> None:
        self._socket = socket
        self._pace = pace
        self._scope = trio.CancelScope()
        self._outgoing, self._to_write = trio.open_memory_channel[str | bytes](0)
        self._was_read, self._incoming = trio.open_memory_channel[str | bytes](0)

    @property
    def is_closed(self) -> bool:
        """Whether it has stopped carrying messages."""
        return self._scope.cancel_called

    async def run(self) -> None:
        """Carry messages until the socket ends, the peer falls silent, or `close` is called."""
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._close_after, self._read)
                    nursery.start_soon(self._close_after, self._write)
        finally:
            self.close()

    def close(self) -> None:
        """End the channel at once, which breaks the stream that it carries."""
        self._scope.cancel()
        self._to_write.close()
        self._was_read.close()

    async def open_stream(self, purpose: Purpose) -> "ChannelStream":
        """As the hub: begin the next stream."""
        await self.send(_OPEN + purpose)
        return ChannelStream(self)

    async def accept_stream(self) -> tuple[str, "ChannelStream"]:
        """As the node: wait for the hub to begin a stream, and return it with its purpose."""
        message = await self.receive()
        if not (isinstance(message, str) and message.startswith(_OPEN)):
            raise trio.BrokenResourceError("the hub sent data before it opened a stream")
        return message.removeprefix(_OPEN), ChannelStream(self)

    async def send(self, message: str | bytes) -> None:
        """Send one message, or raise `trio.BrokenResourceError` if the channel has ended."""
        await self._outgoing.send(message)

    async def receive(self) -> str | bytes:
        """Return the next message, or raise `trio.BrokenResourceError` if the channel has ended."""
        try:
            return await self._incoming.receive()
        except trio.EndOfChannel:
            raise trio.BrokenResourceError("the stream broke off") from None

    async def _close_after(self, job: Callable[[], Awaitable[None]]) -> None:
        with contextlib.suppress(Closing, trio.BrokenResourceError, trio.ClosedResourceError):
            await job()
        self.close()

    async def _read(self) -> None:
        while True:
            with trio.move_on_after(SILENCE_SECONDS) as silence:
                message = await self._socket.receive() or b""
            if silence.cancelled_caught:
                return
            if self._pace:
                await self._pace.pay_for(message)
            if message and message != _ALIVE:
                await self._was_read.send(message)

    async def _write(self) -> None:
        while True:
            message: str | bytes = _ALIVE
            with trio.move_on_after(ALIVE_SECONDS):
                message = await self._to_write.receive()
            if self._pace:
                await self._pace.pay_for(message)
            await self._socket.send(message)


class ChannelStream(trio.abc.HalfCloseableStream):
    """One stream on a channel. A drop raises `trio.BrokenResourceError`."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._unread = memoryview(b"")
        self._has_sent_end = False
        self._has_read_end = False
        self._is_closed = False

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        """Send `data`, waiting while the far end is behind."""
        await self.wait_send_all_might_not_block()
        for start in range(0, len(data), MESSAGE_BYTES):
            await self._channel.send(bytes(data[start : start + MESSAGE_BYTES]))

    async def wait_send_all_might_not_block(self) -> None:
        """Return at once, as trio allows, unless this end can send no more."""
        if self._has_sent_end:
            raise trio.ClosedResourceError("this end of the stream has ended")
        await trio.lowlevel.checkpoint()

    async def send_eof(self) -> None:
        """Tell the far end that nothing more will come. It can still send."""
        if self._has_sent_end:
            await trio.lowlevel.checkpoint()
            return
        await self._channel.send(_END)
        self._has_sent_end = True

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        """Wait for data and return it, or return `b""` once the far end has ended."""
        if self._is_closed:
            raise trio.ClosedResourceError("the stream is closed")
        if self._unread or self._has_read_end:
            await trio.lowlevel.checkpoint()
        else:
            await self._read_message()
        data = self._unread[:max_bytes]
        self._unread = self._unread[len(data) :]
        return bytes(data)

    async def aclose(self) -> None:
        """Send and read no more."""
        self._is_closed = True
        with contextlib.suppress(trio.BrokenResourceError):
            await self.send_eof()

    async def skip_to_end(self) -> None:
        """Discard what the far end still sends. After `aclose`, that frees the channel."""
        while not self._has_read_end:
            await self._read_message()

    async def _read_message(self) -> None:
        message = await self._channel.receive()
        if isinstance(message, bytes):
            self._unread = memoryview(message)
        elif message == _END:
            self._has_read_end = True
        else:
            self._channel.close()
            raise trio.BrokenResourceError("the far end sent text inside a stream")
