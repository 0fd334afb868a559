"""Root's commands have no capabilities, but still own root's files and the host's devices."""

import contextlib
import functools
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from shadowclone_hub.sandbox import inside


@functools.cache
def private_files() -> tuple[Path, ...]:
    """As root, list the settings that others cannot read, such as /etc/shadow and host keys."""
    if os.geteuid() != 0:
        return ()
    return tuple(path for top in ("/etc", "/usr/local/etc") for path in _closed_to_others(top))


def device_guard() -> list[str | Path]:
    """As root, return the words to put before bubblewrap's, which protect the host's devices."""
    return [inside.PYTHON, "-IS", "-c", inside.DEVICES] if os.geteuid() == 0 else []


def _closed_to_others(top: str) -> Iterator[Path]:
    """Yield the outermost files and folders below `top` that others cannot read."""
    folders = [top]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):  # which must not end the search
                    if entry.is_symlink():  # anyone may read one, and /etc has hundreds
                        continue
                    if not entry.stat().st_mode & stat.S_IROTH:
                        yield Path(entry)
                    elif entry.is_dir():
                        folders.append(entry.path)
