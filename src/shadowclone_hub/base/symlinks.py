"""Following symlinks ourselves, where it matters which ones lie on a path.

`follow` says where a path leads, and by which symlinks. `opened` opens a path of a workspace with
our own rights, so that no symlink and no race can lead us out of it.
"""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

import attrs

MOST_SYMLINKS = 40  # on one path, as in Linux
# A named pipe must not make us wait.
_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY | os.O_CLOEXEC


class Outside(OSError):
    """The path, or a symlink on it, leaves the folder."""


@attrs.frozen
class Route:
    """Where a path leads."""

    end: Path  # which need not exist
    symlinks: list[Path]  # those on the way, in order, each by its own real path

    @property
    def is_endless(self) -> bool:
        """Whether it passes too many symlinks, as in a circle. `end` then means nothing."""
        return len(self.symlinks) > MOST_SYMLINKS


def target_on_disk(path: Path) -> Path | None:
    """Return a symlink's text, or None for anything else, even for what is no valid path."""
    try:
        return path.readlink()
    except (OSError, ValueError):
        return None


def follow(path: Path, target_of: Callable[[Path], Path | None] = target_on_disk) -> Route:
    """Follow an absolute path name by name. `target_of` says what is a symlink, and to where."""
    real = Path("/")
    rest = list(path.parts)
    symlinks: list[Path] = []
    while rest and len(symlinks) <= MOST_SYMLINKS:
        name = rest.pop(0)
        real = real.parent if name == ".." else real / name
        if target := target_of(real):
            symlinks.append(real)
            real = real.parent
            rest = [*target.parts, *rest]
    return Route(real, symlinks)


def is_plain(path: Path) -> bool:
    """Say whether an absolute path is the real one, which no symlink leads somewhere else."""
    return Path(os.path.realpath(path)) == path


@contextlib.contextmanager
def opened(
    root: Path, path: str, inspect: Callable[[str], object] = lambda _: None
) -> Iterator[int]:
    """Open `path` below `root`, and yield its descriptor. Raises `Outside` if it leads out.

    Each name is opened in the folder before it. The system follows no symlink: we do, by its text.
    `inspect` sees each real path on the way, and may raise.
    """
    descriptors = [os.open(root, _FLAGS | os.O_DIRECTORY)]
    names: list[str] = []
    symlinks = 0

    def step_back() -> None:
        """Go up one folder."""
        if not names:
            raise Outside
        names.pop()
        os.close(descriptors.pop())

    def steps(text: str) -> list[str]:
        """List the names that lead from the current folder to this path."""
        target = PurePosixPath(text)
        if not target.is_absolute():
            return list(target.parts)
        if not target.is_relative_to(root):
            raise Outside
        back_to_root = [".." for _ in names]
        return [*back_to_root, *target.relative_to(root).parts]

    try:
        rest = steps(path)
        while rest:
            name = rest.pop(0)
            if name == "..":
                step_back()
                continue
            inspect("/".join([*names, name]))
            try:
                descriptors.append(os.open(name, _FLAGS, dir_fd=descriptors[-1]))
                names.append(name)
            except OSError as error:
                symlinks += 1
                if error.errno != errno.ELOOP or symlinks > MOST_SYMLINKS:
                    raise
                rest = steps(os.readlink(name, dir_fd=descriptors[-1])) + rest
        yield descriptors[-1]
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def first_bytes(descriptor: int, most: int) -> bytes:
    """Read up to `most` bytes from a descriptor, which stays open."""
    with open(descriptor, "rb", closefd=False) as file:
        return file.read(most) or b""
