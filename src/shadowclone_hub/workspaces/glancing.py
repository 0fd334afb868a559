"""Telling from files' names and times alone that there is nothing to do, which spares a sandbox.

No file is opened and no symlink followed. Whatever is in doubt is left to git in its sandbox.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TypeVar

import trio

from shadowclone_hub.base.files import digest

_REFS = ("packed-refs", "refs/", "reftable/")
_BESIDE_THE_STATE = ("hooks/", "index-", "lfs/", "logs/")

Entries = Iterator[tuple[str, os.stat_result]]
_Seen = TypeVar("_Seen")


async def may_have_locks(git_folder: Path) -> bool:
    """Tell whether a git folder may hold a lock file."""

    def look() -> bool:
        return any(path.endswith(".lock") for path, _ in _files_of_git(git_folder))

    return await _unless_unreadable(look) is not False


async def stamp_of_refs(git_folder: Path, but: Collection[str]) -> str | None:
    """Return a text that changes with each ref but those named, or None if there can be none."""
    return await _stamp(git_folder, lambda path: path.startswith(_REFS) and path not in but)


async def stamp_of_git(git_folder: Path) -> str | None:
    """Return a text that changes with HEAD, the index, the refs and the rules, or None."""
    return await _stamp(git_folder, lambda path: not path.startswith(_BESIDE_THE_STATE))


async def is_untouched_since(root: Path, time: int, but: Collection[str]) -> bool:
    """Tell whether a folder and all in it, but for the paths named, were last changed by `time`."""

    def look() -> bool:
        is_old = root.lstat().st_ctime_ns <= time
        return is_old and all(facts.st_ctime_ns <= time for _, facts in _entries(root, but))

    return bool(await _unless_unreadable(look))


async def _stamp(git_folder: Path, counts: Callable[[str], bool]) -> str | None:
    def look() -> str | None:
        files = {path: facts for path, facts in _files_of_git(git_folder) if counts(path)}
        if not all(stat.S_ISREG(facts.st_mode) for facts in files.values()):
            return None
        marks = ((path, f.st_ino, f.st_size, f.st_ctime_ns) for path, f in files.items())
        return digest(repr(sorted(marks)))

    return await _unless_unreadable(look)


async def _unless_unreadable(look: Callable[[], _Seen]) -> _Seen | None:
    try:
        return await trio.to_thread.run_sync(look, abandon_on_cancel=True)
    except OSError:
        return None


def _files_of_git(git_folder: Path) -> Entries:
    entries = _entries(git_folder, skipped={"objects"})
    return ((path, facts) for path, facts in entries if not stat.S_ISDIR(facts.st_mode))


def _entries(root: Path, skipped: Collection[str]) -> Entries:
    """Yield all that is below a folder, by its path there, without the `skipped` paths."""
    folders = [""]
    while folders:
        folder = folders.pop()
        # By a descriptor, or the kernel would follow each file's whole path.
        descriptor = os.open(f"{root}/{folder}", os.O_RDONLY | os.O_DIRECTORY)
        try:
            with os.scandir(descriptor) as entries:
                for entry in entries:
                    path = folder + entry.name
                    if path not in skipped:
                        yield path, entry.stat(follow_symlinks=False)
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(f"{path}/")
        finally:
            os.close(descriptor)
