"""Lets a workspace be read after the owner has moved the hub's home. A runner sees to its own."""

import contextlib

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import PROBE_SECONDS, FileLock
from shadowclone_hub.clones.context import NodeContext


async def follow_home(context: NodeContext, id: str) -> None:
    """Point the clone's git at the home's new path. A failure is ignored, as suits a read."""
    workspace = context.workspace(context.store.clone(id))
    if not workspaces.has_moved(workspace):
        return
    lock = await trio.to_thread.run_sync(FileLock.take, context.home.clone_lock(id), PROBE_SECONDS)
    if lock is not None:
        with lock, contextlib.suppress(OwnerError, OSError):
            await workspaces.follow_home(workspace)
