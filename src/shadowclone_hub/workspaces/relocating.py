"""Moving what a setup left to another clone, although it names the workspace that it was made in.

A virtual environment does, in its scripts and its editable installs. All that tells two workspaces'
paths apart is the clone's id, which is random and always as long. So we replace the id where that
is known to be right, and otherwise the output is not reused.
"""

import os
import stat
from pathlib import Path

import trio

from shadowclone_hub.base.copying import Listing

_BLOCK_BYTES = 1024 * 1024
# The home's caches and logs. Every clone gets them from the package cache, whatever they name.
_CACHES = (".cache/", ".npm/")
_BUILD_ENVIRONMENTS = ".cache/uv/"


class NotReusable(Exception):
    """What a setup left would not work for another clone. The text says why."""


def paths_that_name(top: Path, listing: Listing, clone_id: str) -> list[str]:
    """List the entries that `rename_in` must change, or raise `NotReusable` if it cannot."""
    naming = []
    for name, status in listing.items():
        if clone_id in name:
            raise NotReusable(f"{name} is named after its workspace")
        if _holds(f"{top}/{name}", status, clone_id.encode()):
            is_binary = stat.S_ISREG(status.st_mode) and _holds(f"{top}/{name}", status, b"\0")
            # Python's bytecode has no checksum. Any other format may have one.
            if is_binary and not name.endswith(".pyc"):
                raise NotReusable(f"{name} names its workspace, and is no text")
            naming.append(name)
    return naming


def require_movable_home(home: Path, listing: Listing, clone_id: str) -> None:
    """Raise `NotReusable` if something was installed in the home for this workspace alone."""
    for name, status in listing.items():
        # Poetry, Pipenv and Hatch find theirs by a hash of the workspace's path.
        if name.endswith("/pyvenv.cfg") and not name.startswith(_BUILD_ENVIRONMENTS):
            raise NotReusable(f"~/{name} is a virtual environment outside the workspace")
        if not name.startswith(_CACHES) and _holds(f"{home}/{name}", status, clone_id.encode()):
            raise NotReusable(f"~/{name} names its workspace")


def rename_in(path: Path, old_id: str, new_id: str) -> None:
    """Replace one clone's id by another's in a file or a symlink, which keeps its times."""
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        target = str(path.readlink())
        path.unlink()
        path.symlink_to(target.replace(old_id, new_id))
    else:
        content = path.read_bytes()
        path.unlink()  # it may be read-only
        path.write_bytes(content.replace(old_id.encode(), new_id.encode()))
        path.chmod(stat.S_IMODE(status.st_mode))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _holds(path: str, status: os.stat_result, wanted: bytes) -> bool:
    """Say whether a file's content or a symlink's target holds these bytes."""
    if stat.S_ISLNK(status.st_mode):
        return wanted in os.fsencode(os.readlink(path))  # noqa: PTH115
    if not stat.S_ISREG(status.st_mode):
        return False
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        overlap = b""
        while block := file.read(min(status.st_size, _BLOCK_BYTES)):
            trio.from_thread.check_cancelled()
            if wanted in overlap + block:
                return True
            overlap = block[-len(wanted) :]
    return False
