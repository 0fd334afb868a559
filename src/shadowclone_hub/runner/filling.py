"""Whether this clone is the one that fills the disk. Each runner judges only its own.

A look reads the free space, which is one system call. What the clone holds is measured only when
the disk is nearly full and the free space has moved far, so that two measures show who took it.
"""

import contextlib
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import attrs
import psutil
import trio

from shadowclone_hub.base.disk import FULL_BYTES, LEAST_FREE_BYTES, LOW_DISK, free_bytes
from shadowclone_hub.base.home import Home
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.model.results import State

FILLED_THE_DISK = Ending(
    State.STOPPED,
    f"{LOW_DISK} This clone was filling it. `archive` with `discard` throws its work away, and "
    "frees what its workspace holds. Or free some space yourself.",
)

_ROOMY_BYTES = 10 * 10**9  # nothing is measured above this
_STEP_BYTES = 8 * 10**6  # between two measures on a low disk
_LEAST_BLAMED_BYTES = 16 * 10**6  # ordinary work may take this much of a low disk
_LEAST_BLAMED_SHARE = 1 / 8  # of the space that was lost, since several may fill it at once
_FASTEST_BYTES_PER_SECOND = 2 * 10**9
_SHORTEST_PAUSE = 0.05
_USUAL_PAUSE = 1
_LONGEST_PAUSE = 10
_LATELY_SECONDS = 30


@attrs.frozen
class _Measure:
    free: int
    held: int = 0  # by its folders, and by deleted files that it keeps open
    written: int = 0  # by its processes, to any file or pipe

    @property
    def is_low(self) -> bool:
        return self.free < LEAST_FREE_BYTES


@attrs.define
class Filling:
    home: Home
    id: str
    writes_anywhere: bool  # no sandbox keeps it to its own folders
    _since: _Measure | None = attrs.field(default=None, init=False)
    _last: _Measure | None = attrs.field(default=None, init=False)
    _full_at: float = attrs.field(default=-math.inf, init=False)
    _is_to_blame: bool = attrs.field(default=False, init=False)
    _looking: trio.Lock = attrs.field(factory=trio.Lock, init=False)

    @classmethod
    def of(cls, home: Home, clone: Clone) -> "Filling":
        return cls(home, clone.id, not clone.confined or bool(clone.repository.writable))

    @property
    def was_lately_full(self) -> bool:
        return trio.current_time() - self._full_at < _LATELY_SECONDS

    async def until_to_blame(self) -> None:
        """Return once this clone is to blame. The less is free, the sooner it looks again."""
        while not await self.is_to_blame():
            await trio.sleep(_pause_with(free_bytes(self.home)))

    async def is_to_blame(self) -> bool:
        """Look at the disk, and say whether it is low because of this clone."""
        async with self._looking:
            free = free_bytes(self.home)
            if free < FULL_BYTES:
                self._full_at = trio.current_time()
            if free > _ROOMY_BYTES:
                self._since = self._last = _Measure(free)
            elif not self._is_to_blame and self._has_moved_far(free):
                self._judge(await trio.to_thread.run_sync(self._measure, abandon_on_cancel=True))
            return self._is_to_blame

    def _has_moved_far(self, free: int) -> bool:
        last = self._last
        if last is None or (free < LEAST_FREE_BYTES and not last.is_low):
            return True
        return abs(last.free - free) >= (_STEP_BYTES if last.is_low else last.free / 4)

    def _judge(self, now: _Measure) -> None:
        since = self._since or now
        lost = since.free - now.free
        if now.is_low and lost >= _LEAST_BLAMED_BYTES:
            taken = now.held - since.held
            written = now.written - since.written
            # Pipes and other disks count as written, so it has to be about as much as was lost.
            if self.writes_anywhere and lost / 3 <= written <= lost * 2:
                taken = max(taken, written)
            self._is_to_blame = taken >= max(_LEAST_BLAMED_BYTES, lost * _LEAST_BLAMED_SHARE)
        # While the disk is low and sinking, all that a slow filler takes adds up.
        self._since = since if since.is_low and lost >= 0 else now
        self._last = now

    def _measure(self) -> _Measure:
        home = self.home
        runner = psutil.Process()
        processes = [runner, *runner.children(recursive=True)]
        folders = (
            home.workspace(self.id),
            home.sandbox_folder(self.id),
            home.agent_folder(self.id),
        )
        free = free_bytes(home)
        disk = home.root.stat().st_dev
        written = sum(map(_written_by, processes))
        # A hard link, as package managers make, counts for its share of the file.
        held = sum(f.st_blocks * 512 // max(f.st_nlink, 1) for f in _files_in(folders))
        deleted = {f.st_ino: f for f in _open_files(processes) if not f.st_nlink}
        held += sum(f.st_blocks * 512 for f in deleted.values() if f.st_dev == disk)
        return _Measure(free, held, written)


def _pause_with(free: int) -> float:
    """Return the seconds for which a disk can go unwatched: too few for it to fill meanwhile."""
    until_tight = (free - _ROOMY_BYTES) / _FASTEST_BYTES_PER_SECOND
    if until_tight > _USUAL_PAUSE:
        return min(until_tight, _LONGEST_PAUSE)
    return min(max(free / _FASTEST_BYTES_PER_SECOND, _SHORTEST_PAUSE), _USUAL_PAUSE)


def _files_in(folders: Iterable[Path]) -> Iterator[os.stat_result]:
    waiting = list(map(str, folders))
    while waiting:
        with contextlib.suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):  # it is gone already
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                    else:
                        yield entry.stat(follow_symlinks=False)


def _open_files(processes: Iterable[psutil.Process]) -> Iterator[os.stat_result]:
    """Yield the files that these have open. There are none on macOS, which has no /proc."""
    for process in processes:
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{process.pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    yield link.stat()


def _written_by(process: psutil.Process) -> int:
    """Count the bytes that it and its ended children wrote. macOS does not count them."""
    try:
        return int(process.io_counters().write_chars)
    except (psutil.Error, OSError, AttributeError):
        return 0
