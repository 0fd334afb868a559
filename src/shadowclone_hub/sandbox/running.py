"""A running sandbox: starting its server, and talking to that server from our own process.

`inside/server.py` is the other end, and describes what the two say to each other.
"""

import contextlib
import os
import signal
import socket
from collections.abc import AsyncIterator, Sequence

import attrs
import trio

from shadowclone_hub.base.descriptors import receive_sockets, send_descriptors
from shadowclone_hub.base.programs import Child, Command, Process, ProgramFailed, Word, started
from shadowclone_hub.base.text import one_line
from shadowclone_hub.sandbox import inside
from shadowclone_hub.sandbox.bubblewrap import for_clone, no_nesting, why_unavailable
from shadowclone_hub.sandbox.caps import Caps
from shadowclone_hub.sandbox.policy import Variables

_START_SECONDS = 60
_END_SECONDS = 10


@attrs.frozen
class ForClone:
    """What a sandbox needs if a clone's processes run in it, and not just our own commands."""

    caps: Caps
    clients: socket.socket  # listens for the clients through which an agent runs its commands
    ports: Sequence[int]  # are opened inside, and served by us


@attrs.define
class RunningSandbox:
    """A sandbox whose server is ready to run commands."""

    _bubblewrap: Child
    _control: trio.socket.SocketType
    listeners: list[tuple[int, trio.SocketListener]] = attrs.Factory(list)  # each with its port

    @property
    def pid(self) -> int:
        """The process of this machine whose child is the server."""
        return self._bubblewrap.pid

    @property
    def has_ended(self) -> bool:
        """Whether the server is gone. Once ready, it writes nothing more to the control socket."""
        with contextlib.suppress(BlockingIOError):
            return not os.read(self._control.fileno(), 1)
        return False

    @contextlib.asynccontextmanager
    async def start(self, command: Command, streams: Sequence[int]) -> AsyncIterator[Process]:
        """Start a command inside. On leaving, it and its descendants are killed if it still runs.

        Its `env` is added to the sandbox's own variables.
        """
        request = _encoded(command)
        with await self._request(b"run") as connection:
            process = _ProcessInside(self._bubblewrap.pid, connection)
            try:
                # If the sandbox has ended, `wait` says that the command was killed.
                with contextlib.suppress(ConnectionError, trio.BrokenResourceError):
                    await send_descriptors(connection, len(request).to_bytes(4), streams)
                    await trio.SocketStream(connection).send_all(request)
                yield process
            finally:
                with trio.move_on_after(_END_SECONDS, shield=True):
                    await process.kill()

    async def connect(self, port: int) -> trio.SocketStream:
        """Connect to a port on the sandbox's own loopback, or raise `OSError`."""
        if any(port == ours for ours, _ in self.listeners):
            raise ConnectionRefusedError(f"port {port} leads out of the sandbox")
        with contextlib.suppress(OSError):
            return await self._connect(b"ipv4", ("127.0.0.1", port))
        return await self._connect(b"ipv6", ("::1", port))

    async def _connect(self, family: bytes, address: tuple[str, int]) -> trio.SocketStream:
        """Have the server make a socket, which stays in its network, and connect that from here."""
        with await self._request(family) as connection:
            _, sockets = await receive_sockets(connection)
        if not sockets:
            raise ConnectionRefusedError("the sandbox has ended, or nothing listens on that port")
        with contextlib.ExitStack() as on_failure:
            await on_failure.enter_context(sockets[0]).connect(address)
            on_failure.pop_all()
        return trio.SocketStream(sockets[0])

    async def _request(self, kind: bytes) -> trio.socket.SocketType:
        """Give the server a new connection. If the server is gone, that reads as closed."""
        ours, theirs = trio.socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours)
            with contextlib.suppress(OSError, trio.ClosedResourceError):
                await send_descriptors(self._control, kind, [theirs.fileno()])
            on_failure.pop_all()
        return ours


@contextlib.asynccontextmanager
async def run_sandbox(
    bubblewrap: Sequence[Word], env: Variables, environ: Variables, clone: ForClone | None = None
) -> AsyncIterator[RunningSandbox]:
    """Start a sandbox whose commands get `env`. On leaving, every process in it has ended.

    `environ` is the node's. Raises `ProgramFailed` if the sandbox does not start.
    """
    control, theirs = trio.socket.socketpair(type=socket.SOCK_SEQPACKET)
    with control, theirs:
        argv = [*bubblewrap, *no_nesting(environ), "--as-pid-1", "--chdir", "/"]
        argv += ["--", inside.PYTHON, "-IS", "-c", inside.RUN_COMPILED, str(theirs.fileno())]
        if clone:
            argv += map(str, (clone.clients.fileno(), clone.caps.processes_in_a_sandbox))
            argv += map(str, clone.ports)
            command = for_clone(argv, env, clone.caps, (theirs.fileno(), clone.clients.fileno()))
        else:
            command = Command(argv, env, pass_fds=[theirs.fileno()])
        async with started(command) as child:
            theirs.close()
            try:
                listeners = await _wait_until_ready(child, control, environ)
                yield RunningSandbox(child, control, listeners)
            finally:
                # The kernel ends every other process before it lets the server's exit show.
                control.close()
                with trio.move_on_after(_END_SECONDS, shield=True):
                    await child.wait()


@attrs.define
class _ProcessInside:
    pid: int  # of the whole sandbox, since a process inside has no number that we could use
    _connection: trio.socket.SocketType
    _status: int | None = None

    async def wait(self) -> int:
        """Wait for its status. If the sandbox ends first, the command counts as killed."""
        if self._status is None:
            answer = b""
            with contextlib.suppress(ConnectionError):
                answer = await self._connection.recv(1)
            self._status = answer[0] if answer else -signal.SIGKILL
        return self._status

    async def kill(self) -> None:
        """Have the server kill it and its descendants, and wait until it is dead."""
        if self._status is None:
            with contextlib.suppress(OSError):
                self._connection.shutdown(socket.SHUT_WR)
            await self.wait()


def _encoded(command: Command) -> bytes:
    """Encode a command as the server reads it: folder, count of words, words and variables."""
    variables = [f"{name}={value}" for name, value in command.env.items()]
    words = [command.cwd, len(command.argv), *command.argv, *variables]
    encoded = [os.fsencode(str(word)) for word in words]
    if any(b"\0" in word for word in encoded):
        raise ValueError("embedded null byte")  # as `subprocess` does
    return b"\0".join(encoded)


async def _wait_until_ready(
    child: Child, control: trio.socket.SocketType, environ: Variables
) -> list[tuple[int, trio.SocketListener]]:
    """Give the server its code, and return the sockets that it opens inside."""
    listeners: list[tuple[int, trio.SocketListener]] = []
    complaint = b"it did not answer"
    with trio.move_on_after(_START_SECONDS):
        with contextlib.suppress(trio.BrokenResourceError):
            async with child.stdin:
                await child.stdin.send_all(inside.compiled(inside.SERVER))
        while True:
            word, sockets = await receive_sockets(control)
            if word == b"ready":
                return listeners
            if not word:
                break
            listeners += [(int(word), trio.SocketListener(each)) for each in sockets]
        complaint = bytes(await child.stderr.receive_some())
    raise ProgramFailed(
        await why_unavailable(environ)
        or f"The sandbox did not start: {one_line(complaint.decode(errors='replace'), 400)}. "
        "Check the repository's --readable and --writable paths."
    )
