"""Why something failed, in words."""

import os

from shadowclone_hub.base.text import one_line


def first_of(error: BaseException) -> BaseException:
    """Return the first error inside the groups that nurseries put around it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def first_cause(error: BaseException) -> str:
    """Return the message of the error that began a chain of errors.

    Those around it say little, or for a certificate nothing.
    """
    error = first_of(error)
    earlier = error.__cause__ or error.__context__
    cause = first_cause(earlier) if isinstance(earlier, Exception) else ""
    return cause or one_line(str(error))


def explain_os_error(error: OSError) -> str:
    """Word an `OSError` for the owner, with its path and what to check."""
    where = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
    return f"{where}{error.strerror or error}. Check the path, its owner and the disk's space."
