"""A checkpoint's copy of a `.git`: HEAD, the refs, the index and the like, but no objects."""

import contextlib
import filecmp
import shutil
from pathlib import Path

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.trees import remove_tree

MOST_BACKUP_BYTES = 200 * 1024 * 1024
MOST_BACKUP_FILES = 100_000
MOST_BACKUP_DEPTH = 50
_BULKY = ("objects", "lfs", "modules")


def back_up(git_folder: Path, backup: Path) -> None:
    """Make `backup` a copy of a git folder, or refuse one that is too large. It blocks."""
    _require_small(git_folder)
    _make_equal(git_folder, backup)


def put_back(backup: Path, git_folder: Path) -> list[str]:
    """Make a git folder equal its backup, and return the names in it that differed. It blocks."""
    return _make_equal(backup, git_folder)


def _is_backed_up(name: str) -> bool:
    return name not in _BULKY and not name.startswith("index-")


def _require_small(git_folder: Path) -> None:
    """Raise if the copy would pass a limit. An agent can put anything into a git folder, and a
    sparse file would be copied at its full size."""
    pending = [(path, 1) for path in git_folder.iterdir() if _is_backed_up(path.name)]
    files = 0
    size = 0
    while pending:
        path, depth = pending.pop()
        files += 1
        if _is_folder(path):
            pending += [(inner, depth + 1) for inner in path.iterdir()]
        else:
            size += path.lstat().st_size
        if size > MOST_BACKUP_BYTES or files > MOST_BACKUP_FILES or depth > MOST_BACKUP_DEPTH:
            raise OwnerError(
                f"{git_folder} is too large to back up: beside its objects it holds over "
                f"{MOST_BACKUP_BYTES >> 20} MiB, {MOST_BACKUP_FILES:,} files or "
                f"{MOST_BACKUP_DEPTH} levels of folders. Remove what git does not need there, "
                "or `send` the agent to do it."
            )


def _make_equal(source: Path, target: Path, *, is_top: bool = True) -> list[str]:
    """Make `target` equal `source`, following no symlink, and return the names that differed."""
    if not _is_folder(target):
        target.unlink(missing_ok=True)
        target.mkdir(parents=True)
    names = {path.name for folder in (source, target) for path in folder.iterdir()}
    differed = []
    for name in sorted(names):
        if is_top and not _is_backed_up(name):
            continue
        wanted = source / name
        present = target / name
        if _is_folder(wanted):
            if _make_equal(wanted, present, is_top=False):
                differed.append(name)
        elif not _are_equal_files(wanted, present):
            differed.append(name)
            remove_tree(present)
            with contextlib.suppress(FileNotFoundError):
                if _is_file(wanted) or wanted.is_symlink():
                    shutil.copy2(wanted, present, follow_symlinks=False)
    return differed


def _are_equal_files(one: Path, other: Path) -> bool:
    return _is_file(one) and _is_file(other) and filecmp.cmp(one, other, shallow=False)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _is_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
