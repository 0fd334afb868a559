"""The `changes` view as data: the commits, files and ignored paths of one page.

A folder that the view `file` lists is data too.
"""

from collections.abc import Iterable
from enum import StrEnum

import attrs

from shadowclone_hub.model import bounded
from shadowclone_hub.model.sizes import clip, leading, size_as_data

# Of one path, subject or note.
ENTRY_SIZE = 2000


class FileStatus(StrEnum):
    """What happened to a file."""

    ADDED = "added"
    MODIFIED = "modified"
    DELETED = "deleted"
    RENAMED = "renamed"


@attrs.frozen(kw_only=True)
class ChangedFile:
    """A file that differs from the base. A binary one has no counts of lines."""

    path: str = bounded.line(ENTRY_SIZE)
    old_path: str | None = bounded.line(ENTRY_SIZE, default=None)
    status: str = bounded.word()
    added: int | None = bounded.optional_count()
    removed: int | None = bounded.optional_count()
    binary: bool = False
    generated: bool = False


@attrs.frozen(kw_only=True)
class ListedCommit:
    """One of the clone's commits."""

    commit: str = bounded.line(70)
    subject: str = bounded.line(ENTRY_SIZE)


@attrs.frozen(kw_only=True)
class IgnoredPath:
    """An ignored file that the clone made, or a folder of many, whose path ends in a slash."""

    path: str = bounded.line(ENTRY_SIZE)
    files: int = bounded.count(default=1)


@attrs.frozen(kw_only=True)
class FolderEntry:
    """One name in a folder that the view `file` lists."""

    name: str = bounded.line(ENTRY_SIZE)
    kind: str = bounded.word()  # file, folder or link


def _notes(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(clip(text, ENTRY_SIZE) for text in texts)


@attrs.frozen(kw_only=True)
class ChangeLists:
    """What one page of the view lists. `notes` say in words what the view leaves out."""

    notes: tuple[str, ...] = attrs.field(converter=_notes, default=())
    commits: tuple[ListedCommit, ...] = ()
    files: tuple[ChangedFile, ...] = ()
    ignored: tuple[IgnoredPath, ...] = ()

    def within(self, size: int) -> "ChangeLists":
        """Return the first entries that fit in `size` together."""
        kept = {}
        for name, entries in attrs.asdict(self, recurse=False).items():
            kept[name] = leading(entries, size)
            size -= size_as_data(kept[name])
        return ChangeLists(**kept)
