"""Why something failed, in words."""

import os

from shadowclone_hub.base.text import one_line


def first_of(error: BaseException) -> BaseException:
    """The first error inside the groups that nurseries put around it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def first_cause(error: BaseException) -> str:
    """The error that began a chain. Those around it say little, or for a certificate nothing."""
    error = first_of(error)
    earlier = error.__cause__ or error.__context__
    return (first_cause(earlier) if isinstance(earlier, Exception) else "") or one_line(str(error))


def explain_os_error(error: OSError) -> str:
    where = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
    return f"{where}{error.strerror or error}. Check the path, its owner and the disk's space."
