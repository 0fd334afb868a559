"""Waiting for git, which a stop must not cut short."""

import contextlib
from collections.abc import Iterator

import trio

from shadowclone_hub.base.errors import OwnerError

_GIT_SECONDS = 600


@contextlib.contextmanager
def letting_git_finish() -> Iterator[None]:
    """Shield a block from a stop, and raise `OwnerError` if it takes far too long.

    A git that is killed leaves its lock in the owner's repository, or its work half done.
    """
    with trio.move_on_after(_GIT_SECONDS, shield=True) as patience:
        yield
    if patience.cancelled_caught:
        raise OwnerError(f"git took over {_GIT_SECONDS} s.")
