"""Waiting for a `FileLock` under trio. It stands apart, since a terminal's reads load no trio."""

from pathlib import Path

import trio

from shadowclone_hub.base.locks import FileLock


async def lock_when_free(path: Path, poll_seconds: float = 0.1) -> FileLock:
    """Wait until a lock is free, and take it. Only a cancel ends the wait, as at a deadline."""
    while not (lock := FileLock.take(path, patience=0)):
        await trio.sleep(poll_seconds)
    return lock
