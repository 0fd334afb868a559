"""What a home takes on disk."""

import contextlib
import os
import time
from collections import Counter

import attrs

from shadowclone_hub.base.home import Home

_SECONDS = 5
_BLOCK_BYTES = 512  # the unit of `st_blocks`
_KINDS = {
    **dict.fromkeys(("work", "objects", "sandboxes", "agents", "set-aside"), "clones"),
    **dict.fromkeys(("caches", "stores"), "caches"),
}


@attrs.frozen
class DiskUse:
    """Bytes, as `du` counts them. So blocks that reflinked copies share count for each."""

    total: int
    clones: int  # their workspaces, homes and conversations
    caches: int  # what clones share: git's objects, downloads and the kept copies of setups
    is_complete: bool  # if not, counting took too long, and the home takes more


def disk_use(home: Home) -> DiskUse:
    """Count the blocks of all that is in a home, for a few seconds at most."""
    deadline = time.monotonic() + _SECONDS
    sizes = Counter[str]()
    linked: set[tuple[int, int]] = set()
    pending = [(str(home.root), "")]
    if home.work_entry.is_symlink():
        pending.append((str(home.work), "clones"))
    while pending and time.monotonic() < deadline:
        folder, kind = pending.pop()
        # A clone may be at work there, or have closed a folder.
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                its_kind = kind or _KINDS.get(entry.name, "other")
                status = entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, its_kind))
                elif status.st_nlink > 1:
                    if (status.st_dev, status.st_ino) in linked:
                        continue
                    linked.add((status.st_dev, status.st_ino))
                sizes[its_kind] += status.st_blocks * _BLOCK_BYTES
    return DiskUse(sizes.total(), sizes["clones"], sizes["caches"], is_complete=not pending)
