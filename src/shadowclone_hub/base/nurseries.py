"""A nursery whose tasks only serve the block that opens it."""

import contextlib
from collections.abc import AsyncIterator

import trio


@contextlib.asynccontextmanager
async def helpers() -> AsyncIterator[trio.Nursery]:
    """Yield a nursery that is cancelled on leaving. A lone error comes out as it is."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        error = group.exceptions[0]
    else:
        return
    raise error
