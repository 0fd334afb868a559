"""Why a connection failed, in words."""

from shadowclone_hub.base.text import one_line


def first_cause(error: BaseException) -> str:
    """The error that began a chain. Those around it say little, or for a certificate nothing."""
    earlier = error.__cause__ or error.__context__
    if isinstance(error, BaseExceptionGroup):
        earlier = error.exceptions[0]
    return (first_cause(earlier) if isinstance(earlier, Exception) else "") or one_line(str(error))
