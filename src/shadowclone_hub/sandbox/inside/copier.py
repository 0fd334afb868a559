"""Keeps a copy of a workspace up to date: `copier SPARE WORKSPACE COPY HOME HOME_COPY`.

It copies both folders, prints a line, and then repeats in COPY each change to WORKSPACE. Those are
real writes, so a dev server's file watcher sees them. What else is written in COPY stays, until the
same path changes in WORKSPACE. It runs inside the sandbox, since a clone controls all four folders
and may swap any entry for a symlink. It exits rather than leave under SPARE bytes of the disk free.
"""

# Whole trees are walked again and again, and pathlib would take most of that time.
# ruff: noqa: PTH103, PTH105, PTH108, PTH112, PTH114, PTH115, PTH120, PTH123, PTH211

import contextlib
import errno
import fcntl
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator

_FICLONE = 0x40049409
_PAUSE_SECONDS = 0.15
_INSTALLED_PAUSE_SECONDS = 2
_LONGEST_PAUSE_SECONDS = 10
_REST = 10  # times as long as a look took, so that a large tree is looked at less often
# Large, and seldom changed.
_INSTALLED = {".git", ".venv", "venv", "node_modules", "target", "vendor"}
# A dev server keeps its own build here, which that of an agent or a check would corrupt.
_BUILDS = {".angular", ".astro", ".next", ".nuxt", ".parcel-cache", ".svelte-kit", ".turbo"}
_BUILDS |= {".vite", ".vite-temp", "__pycache__"}
_NO_ROOM = "The disk has no room for a copy of the workspace. Free some space."

Signature = tuple[int, ...]


class Destination:
    """How files are written in a copy."""

    def __init__(self, draft: str, spare_bytes: int) -> None:
        self.draft = draft  # where a file is written before it takes its place
        self.spare_bytes = spare_bytes

    def copy_file(self, source: str, copy: str, status: os.stat_result) -> None:
        """Copy a file. On Btrfs and XFS the two share their blocks until one is written."""
        reading = os.open(source, os.O_RDONLY | os.O_NONBLOCK)  # it may be a pipe by now
        with open(reading, "rb", 0) as reader, open(copy, "xb", 0) as writer:
            try:
                fcntl.ioctl(writer, _FICLONE, reading)
            except OSError:
                disk = os.fstatvfs(writer.fileno())
                if disk.f_bavail * disk.f_frsize - status.st_size < self.spare_bytes:
                    sys.exit(_NO_ROOM)
                while os.sendfile(writer.fileno(), reader.fileno(), None, 1 << 30):
                    pass
            os.fchmod(writer.fileno(), stat.S_IMODE(status.st_mode))


