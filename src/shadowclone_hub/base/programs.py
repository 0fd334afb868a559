"""Child processes under trio.

trio's own `open_process` forks from a worker thread. Linux tells bubblewrap that its parent died
when that *thread* ends, so these fork from the thread that runs trio.
"""

import contextlib
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

import attrs
import trio

# A longer line is cut, so that no program can fill the memory.
LONGEST_LINE = 32 * 1024 * 1024
_MOST_ERROR_BYTES = 8192


@attrs.frozen
class Command:
    argv: Sequence[str | Path]
    env: Mapping[str, str] = attrs.field(repr=False)
    cwd: Path = Path("/")


@attrs.frozen
class Child:
    stdin: trio.abc.SendStream
    stdout: trio.abc.ReceiveStream
    stderr: trio.abc.ReceiveStream
    _process: subprocess.Popen[bytes]

    async def wait(self) -> int:
        return await trio.to_thread.run_sync(self._process.wait, abandon_on_cancel=True)


@attrs.frozen
class Finished:
    status: int | None  # None if it was ended for writing too much
    stdout: bytes
    stderr: str


@contextlib.asynccontextmanager
async def started(
    command: Command, *, stdin: IO[bytes] | None = None, stdout: IO[bytes] | None = None
) -> AsyncIterator[Child]:
    """Start a command with no terminal. On leaving, its process group is killed."""
    with contextlib.ExitStack() as ours:
        with contextlib.ExitStack() as theirs:

            def pipe(*, to_child: bool) -> tuple[trio.lowlevel.FdStream, int]:
                mine, other = os.pipe()[:: -1 if to_child else 1]
                theirs.callback(os.close, other)
                stream = trio.lowlevel.FdStream(mine)
                ours.callback(stream.close)
                return stream, other

            streams, ends = zip(*(pipe(to_child=n == 0) for n in range(3)), strict=True)
            process = subprocess.Popen(  # noqa: ASYNC220
                command.argv,
                env=command.env,
                cwd=command.cwd,
                stdin=stdin or ends[0],
                stdout=stdout or ends[1],
                stderr=ends[2],
                start_new_session=True,
            )
        child = Child(streams[0], streams[1], streams[2], process)
        try:
            yield child
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                with trio.CancelScope(shield=True):
                    await child.wait()


async def run(
    command: Command,
    *,
    stdin: bytes | IO[bytes] = b"",
    stdout: IO[bytes] | None = None,
    most_bytes: int = 256 * 1024 * 1024,
) -> Finished:
    output, errors, status = bytearray(), bytearray(), None

    async def feed() -> None:
        with contextlib.suppress(trio.BrokenResourceError):
            async with child.stdin:
                await child.stdin.send_all(stdin if isinstance(stdin, bytes) else b"")

    async def keep_errors() -> None:
        async for data in child.stderr:
            errors.extend(data[: _MOST_ERROR_BYTES - len(errors)])

    source = None if isinstance(stdin, bytes) else stdin
    async with (
        started(command, stdin=source, stdout=stdout) as child,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(feed)
        nursery.start_soon(keep_errors)
        async for data in child.stdout:
            output.extend(data)
            if len(output) > most_bytes:
                nursery.cancel_scope.cancel()
        status = await child.wait()
        # A helper that it left running, such as ssh's, may hold stderr open.
        nursery.cancel_scope.relative_deadline = 0.5
    return Finished(status, bytes(output), errors.decode(errors="replace").strip())


async def read_lines(stream: trio.abc.ReceiveStream, take: Callable[[bytes], None]) -> None:
    """Pass on blocks of whole lines until the stream ends. Only the LF byte ends a line."""
    unfinished = bytearray()
    async for data in stream:
        lines, newline, rest = data.rpartition(b"\n")
        if newline:
            take(bytes(unfinished + lines))
            unfinished.clear()
        if len(unfinished) < LONGEST_LINE:
            unfinished += rest
    if unfinished:
        take(bytes(unfinished))
