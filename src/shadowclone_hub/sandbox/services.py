"""Services, such as a database: commands that run in a sandbox beside whatever works there."""

import contextlib
import os
import signal
from collections.abc import AsyncIterator, Callable, Sequence

import attrs
import trio

from shadowclone_hub.base.nurseries import helpers
from shadowclone_hub.base.programs import Child, Lines, started
from shadowclone_hub.sandbox.environment import project_variables
from shadowclone_hub.sandbox.policy import Sandbox, Variables

READY_SECONDS = 10
_POLL_SECONDS = 0.05
_FAREWELL_SECONDS = 2
# More than is ever shown, so that the cut cannot leave the end of a secret in what is.
_TAIL_BYTES = 64 * 1024


@attrs.frozen
class FailedService:
    """A service that exited with an error."""

    script: str
    status: int
    output: bytes  # the end of it


@contextlib.asynccontextmanager
async def started_services(
    command_sandbox: Sandbox,
    scripts: Sequence[str],
    on_output: Callable[[bytes], object],
    on_failure: Callable[[FailedService], object],
) -> AsyncIterator[None]:
    """Start these shell scripts in order, each once the one before is ready. Leaving ends them.

    One is ready when it listens, or after `READY_SECONDS`. One that fails holds nothing up.
    """
    if not scripts:
        yield
        return
    variables = await trio.to_thread.run_sync(project_variables, command_sandbox.policy)
    async with helpers() as nursery:
        for script in scripts:
            service = _Service(command_sandbox, script, on_output, on_failure)
            others = await command_sandbox.listeners()
            nursery.start_soon(service.run, variables)
            with trio.move_on_after(READY_SECONDS):
                while not (service.has_failed or await command_sandbox.listeners() - others):
                    await trio.sleep(_POLL_SECONDS)
        yield


@attrs.define
class _Service:
    command_sandbox: Sandbox
    script: str
    on_output: Callable[[bytes], object]
    on_failure: Callable[[FailedService], object]
    has_failed: bool = False
    _tail: bytes = b""

    async def run(self, variables: Variables) -> None:
        """Run it until cancelled. If it exits with 0, it has left a daemon, whose log we read."""
        command = self.command_sandbox.command(["/bin/sh", "-c", self.script], variables)
        async with started(command) as child, trio.open_nursery() as readers:
            readers.start_soon(self._read, child.stdout)
            readers.start_soon(self._read, child.stderr)
            await child.stdin.aclose()
            try:
                status = await child.wait()
            except trio.Cancelled:
                await self._let_it_leave(child)
                raise
            if status != 0:  # something that it started may hold the pipes open
                readers.cancel_scope.relative_deadline = 1
        if status != 0:
            self.on_failure(FailedService(self.script, status, self._tail))
            self.has_failed = True

    async def _read(self, stream: trio.abc.ReceiveStream) -> None:
        async for block in Lines(stream):
            self._tail = (self._tail + block + b"\n")[-_TAIL_BYTES:]
            self.on_output(block)

    async def _let_it_leave(self, child: Child) -> None:
        """Ask an unconfined service to end, since its lock files and its port outlast a kill."""
        if self.command_sandbox.policy.confined:
            return
        with trio.move_on_after(_FAREWELL_SECONDS, shield=True), contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGTERM)
            await child.wait()
            while True:  # the shell may end before the rest of its group
                os.killpg(child.pid, 0)
                await trio.sleep(_POLL_SECONDS)
