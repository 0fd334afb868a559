"""The three pipes of an agent's process, as lines."""

import contextlib
import json
from collections.abc import Callable

import trio

from shadowclone_hub.agents.driver import Json
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.programs import Child, Lines

# For an agent to write its conversation down before it is killed.
_FAREWELL_SECONDS = 2
_MOST_UNREAD_LINES = 10_000
_LINES_AT_ONCE = 50
_YIELD_SECONDS = 0.01

_Handler = Callable[[bytes], None]


class AgentPipes:
    """They outlast a cancel, so that an interrupted agent is still told and heard."""

    def __init__(self) -> None:
        self._outgoing, self._unwritten = trio.open_memory_channel[bytes](_MOST_UNREAD_LINES)
        self._scope = trio.CancelScope(shield=True)

    def send(self, message: Json) -> None:
        """Queue a message, or raise `trio.WouldBlock` if the agent has left too many unread."""
        with contextlib.suppress(trio.ClosedResourceError):  # the turn is over
            self._outgoing.send_nowait(json.dumps(message).encode() + b"\n")

    def close(self) -> None:
        """End the agent's input, and give it a moment to leave."""
        self._outgoing.close()
        self._scope.relative_deadline = _FAREWELL_SECONDS

    async def attend(
        self, child: Child, db: Database, *, on_line: _Handler, on_error: _Handler
    ) -> None:
        """Write and read until the agent exits, or its moment after `close` is over."""
        with self._scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write, child)
                async with trio.open_nursery() as readers:
                    readers.start_soon(_read, child, db, on_line)
                    readers.start_soon(_read_errors, child, on_error)
                    await child.wait()
                    # Something that it started may hold the pipes open.
                    readers.cancel_scope.relative_deadline = 1
                nursery.cancel_scope.cancel()

    async def _write(self, child: Child) -> None:
        with contextlib.suppress(trio.BrokenResourceError):
            async with child.stdin:
                async for line in self._unwritten:
                    await child.stdin.send_all(line)


async def _read(child: Child, db: Database, on_line: _Handler) -> None:
    """Read its lines, with pauses, so that a flood delays neither a stop nor other writers."""
    async for block in Lines(child.stdout):
        for number, line in enumerate(block.split(b"\n"), 1):
            writes = db.own_writes
            on_line(line)
            if db.own_writes != writes:
                await trio.sleep(_YIELD_SECONDS)
            elif number % _LINES_AT_ONCE == 0:
                await trio.lowlevel.checkpoint()


async def _read_errors(child: Child, on_error: _Handler) -> None:
    async for block in Lines(child.stderr):
        on_error(block)
