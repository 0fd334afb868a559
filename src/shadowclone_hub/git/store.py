"""The store that the clones of one repository share, and who uses it.

    stores/KEY/shown/    what a sandbox may read: a folder for the repository and each submodule
    stores/KEY/lock      held by whoever adds to it
    stores/users/ID      a link to the `shown` of the store that this clone uses

A clone keeps its link, and so its store, when the repository moves. A store that no link leads to
is removed, which is the only way that anything leaves it.
"""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.files import digest
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.trees import remove_folder

_LOCK_SECONDS = 3600
_RETRY_SECONDS = 0.02


async def join(link: Path, git_folder: Path, object_format: str) -> None:
    """Give the clone the store of the repository with this git folder, unless it has one."""
    if link.exists():
        return
    users = link.parent
    users.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The inode tells a repository from another that was once at its path.
    key = digest(f"{git_folder.resolve()} {git_folder.stat().st_ino} {object_format}")
    async with _locked(users.with_suffix(".lock")):
        link.unlink(missing_ok=True)
        await _remove_unused(users)
        (users.parent / key / "shown").mkdir(parents=True, exist_ok=True)
        link.symlink_to(Path("..", key, "shown"))


async def leave(link: Path) -> None:
    link.unlink(missing_ok=True)
    await remove_unused_stores(link.parent)


async def remove_unused_stores(users: Path) -> None:
    if users.exists():
        async with _locked(users.with_suffix(".lock")):
            await _remove_unused(users)


def adding_to(link: Path) -> contextlib.AbstractAsyncContextManager[None]:
    return _locked(link.resolve().with_name("lock"))


async def _remove_unused(users: Path) -> None:
    used = {each.resolve().parent.name for each in users.iterdir()}
    for folder in list(users.parent.iterdir()):
        if folder.is_dir() and folder != users and folder.name not in used:
            await remove_folder(folder)


@contextlib.asynccontextmanager
async def _locked(file: Path) -> AsyncIterator[None]:
    deadline = trio.current_time() + _LOCK_SECONDS
    while (lock := FileLock.take(file, patience=0)) is None:
        if trio.current_time() > deadline:
            raise OwnerError(f"Another clone has held {file} for an hour. Stop it, and try again.")
        await trio.sleep(_RETRY_SECONDS)
    with lock:
        yield
