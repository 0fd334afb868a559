"""The lines of `mcp`'s stdin. The SDK's own reader has no bound, and garbles what is not UTF-8."""

import json
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable

import mcp.types as types
import trio
from mcp.shared.message import SessionMessage

from shadowclone_hub.base.text import decode

# Above the largest attachment in one piece, whose own refusal says more.
MOST_LINE_BYTES = 16 * 1024 * 1024
_CHUNK_BYTES = 1024 * 1024
_EDGE_BYTES = 1000
_ID = rb'"id"\s*:\s*(-?[1-9][0-9]{0,17}|0|"[ !#-\[\]-~]*")'
# A request's id stands before or after its params.
_ID_AT_START = re.compile(rb"[^{]*\{[^{}]*?" + _ID)
_ID_AT_END = re.compile(_ID + rb"[^{}]*\}\s*\Z")


class Lines:
    """Yields each line that can be taken, and answers any other with an error."""

    send: Callable[[SessionMessage], Awaitable[None]]

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await trio.to_thread.run_sync(sys.stdin.buffer.readline, MOST_LINE_BYTES + 1):
            if len(line) > MOST_LINE_BYTES:
                end = await trio.to_thread.run_sync(_end_of_line, line)
                limit = f"{MOST_LINE_BYTES >> 20} MiB"
                await self._refuse(line, end, f"is over the limit of {limit}. Shorten it")
                continue
            try:
                text = decode(line, "strict")
            except UnicodeError:
                await self._refuse(line, line, "is not UTF-8. Send it as UTF-8")
            else:
                yield text

    async def _refuse(self, start: bytes, end: bytes, fault: str) -> None:
        found = _ID_AT_START.match(start[:_EDGE_BYTES]) or _ID_AT_END.search(end[-_EDGE_BYTES:])
        id = json.loads(found[1]) if found else None
        error = types.ErrorData(
            code=types.INVALID_REQUEST, message=f"Nothing ran, since the message {fault}."
        )
        await self.send(SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=id, error=error)))


def _end_of_line(start: bytes) -> bytes:
    """Read past the rest of a line, and return its last bytes."""
    end = start
    while not end.endswith(b"\n") and (more := sys.stdin.buffer.readline(_CHUNK_BYTES)):
        end = end[-_EDGE_BYTES:] + more
    return end
