"""The store that the clones of one repository share, and who uses it.

    stores/KEY-N/shown/  what a sandbox may read: a folder for the repository and each submodule
    stores/KEY-N/lock    held by whoever adds to it
    stores/users/ID      a symlink to the `shown` of the store that this clone uses

A clone keeps its symlink, and so its store, when the repository moves. A store that no symlink
leads to is removed, which is the only way that anything leaves it. N counts its generations, which
`purges` begins.
"""

import contextlib
import os
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.files import digest
from shadowclone_hub.base.lock_waits import lock_when_free
from shadowclone_hub.base.trees import remove_folder

_LOCK_SECONDS = 3600
_RETRY_SECONDS = 0.02


async def join(symlink: Path, git_folder: Path, object_format: str) -> None:
    """Give the clone the store of the repository with this git folder, unless it has one."""
    if symlink.exists():
        return
    users = symlink.parent
    users.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The inode tells a repository from another that was once at its path.
    key = digest(f"{git_folder.resolve()} {git_folder.stat().st_ino} {object_format}")
    async with _locked(users.with_suffix(".lock")):
        symlink.unlink(missing_ok=True)
        await _remove_unused(users)
        earlier = (int(each.name.rpartition("-")[2]) for each in users.parent.glob(f"{key}-*"))
        name = f"{key}-{max(earlier, default=1)}"
        (users.parent / name / "shown").mkdir(parents=True, exist_ok=True)
        symlink.symlink_to(Path("..", name, "shown"))


@contextlib.asynccontextmanager
async def next_generation(symlink: Path) -> AsyncIterator[Path]:
    """Yield a folder to fill, and then move a clone to the store that follows its own.

    The folder becomes that store's `shown`, unless another clone has made it first.
    """
    users = symlink.parent
    key, _, number = symlink.resolve().parent.name.rpartition("-")
    following = users.parent / f"{key}-{int(number) + 1}"
    async with _locked(users.with_suffix(".lock")):
        draft = Path(tempfile.mkdtemp(dir=users.parent))  # no symlink leads to it, so it is swept
        (draft / "shown").mkdir()
        yield draft / "shown"
        if not following.exists():
            draft.rename(following)
        symlink.unlink()
        symlink.symlink_to(Path("..", following.name, "shown"))
        await _remove_unused(users)


async def leave(symlink: Path) -> None:
    """End a clone's use of its store, and remove the store if no other clone uses it."""
    symlink.unlink(missing_ok=True)
    await remove_unused_stores(symlink.parent)


async def remove_unused_stores(users: Path) -> None:
    """Remove each store that no symlink in `users` leads to."""
    if users.exists():
        async with _locked(users.with_suffix(".lock")):
            await _remove_unused(users)


def adding_to(symlink: Path) -> contextlib.AbstractAsyncContextManager[None]:
    """Hold the lock that lets one process at a time add to a clone's store."""
    return _locked(symlink.resolve().with_name("lock"))


async def _remove_unused(users: Path) -> None:
    unused = {folder.name for folder in users.parent.iterdir() if folder.is_dir()} - {users.name}
    with os.scandir(users) as symlinks:
        # It stops early, or a sweep would read every clone's symlink for each that it removes.
        while unused and (symlink := next(symlinks, None)):
            unused.discard(Path(symlink).resolve().parent.name)
    for name in unused:
        await remove_folder(users.parent / name)


@contextlib.asynccontextmanager
async def _locked(file: Path) -> AsyncIterator[None]:
    """Wait for a file's lock, for up to an hour, and hold it."""
    try:
        with trio.fail_after(_LOCK_SECONDS):
            lock = await lock_when_free(file, _RETRY_SECONDS)
    except trio.TooSlowError:
        message = f"Another clone has held {file} for an hour. Stop it, and try again."
        raise OwnerError(message) from None
    with lock:
        yield
