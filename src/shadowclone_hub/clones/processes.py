"""Ends every process that a clone started, wherever it went.

Each carries the clone's id in its environment, which finds it after its runner died. One that
drops that tag is found as a descendant, and on Linux the runner adopts its orphans.
"""

import contextlib
import ctypes
import os
import signal
import sys
from collections import defaultdict
from pathlib import Path

import psutil
import trio

from shadowclone_hub.base.environment import PROCESS_TAG
from shadowclone_hub.system import awake

_GRACE_SECONDS = 1
_GIVE_UP_SECONDS = 3
_MOST_FREEZES = 10
_PR_SET_CHILD_SUBREAPER = 36
# On macOS, psutil also raises the last two for a process that is starting or ending.
_UNREADABLE = (psutil.Error, SystemError, OSError)


def adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


async def end_processes(clone_id: str, *, as_its_runner: bool = True) -> None:
    """End a clone's processes, gently at first. A runner's own children count as the clone's."""
    parent = os.getpid() if as_its_runner else None
    if _is_plainly_gone(clone_id):
        return
    known: set[psutil.Process] = set()
    with trio.move_on_after(_GRACE_SECONDS, shield=True):
        while living := _living(clone_id, parent, known):
            _signal(living - known, signal.SIGTERM)
            known |= living
            await trio.sleep(0.05)
        return
    with trio.move_on_after(_GIVE_UP_SECONDS, shield=True):
        while living := _frozen(clone_id, parent, known):
            _signal(living, signal.SIGKILL)
            known |= living
            await trio.sleep(0.05)


def _is_plainly_gone(clone_id: str) -> bool:
    """Tell the usual case apart quickly, since a search costs 30 ms on a machine in use."""
    if sys.platform != "linux":
        return False
    tag = f"{PROCESS_TAG}={clone_id}".encode()
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if tag in Path(f"/proc/{pid}/environ").read_bytes():
                return False
    return all(child.pid in awake.helpers for child in psutil.Process().children())


def _frozen(clone_id: str, runner: int | None, known: set[psutil.Process]) -> set[psutil.Process]:
    """Stop them all before any is killed, or the rest would fill each free place anew."""
    frozen: set[psutil.Process] = set()
    for _ in range(_MOST_FREEZES):
        if not (new := _living(clone_id, runner, known | frozen) - frozen):
            break
        _signal(new, signal.SIGSTOP)
        frozen |= new
    return frozen


def _signal(processes: set[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(*_UNREADABLE):
            process.send_signal(number)


def _living(clone_id: str, runner: int | None, known: set[psutil.Process]) -> set[psutil.Process]:
    children = defaultdict(list)
    found = []
    spared = {os.getpid(), *awake.helpers}
    for pid in psutil.pids():
        with contextlib.suppress(*_UNREADABLE):
            process = psutil.Process(pid)
            with process.oneshot():
                parent = process.ppid()
                is_zombie = process.status() == psutil.STATUS_ZOMBIE
            if is_zombie:
                if parent == runner:
                    os.waitpid(pid, os.WNOHANG)
            elif (tag := _tag_of(process)) in (None, clone_id) and pid not in spared:
                children[parent].append(process)
                if tag or parent == runner or process in known:
                    found.append(process)
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return set(found)


def _tag_of(process: psutil.Process) -> str | None:
    try:
        return process.environ().get(PROCESS_TAG)
    except _UNREADABLE:
        return None
