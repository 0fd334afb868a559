"""The ignored files that the agent made, told from the setup's and the check's by their times."""

import contextlib
import os
from collections import defaultdict

import trio

from shadowclone_hub.workspaces.workspace import Workspace

_TIMES = "times"  # the note of the spans in which the setup or a check ran
_MOST_SINGLE_FILES = 20
_TICK_SECONDS = 2


async def now(ws: Workspace) -> int:
    """By the file system's coarse clock, once that has ticked: what is written next is newer."""
    ws.side.mkdir(parents=True, exist_ok=True)
    (stamp := ws.side / "stamp").touch()
    time = stamp.stat().st_ctime_ns
    with trio.move_on_after(_TICK_SECONDS):
        while stamp.stat().st_ctime_ns == time:
            await trio.sleep(0.001)
            stamp.touch()
    return time


async def note_end_of_setup(ws: Workspace) -> None:
    ws.note(_TIMES, {"0": await now(ws)})


async def note_end_of_check(ws: Workspace, began: int) -> None:
    ws.note(_TIMES, ws.recall(_TIMES) | {str(began): await now(ws)})


async def made_by_the_agent(ws: Workspace) -> list[str]:
    """A line for each, or for a folder of many."""
    paths = await ws.git().paths("ls-files", "--others", "--ignored", "--exclude-standard")
    return await trio.to_thread.run_sync(_describe, ws, paths)


def _describe(ws: Workspace, paths: list[str]) -> list[str]:
    spans = [(int(began), ended) for began, ended in ws.recall(_TIMES).items()]
    layout = []
    for path in paths:
        with contextlib.suppress(OSError):  # gone since it was listed
            facts = os.lstat(f"{ws.path}/{path}")
            # A new link elsewhere, as to a package cache, changes a file's ctime too.
            time = facts.st_ctime_ns if facts.st_nlink == 1 else facts.st_mtime_ns
            if not any(began < time <= ended for began, ended in spans):
                layout += [] if ws.is_included(path) else [path]
    groups = defaultdict(list)
    for path in layout:
        groups[path.partition("/")[0] if "/" in path else ""].append(path)
    described = []
    for top, members in sorted(groups.items()):
        if top and len(members) > _MOST_SINGLE_FILES:
            shared = os.path.commonpath(members)
            described.append(f"{shared}/ ({len(members):,} files)")
        else:
            described += members
    return described
