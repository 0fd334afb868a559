"""A node's environment, so that it does not matter which process starts a runner.

Only the variables that clones and our own programs get are written down. The rest, which a hook or
a helper of the owner's may need, stays in the memory of the running `serve` or `link`.
"""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from shadowclone_hub.base.data import Malformed, structure_json
from shadowclone_hub.base.home import Home, write_private
from shadowclone_hub.base.locks import FileLock, is_held

# The variable that holds the id of the clone that a process belongs to.
PROCESS_TAG = "SHADOWCLONE_HUB_CLONE"
# For a runner and its helpers, which no clone's end takes along, even if that clone started them.
RUNNER_TAG = {PROCESS_TAG: "runner"}
# A service's file sets these two for its job alone.
SERVICE_VARIABLE = "SHADOWCLONE_HUB_SERVICE"
# A link's file names here the exit status after which its manager does not start it again.
FINAL_STATUS_VARIABLE = "SHADOWCLONE_HUB_FINAL_STATUS"


def record_environment(home: Home, chosen: Mapping[str, str]) -> None:
    """Write down the chosen variables, for runners that start while no hub or link runs."""
    if recorded_environment(home) != dict(chosen):
        write_private(home.environment_file, json.dumps(dict(chosen)))


@contextlib.contextmanager
def lending_environment(home: Home) -> Iterator[None]:
    """Name this process as the one whose environment is the node's."""
    with contextlib.ExitStack() as held:
        if lock := FileLock.take(_lender_lock(home)):
            held.enter_context(lock)
            with contextlib.suppress(OSError):  # on a full disk, the record serves
                os.ftruncate(lock.descriptor, 0)
                os.write(lock.descriptor, str(os.getpid()).encode())
        yield


def lent_environment(home: Home) -> dict[str, str] | None:
    """Return the environment of the running `serve` or `link`, if there is one."""
    import psutil  # slow to import, and every command imports this module

    if not is_held(_lender_lock(home)):
        return None
    try:
        lent = psutil.Process(int(_lender_lock(home).read_text())).environ()
    except (ValueError, OSError, psutil.Error):  # it is just starting or ending
        return None
    for name in (SERVICE_VARIABLE, FINAL_STATUS_VARIABLE):
        lent.pop(name, None)
    # A service reads its private variables after it has started, so only the record shows those.
    return recorded_environment(home) | lent


def node_environment(home: Home) -> dict[str, str]:
    """Return the running hub's or link's environment, else the record, else this process's."""
    return lent_environment(home) or recorded_environment(home) or inherited_environment()


def inherited_environment() -> dict[str, str]:
    """Return a copy of this process's environment."""
    return dict(os.environ)


def _lender_lock(home: Home) -> Path:
    return home.lock_file("environment")


def recorded_environment(home: Home) -> dict[str, str]:
    """Return the variables that were written down, or none if the record is lost."""
    try:
        return structure_json(home.environment_file.read_bytes(), dict[str, str])
    except (FileNotFoundError, Malformed):
        return {}
