"""Listing a tree, and copying what was listed. It follows no symlink. Call it in a trio thread."""

# With tens of thousands of files, pathlib costs as much as the copy.
# ruff: noqa: PTH102, PTH115, PTH211

import fcntl
import os
import shutil
import stat
from collections.abc import Collection, Iterable
from pathlib import Path

import trio

SPARE_BYTES = 1024**3  # of the disk, which a copy leaves free
_FICLONE = 0x40049409

Listing = dict[str, os.stat_result]


def list_tree(top: Path, skipped: Collection[str] = ()) -> Listing:
    """List the files, folders and symlinks in a tree, parents first."""
    listing: Listing = {}
    pending = [""] if top.is_dir() else []
    while pending:
        trio.from_thread.check_cancelled()
        prefix = pending.pop()
        with os.scandir(f"{top}/{prefix}") as entries:
            for entry in entries:
                name = prefix + entry.name
                status = entry.stat(follow_symlinks=False)
                kind = stat.S_IFMT(status.st_mode)
                if name not in skipped and kind in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                    listing[name] = status
                    if kind == stat.S_IFDIR:
                        pending.append(f"{name}/")
    return listing


def size_of(statuses: Iterable[os.stat_result]) -> int:
    """Add up the sizes of the files among these entries."""
    return sum(status.st_size for status in statuses if stat.S_ISREG(status.st_mode))


def require_room(place: Path, size: int) -> None:
    """Raise `OSError` unless a copy of this size leaves `SPARE_BYTES` free."""
    if size and shutil.disk_usage(place).free - size < SPARE_BYTES:
        raise OSError(f"a copy would leave under {SPARE_BYTES // 1024**3} GiB of the disk free")


def copy_listed(
    listing: Listing, source: Path, destination: Path, *, hard_links: bool = False
) -> None:
    """Copy the listed entries with their times, or make hard links to the files.

    Only a folder may be there already.
    """
    origins = f"{source}/"
    copies = f"{destination}/"
    for name, status in listing.items():
        trio.from_thread.check_cancelled()
        origin = origins + name
        copy = copies + name
        times = (status.st_atime_ns, status.st_mtime_ns)
        if stat.S_ISDIR(status.st_mode):
            _make_folder(copy, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(origin), copy)
            os.utime(copy, ns=times, follow_symlinks=False)
        elif hard_links:
            os.link(origin, copy)
        else:
            _copy_file(origin, copy, status, times)


def _make_folder(path: str, mode: int) -> None:
    try:
        os.mkdir(path, mode)
    except FileExistsError:
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            raise


def _copy_file(origin: str, copy: str, status: os.stat_result, times: tuple[int, int]) -> None:
    """Copy a file. On Btrfs and XFS the two share their blocks until one is written."""
    with open(origin, "rb", buffering=0) as reader, open(copy, "xb", buffering=0) as writer:  # noqa: PTH123
        try:
            fcntl.ioctl(writer, _FICLONE, reader.fileno())
        except OSError:
            left = status.st_size
            while left and (sent := os.sendfile(writer.fileno(), reader.fileno(), None, left)):
                left -= sent
        os.fchmod(writer.fileno(), status.st_mode & 0o777)
        os.utime(writer.fileno(), ns=times)
