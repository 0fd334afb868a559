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
    """Return how much is free on the disk that holds the home."""
    return shutil.disk_usage(home.root).free


def is_low_on_disk(home: Home) -> bool:
    """Tell whether less than `LEAST_FREE_BYTES` is free."""
    return free_bytes(home) < LEAST_FREE_BYTES


def keep_reserve(home: Home) -> None:
    """Fill the reserve file to its full size, unless the disk is low."""
    if is_low_on_disk(home):
        return
    with contextlib.suppress(OSError), open(_reserve(home), "ab", opener=private) as file:
        missing = _RESERVE_BYTES - file.seek(0, os.SEEK_END)
        while missing > 0:
            # Random, since some file systems compress.
            missing -= file.write(os.urandom(min(missing, _BLOCK_BYTES)))


def release_reserve(home: Home) -> None:
    """Free one portion of the reserve.

    Only one, so that a save cannot use up what the record of its end needs.
    """
    with contextlib.suppress(OSError):
        size = _reserve(home).stat().st_size
        os.truncate(_reserve(home), max(size - _PORTION_BYTES, 0))


def release_reserve_if_full(home: Home) -> None:
    """Free one portion of the reserve if the disk is all but full."""
    if free_bytes(home) < FULL_BYTES:
        release_reserve(home)


def _reserve(home: Home) -> Path:
    return home.state / "reserve"
