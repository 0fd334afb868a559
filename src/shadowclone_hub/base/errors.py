"""The errors that the owner is shown as a message, with no traceback."""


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
