"""Reading a program's output by whole lines."""

from typing import Self

import trio

# A longer line is cut, so that no program can fill the memory.
LONGEST_LINE = 32 * 1024 * 1024


class Lines:
    """Iterates over a stream in blocks of whole lines. Only the LF byte ends a line."""

    def __init__(self, stream: trio.abc.ReceiveStream) -> None:
        self._stream = stream
        self._unfinished = bytearray()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        while data := await self._stream.receive_some():
            lines, newline, rest = data.rpartition(b"\n")
            if newline:
                block = self._unfinished + lines
                self._unfinished = bytearray(rest)
                return bytes(block)
            if len(self._unfinished) < LONGEST_LINE:
                self._unfinished += rest
        if not self._unfinished:
            raise StopAsyncIteration
        block = self._unfinished
        self._unfinished = bytearray()
        return bytes(block)
