"""A clone's lasting home. A clone may have left anything in it, so we follow no symlink there."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from shadowclone_hub.base.symlinks import is_plain
from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.sandbox.bubblewrap import Mount
from shadowclone_hub.sandbox.managers import pnpm_settings
from shadowclone_hub.sandbox.policy import Policy

_IN_THE_WAY = (errno.ELOOP, errno.ENOTDIR, errno.EISDIR, errno.ENXIO, errno.EACCES)


def lasting_home(policy: Policy) -> Path:
    """Return the folder that sandboxes show as the home, and make it if it is missing."""
    home = policy.home
    if not home.is_dir():
        remove_tree(home)
        home.mkdir(mode=0o700, parents=True)
    home = home.resolve()
    _open_up(home)
    if not os.path.lexists(home / ".config"):
        for name, text in pnpm_settings(policy).items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text, "utf-8")
    return home


def move_home(policy: Policy, destination: Path) -> None:
    """Make `destination` the home from now on. It keeps what it has, and gains the rest."""
    home = lasting_home(policy)
    if home != destination.resolve():
        destination.mkdir(mode=0o700, parents=True, exist_ok=True)
        _move_missing(home, destination)
        remove_tree(policy.home)
        policy.home.symlink_to(destination)


def read_in_home(home: Path, name: str) -> str:
    """Return the start of a file in the home, or nothing if no plain file is there."""
    with contextlib.suppress(OSError), _opened(home, name, os.O_RDONLY) as descriptor:
        return os.read(descriptor, 4096).decode(errors="replace")
    return ""


def write_in_home(home: Path, name: str, text: str) -> None:
    """Write a file in the home. A clone that has put something else in its way goes without."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    with contextlib.ExitStack() as stack:
        try:
            descriptor = stack.enter_context(_opened(home, name, flags))
        except OSError as error:
            if error.errno in _IN_THE_WAY:
                return
            raise
        os.write(descriptor, text.encode())


@contextlib.contextmanager
def _opened(home: Path, name: str, flags: int) -> Iterator[int]:
    """Open a file through no symlink, although a command may be at work in the home."""
    *folders, file = Path(name).parts
    with contextlib.ExitStack() as stack:
        descriptor = os.open(home, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        for folder in folders:
            if flags & os.O_CREAT:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(folder, 0o700, dir_fd=descriptor)
            descriptor = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            stack.callback(os.close, descriptor)
        descriptor = os.open(file, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=descriptor)
        stack.callback(os.close, descriptor)
        yield descriptor


def clear_mount_points(home: Path, shown_at: Path, mounts: Iterable[Mount]) -> None:
    """Remove what is in the way of a mount point, since bubblewrap would follow a symlink there."""
    for mount, names in _inside(shown_at, mounts):
        path = home
        for depth, name in enumerate(names, 1):
            _open_up(path)
            path /= name
            needs_folder = depth < len(names) or mount.source is None or mount.source.is_dir()
            if not os.path.lexists(path):
                break
            mode = path.lstat().st_mode
            fits = stat.S_ISDIR(mode) if needs_folder else stat.S_ISREG(mode)
            if not fits or (mount.symlink and depth == len(names)):
                remove_tree(path)
                break


def remove_mount_points(home: Path, shown_at: Path, mounts: Iterable[Mount]) -> None:
    """Remove the mount points that bubblewrap made in the home.

    Left behind, they would pass for installed tools once the owner has removed those.
    """
    for mount, names in sorted(_inside(shown_at, mounts), key=lambda pair: pair[1], reverse=True):
        path = home.joinpath(*names)
        with contextlib.suppress(OSError):
            if not is_plain(path.parent):
                continue
            is_empty_file = not mount.symlink and path.is_file() and not path.stat().st_size
            if is_empty_file or (mount.symlink and path.is_symlink()):
                path.unlink()
            else:
                path.rmdir()


def _open_up(folder: Path) -> None:
    """Give a folder's owner all rights to it."""
    mode = folder.lstat().st_mode
    if stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
        folder.chmod(mode | stat.S_IRWXU)


def _inside(shown_at: Path, mounts: Iterable[Mount]) -> Iterator[tuple[Mount, tuple[str, ...]]]:
    """Yield each mount whose mount point lies in the home itself, with the names on the way."""
    by_target = {mount.target: mount for mount in mounts}
    for target, mount in by_target.items():
        if next((up for up in target.parents if up in by_target), None) == shown_at:
            yield mount, target.relative_to(shown_at).parts


def _move_missing(source: Path, destination: Path) -> None:
    """Move over whatever `destination` lacks, at any depth."""
    _open_up(source)
    _open_up(destination)
    for entry in source.iterdir():
        there = destination / entry.name
        if not os.path.lexists(there):
            _open_up(entry)
            shutil.move(entry, there)
        elif all(stat.S_ISDIR(path.lstat().st_mode) for path in (entry, there)):
            _move_missing(entry, there)
