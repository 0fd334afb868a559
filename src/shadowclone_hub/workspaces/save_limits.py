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


@attrs.define
class FileChoice:
    """Which changed files an automatic commit takes."""

    root: Path
    room_for_files: int
    room_for_bytes: int
    free: Collection[str]  # paths that count against no limit
    new_files: int = 0
    new_bytes: int = 0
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
        sizes = dict(self._sized(path for path in modified if path not in self.free))
        new: dict[str, int] = {}
        for path in _sparsest_first(path for path in added if path not in self.free):
            if len(new) >= self.room_for_files:
                self.too_many.append(path)
            else:
                new.update(self._sized([path]))
        sizes |= new
        chosen = [*self.free]
        # Small files first, so that a few large ones cannot crowd an edit out.
        for path in sorted(sizes, key=lambda path: sizes[path] > _SMALL_BYTES):
            if self.new_bytes + sizes[path] > self.room_for_bytes:
                self.too_much.append(path)
            elif self.new_bytes + sizes[path] > room_on_disk:
                self.no_room.append(path)
            else:
                chosen.append(path)
                self.new_bytes += sizes[path]
                if path in new:
                    self.new_files += 1
        return chosen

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
