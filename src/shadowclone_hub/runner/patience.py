"""Waiting for a lock, which a stop cuts short, and for git, which it must not."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import FileLock

_POLL_SECONDS = 0.1
_GIT_SECONDS = 600


async def lock_when_free(path: Path) -> FileLock:
    """Wait until a lock is free, and take it. Only a cancel ends the wait, as at max-minutes."""
    while not (lock := FileLock.take(path, patience=0)):
        await trio.sleep(_POLL_SECONDS)
    return lock


@contextlib.contextmanager
def letting_git_finish() -> Iterator[None]:
    """Shield a block from a stop, and raise `OwnerError` if it takes far too long.

    A git that is killed leaves its lock in the owner's repository, or its work half done.
    """
    with trio.move_on_after(_GIT_SECONDS, shield=True) as patience:
        yield
    if patience.cancelled_caught:
        raise OwnerError(f"git took over {_GIT_SECONDS} s.")
