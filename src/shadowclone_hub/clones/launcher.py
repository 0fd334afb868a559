"""Starts a runner's process, which is handed its clone's lock.

So there is no moment in which a runner lives and looks dead. Most of a runner's start is imports,
so on Linux a `serve` or `link` has its runners forked by a *fork server*, which has made those.
"""

import contextlib
import json
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

import attrs

from shadowclone_hub.base.environment import RUNNER_TAG
from shadowclone_hub.base.home import Home, private
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.upgrade import RUNNER_MODULE
from shadowclone_hub.sandbox import with_memory_cap

FORK_SERVER_MODULE = "shadowclone_hub.fork_server"
MOST_LOG_BYTES = 1024 * 1024
_ROOM_BESIDE_HOME = 32  # for a clone's id and a descriptor

# This process's children, kept until they have ended so that none lingers as a zombie.
_children: set[subprocess.Popen[bytes]] = set()


@attrs.frozen
class Launch:
    """What a fork server is sent, with the clone's lock and the log for errors."""

    argv: list[str]  # all but the lock's descriptor
    env: dict[str, str] = attrs.field(repr=False)
    idle_seconds: float  # after which the server leaves, if nothing else comes


@attrs.define
class ForkServer:
    """The way to a fork server, which is started whenever it is needed and has left."""

    _environ: Mapping[str, str] = attrs.field(repr=False)
    _room: int  # how long a runner's arguments may be
    _connection: socket.socket | None = None
    _lock: threading.Lock = attrs.Factory(threading.Lock)

    def fork(self, launch: Launch, lock: FileLock, errors: IO[bytes]) -> None:
        """Hand over a launch, or raise `OSError`. If the server dies with it, the lock is free."""
        message = [json.dumps(attrs.asdict(launch)).encode()]
        descriptors = [lock.descriptor, errors.fileno()]
        with self._lock:
            if self._connection:
                with contextlib.suppress(ConnectionError):
                    socket.send_fds(self._connection, message, descriptors)
                    return
            socket.send_fds(self._start(errors), message, descriptors)

    def close(self) -> None:
        """Have the server leave. Its runners go on."""
        if self._connection:
            self._connection.close()
            self._connection = None

    def _start(self, errors: IO[bytes]) -> socket.socket:
        self.close()
        self._connection, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._connection.setblocking(False)  # so that a stuck server holds nobody up
        with theirs:
            argv = _python(FORK_SERVER_MODULE, str(theirs.fileno()).ljust(self._room))
            _spawn(argv, self._environ, theirs.fileno(), errors)
        return self._connection


@attrs.define
class Launcher:
    """Starts runners, as new programs unless it has a fork server."""

    fork_server: ForkServer | None = None

    @contextlib.contextmanager
    def forking(self, home: Home, environ: Mapping[str, str]) -> Iterator[None]:
        """Use a fork server during the block. On macOS a fork is not safe without an exec."""
        server = ForkServer(environ, len(bytes(home.root)) + _ROOM_BESIDE_HOME)
        before = self.fork_server
        self.fork_server = server if sys.platform == "linux" else None
        try:
            yield
        finally:
            self.fork_server = before
            server.close()

    def launch(
        self, home: Home, id: str, lock: FileLock, environ: Mapping[str, str], idle_seconds: float
    ) -> None:
        """Start a clone's runner. The caller then lets go of the lock."""
        argv = _python(RUNNER_MODULE, str(home.root), id)
        with _error_log(home) as errors:
            if server := self.fork_server:
                with contextlib.suppress(OSError):
                    server.fork(Launch(argv, {**environ, **RUNNER_TAG}, idle_seconds), lock, errors)
                    return
            capped = with_memory_cap([*argv, str(lock.descriptor)], environ)
            _spawn(capped, environ, lock.descriptor, errors)


def reap() -> None:
    """Collect the runners and fork servers of this process that have ended."""
    _children.difference_update([each for each in list(_children) if each.poll() is not None])


def _python(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", module, *arguments]


def _spawn(
    argv: Sequence[str], environ: Mapping[str, str], descriptor: int, errors: IO[bytes]
) -> None:
    child = subprocess.Popen(
        argv,
        env={**environ, **RUNNER_TAG},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=errors,
        stderr=errors,
        pass_fds=[descriptor],
        start_new_session=True,
    )
    _children.add(child)


def _error_log(home: Home) -> IO[bytes]:
    file = home.logs / "runners.log"
    with contextlib.suppress(OSError):
        if file.stat().st_size > MOST_LOG_BYTES:
            file.replace(file.with_name("runners.log.1"))
    return open(file, "ab", opener=private)
