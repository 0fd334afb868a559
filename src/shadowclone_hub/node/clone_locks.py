"""A clone's lock, for a call that works on its folders while no runner does."""

import trio

from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.model.refusal import Code, Refusal

# For a runner that has ended its clone and is about to leave.
RUNNER_LEAVES_SECONDS = 5
# For that, or for another call that saves the clone's work.
LOCK_SECONDS = 20


async def take_lock(home: Home, id: str, patience: float) -> FileLock | None:
    """Take a clone's lock, or return None if another still holds it after `patience` seconds."""
    return await trio.to_thread.run_sync(FileLock.take, home.clone_lock(id), patience)


async def require_lock(home: Home, id: str, patience: float = LOCK_SECONDS) -> FileLock:
    """Take a clone's lock, or raise `Refusal`."""
    lock = await take_lock(home, id, patience)
    if lock is None:
        raise in_use(id)
    return lock


def in_use(id: str) -> Refusal:
    """Return the refusal for a clone whose lock could not be had."""
    return Refusal(Code.LIMIT, f"Another program is working on {id}. Try again in a moment.")
