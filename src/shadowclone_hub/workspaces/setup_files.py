"""What the setup changed and git does not ignore. It is no work until the agent touches it."""

import os
from collections.abc import Collection

import trio

from shadowclone_hub.workspaces.ignored import now
from shadowclone_hub.workspaces.workspace import Workspace

_STAMPS = "setup-files"


async def note_setup_files(ws: Workspace, paths: Collection[str]) -> None:
    """These are the setup's as they are now. No process of the clone runs."""
    if paths:
        stamps = await trio.to_thread.run_sync(lambda: {path: _stamp(ws, path) for path in paths})
        await now(ws)  # so that the next write gives another stamp
        ws.note(_STAMPS, stamps)


async def untouched_setup_files(ws: Workspace) -> set[str]:
    def look() -> set[str]:
        return {path for path, stamp in ws.recall(_STAMPS).items() if _stamp(ws, path) == stamp}

    return await trio.to_thread.run_sync(look)


def _stamp(ws: Workspace, path: str) -> int | None:
    """Any write, move or change of mode gives a new one, and no program can set it."""
    try:
        return os.lstat(f"{ws.path}/{path}").st_ctime_ns
    except OSError:
        return None
