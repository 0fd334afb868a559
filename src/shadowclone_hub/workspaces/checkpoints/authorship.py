"""Who wrote a file: the agent, or a command such as the setup or the check.

A file's change time tells, since every write, move or change of mode sets it and no program can
choose it. The functions that record something are called while no process of the clone runs.
"""

import contextlib
import os
from collections.abc import Collection, Iterable

import attrs
import trio

from shadowclone_hub.base.data import converter, structure
from shadowclone_hub.workspaces import migration
from shadowclone_hub.workspaces.ignored_paths import IGNORED
from shadowclone_hub.workspaces.workspace import Workspace

SINCE_THE_START = 0
_NOTE = "checkpoints"
_TICK_SECONDS = 2


@attrs.frozen
class Checkpoint:
    """A state of the workspace to return to. A copy of each `.git` goes with it."""

    id: str
    time: int
    # The paths that differed from HEAD, for the workspace ("") and then for each submodule.
    uncommitted: dict[str, list[str]]


@attrs.frozen
class _Record:
    """The workspace's note of what the agent did not write."""

    # When each command began and ended.
    spans: dict[int, int] = attrs.Factory(dict)
    # What the setup changed that git would save, each with its exact change time, or None if the
    # setup deleted it. A span would not do: a clock that is set back must not cost any work.
    setup_files: dict[str, int | None] = attrs.Factory(dict)
    checkpoint: Checkpoint | None = None  # until it has been restored


def open_checkpoint(ws: Workspace) -> Checkpoint | None:
    """Return the checkpoint that was taken and has not been restored yet, if there is one."""
    return _read(ws).checkpoint


async def begin_command(ws: Workspace, checkpoint: Checkpoint) -> None:
    """Record that what is written from this checkpoint on is not the agent's."""
    untouched = await untouched_setup_files(ws)
    record = _read(ws)
    setup_files = {path: time for path, time in record.setup_files.items() if path in untouched}
    _write(ws, _Record(record.spans, setup_files, checkpoint))


def spare_setup_files(ws: Workspace, checkpoint: Checkpoint, paths: Collection[str]) -> None:
    """Record that a setup made these files since the checkpoint, so restoring leaves them."""
    record = _read(ws)
    uncommitted = checkpoint.uncommitted | {"": sorted({*checkpoint.uncommitted[""], *paths})}
    setup_files = record.setup_files | dict.fromkeys(paths)  # `end_command` reads their times
    spared = attrs.evolve(checkpoint, uncommitted=uncommitted)
    _write(ws, _Record(record.spans, setup_files, spared))


async def end_command(
    ws: Workspace, *, began: int, setup_files: Collection[str] | None = None
) -> None:
    """Record that nothing written since `began` is the agent's, and close any checkpoint.

    `setup_files` count as the setup's as they are now, since the command may have written them
    again. By default they are those that the agent had not touched when the command began.
    """
    record = _read(ws)
    paths = record.setup_files if setup_files is None else setup_files
    times = await trio.to_thread.run_sync(_change_times, ws, paths)
    spans = {**record.spans, began: await file_system_time(ws)}
    _write(ws, _Record(spans, times))


async def untouched_setup_files(ws: Workspace) -> set[str]:
    """Return the paths that the setup changed and the agent has not, which are no work."""
    recorded = _read(ws).setup_files
    present = await trio.to_thread.run_sync(_change_times, ws, recorded)
    return {path for path, time in recorded.items() if present[path] == time}


async def agents_ignored_files(ws: Workspace) -> list[str]:
    """Return the ignored files that were last changed while no command ran."""
    ignored = await ws.git().paths(*IGNORED)
    written = await written_by_agent(ws, ignored)
    return await trio.to_thread.run_sync(
        lambda: [path for path in ignored if path in written and not ws.is_included(path)]
    )


async def written_by_agent(ws: Workspace, paths: Iterable[str]) -> set[str]:
    """Return those of these files that were last changed while no command ran."""
    spans = _read(ws).spans.items()

    def select() -> set[str]:
        selected = set()
        for path in paths:
            with contextlib.suppress(OSError):  # gone since it was listed
                facts = os.lstat(f"{ws.path}/{path}")
                # A new hard link elsewhere, as in a package cache, sets the change time too.
                time = facts.st_ctime_ns if facts.st_nlink == 1 else facts.st_mtime_ns
                if not any(began < time <= ended for began, ended in spans):
                    selected.add(path)
        return selected

    return await trio.to_thread.run_sync(select)


async def file_system_time(ws: Workspace) -> int:
    """Read the file system's coarse clock, and wait for a tick, so that later writes are newer."""
    ws.side.mkdir(parents=True, exist_ok=True)
    stamp = ws.side / "stamp"
    stamp.touch()
    time = stamp.stat().st_ctime_ns
    with trio.move_on_after(_TICK_SECONDS):
        while stamp.stat().st_ctime_ns == time:
            await trio.sleep(0.001)
            stamp.touch()
    return time


def _change_times(ws: Workspace, paths: Iterable[str]) -> dict[str, int | None]:
    """Return each path's change time, or None if it is not there."""
    times: dict[str, int | None] = {}
    for path in paths:
        try:
            times[path] = os.lstat(f"{ws.path}/{path}").st_ctime_ns
        except OSError:
            times[path] = None
    return times


def _read(ws: Workspace) -> _Record:
    return structure(ws.recall(_NOTE) or migration.checkpoints_note(ws), _Record)


def _write(ws: Workspace, record: _Record) -> None:
    ws.note(_NOTE, converter.unstructure(record))
