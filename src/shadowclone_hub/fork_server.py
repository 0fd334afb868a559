"""`python -m shadowclone_hub.fork_server SOCKET_DESCRIPTOR`

It imports a runner's code once, and forks a runner for each `Launch` that its node sends. It has
one thread, opens no database and holds no work, so it may be killed at any time. It leaves with its
node, or once it has been idle for as long as the last launch said.
"""

import contextlib
import gc
import os
import select
import signal
import socket
import sys
from pathlib import Path

from shadowclone_hub.base.data import structure_json
from shadowclone_hub.clones.launcher import Launch
from shadowclone_hub.runner.__main__ import main as run_clone
from shadowclone_hub.runner.warming import warm_up
from shadowclone_hub.sandbox import join_memory_cap, with_memory_cap

_MOST_LAUNCH_BYTES = 1024 * 1024
_MOST_IDLE_SECONDS = 24 * 3600
# Where `arg_start` and `arg_end` stand in /proc/self/stat, after the program's name.
_ARGUMENTS_FIELDS = slice(45, 47)


def main(descriptor: str) -> None:
    """Fork runners until it is time to leave. In each of them, run its clone."""
    warm_up(os.environ)
    gc.freeze()  # or a fork would copy each page that the collector walks
    signal.signal(signal.SIGCHLD, _reap)
    with socket.socket(fileno=int(descriptor)) as node:
        forked = _serve(node)
    if forked:
        run_clone(*_become_runner(*forked))
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)  # Python's own exit would copy most of the shared pages, only to free them


def _serve(node: socket.socket) -> tuple[Launch, int, int] | None:
    """Return None in the server, and in each fork its launch, its lock and its log."""
    idle_seconds = None
    while True:
        if not select.select([node], [], [], idle_seconds)[0]:
            node.shutdown(socket.SHUT_RD)  # what has come is still read, and no more is taken
        message, descriptors, _, _ = socket.recv_fds(node, _MOST_LAUNCH_BYTES, 2)
        if not message:
            return None
        launch = structure_json(message, Launch)
        lock, errors = descriptors
        if os.fork() == 0:
            return launch, lock, errors
        os.close(lock)
        os.close(errors)
        idle_seconds = min(launch.idle_seconds, _MOST_IDLE_SECONDS)


def _reap(*_: object) -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _become_runner(launch: Launch, lock: int, errors: int) -> list[str]:
    """Make this fork what a new program would be, and return the runner's three arguments."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    os.dup2(errors, sys.stdout.fileno())
    os.dup2(errors, sys.stderr.fileno())
    os.close(errors)
    os.environ.clear()
    os.environ.update(launch.env)
    argv = [*launch.argv, str(lock)]
    if not (_show_arguments(argv) and join_memory_cap(launch.env)):
        os.set_inheritable(lock, True)
        capped = with_memory_cap(argv, launch.env)
        os.execv(capped[0], capped)
    return argv[-3:]


def _show_arguments(argv: list[str]) -> bool:
    """Write these over this process's own, since an upgrade and `ps` know a runner by them."""
    shown = b"\0".join(map(os.fsencode, argv))
    try:
        status = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        start, end = map(int, status[_ARGUMENTS_FIELDS])
        if len(shown) >= end - start:
            return False
        with Path("/proc/self/mem").open("r+b", buffering=0) as memory:
            memory.seek(start)
            memory.write(shown.ljust(end - start - 1))
    except OSError:
        return False
    return True


if __name__ == "__main__":
    main(*sys.argv[1:])
