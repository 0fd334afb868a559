"""Locks that the kernel frees when their process dies, so a held lock proves a live process."""

import fcntl
import os
import time
from pathlib import Path
from typing import Self

import attrs

from shadowclone_hub.base.home import private

# `is_held` takes the lock for an instant, which must not turn a real taker away.
PROBE_SECONDS = 0.2
_RETRY_SECONDS = 0.005


@attrs.frozen
class FileLock:
    """An exclusive lock on a file, held until it is closed."""

    descriptor: int

    @classmethod
    def take(cls, path: Path, patience: float = PROBE_SECONDS) -> Self | None:
        """Take the lock, or return None if another still holds it after `patience` seconds."""
        descriptor = private(path, os.O_RDWR | os.O_CREAT)
        deadline = time.monotonic() + patience
        while not _try(descriptor, fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                os.close(descriptor)
                return None
            time.sleep(_RETRY_SECONDS)
        return cls(descriptor)

    def close(self) -> None:
        """Let go. A child that was given the descriptor goes on holding the lock."""
        os.close(self.descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def is_held(path: Path) -> bool:
    """Tell whether any process, this one included, holds the lock."""
    try:
        descriptor = private(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        return not _try(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


def _try(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
