"""The database writes that anyone on the internet can ask for run one at a time.

Side by side, a flood of them would fill trio's thread pool, and SQLite, whose lock is not fair,
would starve other writers, the owner's among them.
"""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import trio

from shadowclone_hub.base.errors import StorageError

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# With the database's own wait, still within the 10 s that clients give a sign-in request.
QUEUE_SECONDS = 5
_limiter = trio.lowlevel.RunVar[trio.CapacityLimiter | None]("write queue", default=None)


async def queued_write(write: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Wait for a turn, and then run a write in a thread.

    The deadline covers only the queue: a write that has begun is always seen through.
    """
    limiter = _limiter.get()
    if limiter is None:
        limiter = trio.CapacityLimiter(1)
        _limiter.set(limiter)
    with trio.move_on_after(QUEUE_SECONDS):
        return await trio.to_thread.run_sync(write, *arguments, limiter=limiter)
    raise StorageError(
        f"A sign-in waited {QUEUE_SECONDS} s for the database, which is locked or flooded. "
        "`shadowclone-hub allow` shuts a flood out."
    )
