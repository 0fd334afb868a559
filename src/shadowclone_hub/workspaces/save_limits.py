"""Choosing which uncommitted files a save takes, within its limits and the disk's room."""

import os
import shutil
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import attrs

from shadowclone_hub.base.files import folders_of
from shadowclone_hub.base.text import choices

MOST_NEW_FILES = 5000
MOST_FILE_BYTES = 50 * 1024 * 1024
MOST_BYTES = 200 * 1024 * 1024
_SMALL_BYTES = 1024 * 1024


@attrs.frozen
class HeldBack:
    """The files that were past each limit of a save, with the time of their last change."""

    too_many: dict[str, int] = attrs.Factory(dict)
    too_much: dict[str, int] = attrs.Factory(dict)


@attrs.define
class FileChoice:
    """Which changed files an automatic commit takes. Only what is new in this save counts."""

    root: Path
    free: Collection[str]  # paths whose content the repository has, which count against no limit
    removed: int  # files that went. Each makes room for a new one, which may be it, edited.
    # Until such a file changes it stays out, or each repeat of a save would take more of a flood.
    held_before: HeldBack
    too_large: list[str] = attrs.Factory(list)
    unreadable: list[str] = attrs.Factory(list)
    special: list[str] = attrs.Factory(list)
    too_many: list[str] = attrs.Factory(list)
    too_much: list[str] = attrs.Factory(list)
    no_room: list[str] = attrs.Factory(list)

    def choose(self, modified: list[str], added: list[str], unopened: list[str]) -> list[str]:
        """Return the paths to commit, and sort the others by why they are left out."""
        self.unreadable += unopened
        room_on_disk = _disk_room(self.root)
        sizes = dict(self._sized(self._fresh(modified)))
        new: dict[str, int] = {}
        for path in _sparsest_first(self._fresh(added)):
            if len(new) >= MOST_NEW_FILES + self.removed:
                self.too_many.append(path)
            else:
                new.update(self._sized([path]))
        sizes |= new
        chosen = [*self.free]
        taken = 0
        # Small files first, so that a few large ones cannot crowd an edit out.
        for path in sorted(sizes, key=lambda path: sizes[path] > _SMALL_BYTES):
            if taken + sizes[path] > MOST_BYTES:
                self.too_much.append(path)
            elif taken + sizes[path] > room_on_disk:
                self.no_room.append(path)
            else:
                chosen.append(path)
                taken += sizes[path]
        return chosen

    @property
    def is_over_a_limit(self) -> bool:
        """Whether it left a file out for the number or the size of the files."""
        return bool(self.too_many or self.too_much or self.too_large or self.no_room)

    def held_back(self) -> HeldBack:
        """Return the next save's `held_before`."""
        return HeldBack(
            too_many={path: self._time(path) for path in self.too_many},
            too_much={path: self._time(path) for path in self.too_much},
        )

    def left_out(self) -> Iterator[str]:
        """Yield a phrase for each kind of file that was left out."""
        if self.too_many:
            folders = choices(path.partition("/")[0] for path in self.too_many[-1000:])[:200]
            count = len(self.too_many)
            yield f"{count:,} new files past the limit of {MOST_NEW_FILES:,} (in {folders})"
        for paths, phrase in (
            (self.too_large, f"files over {MOST_FILE_BYTES >> 20} MiB"),
            (self.too_much, f"files past the limit of {MOST_BYTES >> 20} MiB in all"),
            (self.no_room, "files that the disk has no room to save"),
            (self.unreadable, "files that cannot be read"),
            (self.special, "pipes or sockets in place of files"),
        ):
            if paths:
                yield f"{phrase} ({choices(paths)[:200]})"

    def _fresh(self, paths: Iterable[str]) -> Iterator[str]:
        """Yield the paths that count against the limits, and note those that stay held back."""
        for path in paths:
            if path in self.free:
                continue
            if self._is_still_held(path, self.held_before.too_many):
                self.too_many.append(path)
            elif self._is_still_held(path, self.held_before.too_much):
                self.too_much.append(path)
            else:
                yield path

    def _is_still_held(self, path: str, times: dict[str, int]) -> bool:
        return path in times and times[path] == self._time(path)

    def _time(self, path: str) -> int:
        try:
            return os.lstat(f"{self.root}/{path}").st_ctime_ns
        except OSError:
            return 0

    def _sized(self, paths: Iterable[str]) -> Iterator[tuple[str, int]]:
        """Yield each file that can be saved with its size, and note those that cannot."""
        for path in paths:
            file = self.root / path
            try:
                facts = file.lstat()
            except (FileNotFoundError, NotADirectoryError):
                continue  # gone since it was listed
            except OSError:
                facts = None
            if facts is None or not (file.is_symlink() or os.access(file, os.R_OK)):
                self.unreadable.append(path)
            elif stat.S_IFMT(facts.st_mode) not in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
                self.special.append(path)
            elif facts.st_size > MOST_FILE_BYTES:
                self.too_large.append(path)
            else:
                yield path, facts.st_size


def _disk_room(folder: Path) -> int:
    """Return how many bytes a save may take. It holds a file three times over, and must leave room
    for the other clones.
    """
    return shutil.disk_usage(folder).free // 8


def _sparsest_first(paths: Iterable[str]) -> list[str]:
    """Sort paths by how crowded their folders are.

    Real work comes a few files to a folder; a forgotten node_modules comes in thousands.
    """
    folders = {path: folders_of(path) or [""] for path in paths}
    crowds = Counter(folder for chain in folders.values() for folder in chain)
    return sorted(folders, key=lambda path: [crowds[folder] for folder in folders[path]])