class Folder:
    """A folder and its copy, with what the folder held at the last look."""

    def __init__(
        self, source: str, copy: str, to: Destination, *, is_installed: bool = False
    ) -> None:
        self.source = source
        self.copy = copy
        self.to = to
        self.is_installed = is_installed
        self.known: dict[str, Signature] = {}
        self.folders: dict[str, Folder] = {}
        self.due_at = 0.0
        self.changed_at = 0

    def update(self, *, is_first: bool) -> float:
        """Repeat the changes since the last look. Returns the time spent on installed folders."""
        spent = 0.0
        pending = [self]
        while pending:
            folder = pending.pop()
            for name, status in folder.update_entries(is_first=is_first):
                child = folder.folders[name]
                if child.is_installed and not folder.is_installed:
                    spent += child.update_if_due(status, is_first=is_first)
                else:
                    pending.append(child)
        return spent

    def update_if_due(self, status: os.stat_result, *, is_first: bool) -> float:
        """Look at an installed folder now and then, or at once if it has gained a package."""
        if time.monotonic() < self.due_at and status.st_mtime_ns == self.changed_at:
            return 0
        began = time.process_time()
        self.changed_at = status.st_mtime_ns
        self.update(is_first=is_first)
        spent = time.process_time() - began
        rest = 0 if is_first else min(_REST * spent, _LONGEST_PAUSE_SECONDS)
        self.due_at = time.monotonic() + _INSTALLED_PAUSE_SECONDS + rest
        return spent

    def update_entries(self, *, is_first: bool) -> list[tuple[str, os.stat_result]]:
        """Bring this folder's own entries up to date, and return the folders among them."""
        found = {}
        with tolerating(), os.scandir(self.source) as entries:
            for entry in entries:
                if entry.name not in _BUILDS:
                    try:  # noqa: SIM105 (a context manager would cost as much as the call)
                        found[entry.name] = entry.stat(follow_symlinks=False)
                    except OSError:
                        pass
                elif is_first and entry.is_dir(follow_symlinks=False):  # a setup may have made it
                    build = Folder(entry.path, f"{self.copy}/{entry.name}", self.to)
                    os.makedirs(build.copy, exist_ok=True)
                    build.update(is_first=True)
        for name in self.known.keys() - found.keys():
            del self.known[name]
            self.folders.pop(name, None)
            with tolerating():
                remove(f"{self.copy}/{name}")
        for name, status in found.items():
            if self.known.get(name) != (signature := signature_of(status)):
                self.known[name] = signature
                with tolerating():
                    self.copy_entry(name, status, is_first=is_first)
        return [(name, found[name]) for name in self.folders]

    def copy_entry(self, name: str, status: os.stat_result, *, is_first: bool) -> None:
        """Copy a file or a symlink, or make a folder. Sockets and the like are left out."""
        source = f"{self.source}/{name}"
        copy = f"{self.copy}/{name}"
        self.folders.pop(name, None)
        if stat.S_ISDIR(status.st_mode):
            is_installed = self.is_installed or name in _INSTALLED
            self.folders[name] = Folder(source, copy, self.to, is_installed=is_installed)
            if not is_folder(copy):
                remove(copy)
                os.makedirs(copy)
            return
        written = copy if is_first else self.to.draft  # so that no watcher reads half a file
        remove(written)
        if not is_first:
            os.makedirs(self.copy, exist_ok=True)
            os.makedirs(os.path.dirname(self.to.draft), exist_ok=True)
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(source), written)
        elif stat.S_ISREG(status.st_mode):
            self.to.copy_file(source, written, status)
            if is_first:  # or every build would begin again
                os.utime(written, ns=(status.st_atime_ns, status.st_mtime_ns))
        else:
            return
        if not is_first:
            if is_folder(copy):
                remove(copy)
            os.replace(written, copy)


def signature_of(status: os.stat_result) -> Signature:
    """Return a value that changes with a file's content or mode. A folder's never does."""
    if stat.S_ISDIR(status.st_mode):
        return ()
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ino


def is_folder(path: str) -> bool:
    """Say whether this is a folder itself, and no symlink to one."""
    return os.path.isdir(path) and not os.path.islink(path)


def remove(path: str) -> None:
    """Remove whatever is at a path."""
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass
    except IsADirectoryError:
        shutil.rmtree(path)


@contextlib.contextmanager
def tolerating() -> Iterator[None]:
    """Pass over an entry that has gone or cannot be read, but exit on a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            sys.exit(_NO_ROOM)


def main(spare: str, workspace: str, copy: str, home: str, home_copy: str) -> None:
    """Make both copies, say so, and follow the workspace until killed."""
    to = Destination(f"{copy}/.git/shadowclone-draft", int(spare))  # where no watcher looks
    Folder(home, home_copy, to).update(is_first=True)
    top = Folder(workspace, copy, to)
    top.update(is_first=True)
    print("copied", flush=True)
    while True:
        began = time.process_time()
        apart = top.update(is_first=False)
        rest = _REST * (time.process_time() - began - apart)
        time.sleep(min(max(_PAUSE_SECONDS, rest), _LONGEST_PAUSE_SECONDS))


if __name__ == "__main__":
    main(*sys.argv[1:])
