"""The errors that the owner is shown as a message, with no traceback."""

from pathlib import Path


class OwnerError(Exception):
    """A failure that the owner can fix. Its message names the cause and the next step."""


class StorageError(OwnerError):
    """A database is busy, full, damaged or too new. The transaction changed nothing."""


class NewerFormat(StorageError):
    """A newer release wrote the database."""


class DiskFull(StorageError):
    """A database could not be written, most likely for want of space."""


class UpgradeDue(StorageError):
    """The home has an earlier release's format, and something that runs is still using it."""


class Damaged(StorageError):
    """A database is not as we wrote it."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"{path} is damaged ({cause}) and was left as it is. Restore it from a backup with "
            "`shadowclone-hub restore FILE`, or move it away to start afresh."
        )
        self.path = path
        self.cause = cause
