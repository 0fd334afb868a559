"""Removing a tree of files, in which a clone may have left anything.

`shutil.rmtree` will not do: it fails on about a thousand nested folders, and on read-only ones such
as Go makes.
"""

import contextlib
import os
import stat
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import trio

from shadowclone_hub.base.errors import OwnerError

_REMOVAL_SECONDS = 600
_MOST_ROUNDS = 100


async def remove_folder(folder: Path) -> None:
    """Run `remove_tree` in a thread. If that fails, raise an `OwnerError` that says what to do."""
    if not os.path.lexists(folder):
        return
    cause = f"it took over {_REMOVAL_SECONDS} s"
    with trio.move_on_after(_REMOVAL_SECONDS):
        try:
            await trio.to_thread.run_sync(remove_tree, folder, trio.from_thread.check_cancelled)
        except OSError as error:
            cause = str(error)
        else:
            return
    raise OwnerError(f"{folder} cannot be removed ({cause}). Remove it by hand.")


def remove_tree(path: Path, check_cancelled: Callable[[], object] = lambda: None) -> None:
    """Remove whatever is at `path`, if anything, at any depth and without following a symlink.

    If a part cannot be removed, this goes on with the other folders and then raises `OSError`.
    Files keep their modes, since they may be hard links to the owner's.
    """
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    with contextlib.suppress(FileNotFoundError), _opened(str(path)) as top:
        # One round is enough, unless another process is removing the same tree.
        for _ in range(_MOST_ROUNDS):
            folders = _remove_files(top)
            if not folders:
                break
            _remove_folders(top, folders, check_cancelled)
        path.rmdir()


def _remove_folders(top: int, pending: list[str], check_cancelled: Callable[[], object]) -> None:
    """Remove these folders of `top`. Inner ones move up first, so that no path grows long."""
    errors = []
    while pending:
        check_cancelled()
        name = pending.pop()
        try:
            with _opened(name, top) as folder:
                for inner in _remove_files(folder):
                    with contextlib.suppress(FileNotFoundError):
                        pending += _remove_or_move_up(inner, folder, top)
            os.rmdir(name, dir_fd=top)
        except FileNotFoundError:
            continue
        except OSError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _remove_or_move_up(name: str, parent: int, top: int) -> list[str]:
    """Remove a folder if it is empty, and else move it into `top` and list its new name."""
    with contextlib.suppress(OSError):
        os.rmdir(name, dir_fd=parent)
        return []
    new_name = uuid.uuid4().hex
    with _opened(name, parent):  # only a writable folder can move
        os.rename(name, new_name, src_dir_fd=parent, dst_dir_fd=top)
    return [new_name]


@contextlib.contextmanager
def _opened(name: str, parent: int | None = None) -> Iterator[int]:
    """Open a folder and unlock it. We use descriptors, as a process may swap it for a symlink."""
    if not os.access(name, os.R_OK, dir_fd=parent):
        os.chmod(name, stat.S_IRWXU, dir_fd=parent)
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        with contextlib.suppress(PermissionError):  # another user's may be removable as it is
            os.fchmod(folder, stat.S_IRWXU)
        yield folder
    finally:
        os.close(folder)


def _remove_files(folder: int) -> list[str]:
    """Remove all but the folders in a folder, and return the names of those."""
    with os.scandir(folder) as entries:
        is_folder = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
    for name in is_folder:
        if not is_folder[name]:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
    return [name for name in is_folder if is_folder[name]]
