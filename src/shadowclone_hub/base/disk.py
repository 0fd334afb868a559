"""Free disk space, and a reserve that is given up so that a stop can still be recorded."""

import contextlib
import shutil
from pathlib import Path

from shadowclone_hub.base.home import Home, private

LEAST_FREE_BYTES = 100_000_000
LOW_DISK = f"Under {LEAST_FREE_BYTES // 10**6} MB of disk is free on this node."
_RESERVE_BYTES = 4 * 1024 * 1024


def is_low_on_disk(home: Home) -> bool:
    return shutil.disk_usage(home.root).free < LEAST_FREE_BYTES


def keep_reserve(home: Home) -> None:
    if not is_low_on_disk(home):
        with contextlib.suppress(OSError), open(_reserve(home), "xb", opener=private) as file:
            file.write(b"\xa5" * _RESERVE_BYTES)


def release_reserve(home: Home) -> None:
    with contextlib.suppress(OSError):
        _reserve(home).unlink()


def _reserve(home: Home) -> Path:
    return home.state / "reserve"
