"""A command as a value, and what comes of running it."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line


class ProgramFailed(OwnerError):
    """A program crashed, was killed or complained, which is never the same as answering "no"."""


class Overdue(ProgramFailed):
    """A program was ended for taking too long, so it may have done its work."""


@attrs.frozen
class Piped:
    """An argument that becomes the number of a descriptor, from which these few bytes are read."""

    data: bytes = attrs.field(repr=False)


Word = str | Path | Piped


class Process(Protocol):
    """A command that has started."""

    @property
    def pid(self) -> int:
        """The process of this machine that runs it."""

    async def wait(self) -> int:
        """Wait until it has ended, and return its exit status, or minus the signal's number."""


class Starter(Protocol):
    """Starts commands somewhere else than directly on this machine, such as in a sandbox."""

    def start(
        self, command: "Command", streams: Sequence[int]
    ) -> contextlib.AbstractAsyncContextManager[Process]:
        """Start it with these descriptors as stdin, stdout and stderr. On leaving, it is killed."""


@attrs.frozen
class Command:
    """A program with its arguments, and where it runs. `run` and `started` run it."""

    argv: Sequence[Word]
    env: Mapping[str, str] = attrs.field(repr=False)
    cwd: Path = Path("/")
    pass_fds: Sequence[int] = ()
    launcher: Sequence[str | Path] = ()  # words before `argv`, which set limits and then exec it
    starter: Starter | None = None  # None makes it a child of this process


@attrs.frozen
class Child:
    """A running command, with pipes to its standard streams."""

    stdin: trio.abc.SendStream
    stdout: trio.abc.ReceiveStream
    stderr: trio.abc.ReceiveStream
    _process: Process

    @property
    def pid(self) -> int:
        """The process of this machine that runs it."""
        return self._process.pid

    async def wait(self) -> int:
        """Wait until it has ended, and return its exit status, or minus the signal's number."""
        return await self._process.wait()


@attrs.frozen
class Finished:
    """How a command ended, and what it wrote."""

    status: int | None  # None if it was ended for writing too much
    stdout: bytes
    stderr: str

    @property
    def ok(self) -> bool:
        """Whether it exited with status 0."""
        return self.status == 0

    @property
    def text(self) -> str:
        """Its output as text."""
        return self.stdout.decode(errors="replace")

    @property
    def complaint(self) -> str:
        """Why it failed, in one line: what it said, or else how it ended."""
        if self.status is None:
            return "it wrote too much"
        ended = f"exit status {self.status}" if self.status >= 0 else f"signal {-self.status}"
        return one_line(self.stderr or self.text, 400).rstrip(".") or ended

    def output(self, what: str) -> bytes:
        """Return what it wrote, or raise `ProgramFailed` if it failed."""
        if not self.ok:
            raise ProgramFailed(f"{what} failed: {self.complaint}.")
        return self.stdout

    def answer(self, what: str, no: int = 1) -> bytes | None:
        """Like `output`, but None for the one status by which this program says "no"."""
        return None if self.status == no else self.output(what)
