"""Free disk space, and a reserve that is given up so that a stop can still be recorded."""

import contextlib
import os
import shutil
from pathlib import Path

from shadowclone_hub.base.home import Home, private

LEAST_FREE_BYTES = 100_000_000
LOW_DISK = f"Under {LEAST_FREE_BYTES // 10**6} MB of disk is free on this node."
FULL_BYTES = 1_000_000
_PORTION_BYTES = 2 * 1024 * 1024
_RESERVE_BYTES = 4 * _PORTION_BYTES
_BLOCK_BYTES = 64 * 1024


def free_bytes(home: Home) -> int:
    return shutil.disk_usage(home.root).free


def is_low_on_disk(home: Home) -> bool:
    return free_bytes(home) < LEAST_FREE_BYTES


def keep_reserve(home: Home) -> None:
    if not is_low_on_disk(home):
        with contextlib.suppress(OSError), open(_reserve(home), "ab", opener=private) as file:
            while (missing := _RESERVE_BYTES - file.seek(0, os.SEEK_END)) > 0:
                # Random, since some file systems compress.
                file.write(os.urandom(min(missing, _BLOCK_BYTES)))


def release_reserve(home: Home) -> None:
    """One portion of it, so that a save cannot use up what the record of its end needs."""
    with contextlib.suppress(OSError):
        os.truncate(_reserve(home), max(_reserve(home).stat().st_size - _PORTION_BYTES, 0))


def release_reserve_if_full(home: Home) -> None:
    if free_bytes(home) < FULL_BYTES:
        release_reserve(home)


def _reserve(home: Home) -> Path:
    return home.state / "reserve"
