"""The files that differ between two trees. Every view and every count lists them here."""

import codecs

import attrs

from shadowclone_hub.git.command import DIFF, Git
from shadowclone_hub.model.changes import FileStatus

_STATUSES = {"A": FileStatus.ADDED, "D": FileStatus.DELETED, "R": FileStatus.RENAMED}
SNIFFED_BYTES = 8000  # in which git looks for a zero


@attrs.frozen(kw_only=True)
class Difference:
    """One file's change as git reports it, with paths that are not yet masked."""

    path: str
    old_path: str | None
    status: FileStatus
    added: int | None  # None if it is binary
    removed: int | None

    @property
    def paths(self) -> tuple[str, ...]:
        """Its path, and for a renamed file the old one too."""
        return (self.path,) if self.old_path is None else (self.path, self.old_path)

    @property
    def counts(self) -> str:
        """The counts as a view shows them, such as `+3 -1`."""
        return "binary" if self.added is None else f"+{self.added} -{self.removed}"


def is_binary(start: bytes) -> bool:
    """Tell by a file's first bytes whether it is binary. UTF-16 is text, for all its zeros."""
    is_utf_16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return b"\0" in start[:SNIFFED_BYTES] and not is_utf_16


async def differences(git: Git, start: str, end: str) -> list[Difference]:
    """List the files that differ between two trees, with renames found and new files last."""
    fields = iter(await git.paths(*DIFF, "--find-renames", "--raw", "--numstat", start, end))
    # git prints each file's status and paths, and then each file's counts in the same order.
    named: list[tuple[FileStatus, str | None, str]] = []
    counts: list[list[str]] = []
    for field in fields:
        if field.startswith(":"):
            status = _STATUSES.get(field.split()[-1][0], FileStatus.MODIFIED)
            old_path = next(fields) if status == FileStatus.RENAMED else None
            named.append((status, old_path, next(fields)))
            continue
        *numbers, path = field.split("\t", 2)
        counts.append(numbers)
        if not path:  # a rename, whose two paths follow
            next(fields)
            next(fields)
    found = [
        Difference(
            path=path,
            old_path=old_path,
            status=status,
            added=None if added == "-" else int(added),
            removed=None if removed == "-" else int(removed),
        )
        for (status, old_path, path), (added, removed) in zip(named, counts, strict=True)
    ]
    return sorted(found, key=lambda file: file.status == FileStatus.ADDED)
