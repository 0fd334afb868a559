"""Ends every process that a clone started, wherever it went.

Each carries the clone's id in its environment, which finds it after its runner died. One that
drops the mark is found as a descendant, because the runner adopts its orphans.
"""

import contextlib
import ctypes
import os
import sys
from collections import defaultdict

import psutil
import trio

from shadowclone_hub.clones.environment import MARK

_GRACE_SECONDS = 1
_GIVE_UP_SECONDS = 4
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


async def sweep(clone_id: str) -> None:
    """For a runner only: it ends the caller's own children too."""
    began = trio.current_time()
    warned: set[psutil.Process] = set()
    with trio.move_on_after(_GIVE_UP_SECONDS, shield=True):
        while living := _living(clone_id, warned):
            for process in living:
                with contextlib.suppress(psutil.Error):
                    if trio.current_time() - began > _GRACE_SECONDS:
                        process.kill()
                    elif process not in warned:
                        process.terminate()
            warned |= living
            await trio.sleep(0.05)


def _living(clone_id: str, known: set[psutil.Process]) -> set[psutil.Process]:
    children = defaultdict(list)
    found = []
    for process in psutil.process_iter(["ppid", "status", "environ"]):
        mark, ours = (process.info["environ"] or {}).get(MARK), process.info["ppid"] == os.getpid()
        if process.info["status"] == psutil.STATUS_ZOMBIE:
            if ours:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(process.pid, os.WNOHANG)
        elif mark in (None, clone_id):
            children[process.info["ppid"]].append(process)
            if mark or ours or process in known:
                found.append(process)
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return set(found)
