"""Starting a command, and waiting for its end.

trio's own `open_process` forks from a worker thread. Linux tells bubblewrap that its parent died
when that *thread* ends, so these fork from the thread that runs trio.
"""

import contextlib
import math
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import attrs
import trio

from shadowclone_hub.base.programs.command import (
    Child,
    Command,
    Finished,
    Overdue,
    Piped,
    Process,
)

_MOST_ERROR_BYTES = 8192
_QUICK_SECONDS = 5


@contextlib.asynccontextmanager
async def started(
    command: Command, *, stdin: IO[bytes] | None = None, stdout: IO[bytes] | None = None
) -> AsyncIterator[Child]:
    """Start a command with no terminal. On leaving, its process group is killed."""
    start = command.starter.start if command.starter else _start_here
    async with contextlib.AsyncExitStack() as ours:
        with contextlib.ExitStack() as theirs:

            def our_end(kept: int, given: int) -> trio.lowlevel.FdStream:
                theirs.callback(os.close, given)
                stream = trio.lowlevel.FdStream(kept)
                ours.callback(stream.close)
                return stream

            their_stdin, writing = os.pipe()
            to_stdin = our_end(writing, their_stdin)
            reading, their_stdout = os.pipe()
            from_stdout = our_end(reading, their_stdout)
            reading, their_stderr = os.pipe()
            from_stderr = our_end(reading, their_stderr)
            streams = (
                stdin.fileno() if stdin else their_stdin,
                stdout.fileno() if stdout else their_stdout,
                their_stderr,
            )
            process = await ours.enter_async_context(start(command, streams))
        yield Child(to_stdin, from_stdout, from_stderr, process)


@attrs.frozen
class _LocalProcess:
    _popen: subprocess.Popen[bytes]

    @property
    def pid(self) -> int:
        return self._popen.pid

    async def wait(self) -> int:
        return await _exit_of(self._popen)


@contextlib.asynccontextmanager
async def _start_here(command: Command, streams: Sequence[int]) -> AsyncIterator[Process]:
    stdin, stdout, stderr = streams
    popen = _spawn(command, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True)
    try:
        yield _LocalProcess(popen)
    finally:
        if popen.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(popen.pid, signal.SIGKILL)
            with trio.CancelScope(shield=True):
                await _exit_of(popen)


async def run(
    command: Command,
    *,
    stdin: bytes | IO[bytes] = b"",
    stdout: IO[bytes] | None = None,
    most_bytes: int = 256 * 1024 * 1024,
    seconds: float = math.inf,
    on_line: Callable[[str], object] | None = None,
) -> Finished:
    """Run a command to its end. `on_line` gets each line of stdout as it comes.

    It is ended once it has written over `most_bytes`. Raises `OSError` if it cannot start, and
    `Overdue` after `seconds`.
    """
    with trio.move_on_after(seconds):
        return await _run(command, stdin, stdout, most_bytes, on_line)
    name = Path(str(command.argv[0])).name
    raise Overdue(f"{name} did not finish in {seconds:g} s. Check that it works by hand.")


async def _run(
    command: Command,
    stdin: bytes | IO[bytes],
    stdout: IO[bytes] | None,
    most_bytes: int,
    on_line: Callable[[str], object] | None,
) -> Finished:
    output = bytearray()
    errors = bytearray()
    status = None

    async def feed() -> None:
        with contextlib.suppress(trio.BrokenResourceError):
            async with child.stdin:
                await child.stdin.send_all(stdin if isinstance(stdin, bytes) else b"")

    async def keep_errors() -> None:
        async for data in child.stderr:
            errors.extend(data[: _MOST_ERROR_BYTES - len(errors)])

    reported = 0
    source = None if isinstance(stdin, bytes) else stdin
    async with (
        started(command, stdin=source, stdout=stdout) as child,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(feed)
        nursery.start_soon(keep_errors)
        async for data in child.stdout:
            output.extend(data)
            while on_line and output.find(b"\n", reported) >= 0:
                end = output.index(b"\n", reported) + 1
                on_line(output[reported:end].decode(errors="replace").rstrip())
                reported = end
            if len(output) > most_bytes:
                nursery.cancel_scope.cancel()
        status = await child.wait()
        # A helper that it left running, such as ssh's, may hold stderr open.
        nursery.cancel_scope.relative_deadline = 0.5
    return Finished(status, bytes(output), errors.decode(errors="replace").strip())


async def run_at_terminal(command: Command) -> int:
    """Run a command on this process's own terminal, whose Ctrl-C is then meant for it alone."""
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGQUIT):
        process = _spawn(command)
        try:
            return await _exit_of(process)
        finally:
            process.terminate()


def quick_output(command: Command) -> str:
    """Return what a quick program writes, or nothing if it fails. For code that cannot await."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with contextlib.suppress(OSError), _spawn(command, **streams) as process:
        try:
            output = process.communicate(timeout=_QUICK_SECONDS)[0]
        except subprocess.TimeoutExpired:
            process.kill()
        else:
            return output.decode(errors="replace") if process.returncode == 0 else ""
    return ""


def _spawn(command: Command, **options: Any) -> subprocess.Popen[bytes]:
    if command.starter:
        raise ValueError("Only `run` and `started` take a command that has a starter.")
    with contextlib.ExitStack() as stack:
        argv = [*command.launcher]
        descriptors = [*command.pass_fds]
        for word in command.argv:
            if isinstance(word, Piped):
                descriptors.append(stack.enter_context(_pipe_with(word.data)))
                argv.append(str(descriptors[-1]))
            else:
                argv.append(word)
        return subprocess.Popen(
            argv,
            env=command.env,
            cwd=command.cwd,
            pass_fds=descriptors,
            **options,
        )


@contextlib.contextmanager
def _pipe_with(data: bytes) -> Iterator[int]:
    """Yield a descriptor from which these few bytes can be read."""
    reading, writing = os.pipe()
    try:
        with os.fdopen(writing, "wb") as file:
            file.write(data)
        yield reading
    finally:
        os.close(reading)


async def _exit_of(process: subprocess.Popen[bytes]) -> int:
    """Wait until a child has ended, and return its status."""
    # macOS and some builds of Python have no pidfd_open, and wait in a thread.
    if process.poll() is None and sys.platform == "linux" and hasattr(os, "pidfd_open"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            pidfd = os.pidfd_open(process.pid)  # an old kernel refuses it
            stack.callback(os.close, pidfd)
            await trio.lowlevel.wait_readable(pidfd)
    status = process.poll()
    if status is not None:
        return status
    return await trio.to_thread.run_sync(process.wait, abandon_on_cancel=True)
