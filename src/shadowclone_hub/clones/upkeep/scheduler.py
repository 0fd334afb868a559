"""`reconcile`: the one place that starts runners. Any process may call it, at any time."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from shadowclone_hub.base.home import Home, private
from shadowclone_hub.base.locks import FileLock, is_held
from shadowclone_hub.clones.environment import MARK, RUNNER
from shadowclone_hub.clones.store.clones import Store
from shadowclone_hub.clones.store.states import Ending
from shadowclone_hub.tools.results import State

MOST_RESCUES = 5
_UNSAVED = "No runner lived to save it (see state/logs/runners.log), so its workspace is kept."


def clone_lock(home: Home, id: str) -> Path:
    """Held by a clone's runner for its whole life, and by the janitor."""
    return home.lock_file(f"clone-{id}")


def scheduling(home: Home) -> FileLock:
    return FileLock.wait_for(home.lock_file("reconcile"))


def reconcile(home: Home, store: Store) -> None:
    """Have dead clones saved and marked, and start queued ones while there are slots."""
    if not store.unfinished():
        return
    with scheduling(home):
        for id, state in store.unfinished():
            if state != State.QUEUED and not is_held(clone_lock(home, id)):
                _rescue(home, store, id)
        clones = store.unfinished()
        free = store.settings().max_clones - sum(state == State.WORKING for _, state in clones)
        for id in [id for id, state in clones if state == State.QUEUED][: max(free, 0)]:
            # Marked after the start: if we die in between, the runner marks itself.
            if _start_runner(home, id):
                store.launch(id)


def _rescue(home: Home, store: Store, id: str) -> None:
    with store.db.transaction():
        clone = store.clone(id)
        if clone.state not in (State.WORKING, State.WAITING):
            return  # its runner ended it just now
        store.call_off(id, clone.ending or State.INTERRUPTED)
        store.update(id, rescues=clone.rescues + 1)
        if clone.rescues >= MOST_RESCUES:
            store.update(id, unsaved=_UNSAVED, wake=False)
            store.finish(id, Ending(State.INTERRUPTED))
            return
    _start_runner(home, id)


def _start_runner(home: Home, id: str) -> bool:
    """It inherits the lock, so there is no moment in which it lives and looks dead."""
    lock = FileLock.take(clone_lock(home, id))
    if lock is None:
        return False  # whoever holds it reconciles when done
    with lock, open(home.logs / "runners.log", "ab", opener=private) as errors:
        module = "shadowclone_hub.clones.runner"
        runner = subprocess.Popen(
            [sys.executable, "-P", "-m", module, home.root, id, str(lock.descriptor)],
            env={**os.environ, MARK: RUNNER},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=errors,
            stderr=errors,
            pass_fds=[lock.descriptor],
            start_new_session=True,
        )
    threading.Thread(target=runner.wait, daemon=True).start()  # or it would linger as a zombie
    return True
