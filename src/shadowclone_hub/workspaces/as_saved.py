"""Knowing, with no program, that a workspace holds just its saved commit.

A save notes when it began to read the files. Every later write, move or removal gives a file or
its folder a newer change time. This only spares a view its sandbox: nothing is removed by it.
"""

import contextlib
import time
from collections.abc import Iterable

import attrs

from shadowclone_hub.base.data import structure
from shadowclone_hub.git.command import GitError, nul_separated
from shadowclone_hub.workspaces.checkpoints.authorship import file_system_time
from shadowclone_hub.workspaces.glancing import is_untouched_since, stamp_of_git
from shadowclone_hub.workspaces.workspace import Workspace

_NOTE = "saved-whole"
_CLOCK_SLACK_SECONDS = 0.01


@attrs.frozen
class Moment:
    """A time, after which every write is newer unless the clock is set back."""

    time: int  # the file system's
    clock_offset: float

    @classmethod
    async def now(cls, ws: Workspace) -> "Moment":
        """Read the clocks."""
        return cls(await file_system_time(ws), _clock_offset())


@attrs.frozen
class WholeCommit:
    """A commit that is HEAD, and has all that the files held when they were read."""

    commit: str
    read_at: Moment


@attrs.frozen
class _AsSaved:
    whole: WholeCommit
    git: str | None  # the stamp of `.git`, which the save itself writes to
    ignored: list[str]  # folders in which nothing can be work


async def note_as_saved(ws: Workspace, whole: WholeCommit, tops: Iterable[str]) -> None:
    """Record the commit that was just saved, given the `ignored_tops`. A failure does no harm."""
    with contextlib.suppress(OSError, GitError):
        if ws.path.stat().st_dev != ws.side.stat().st_dev:
            return  # the time was read in the side folder, and another disk's may be coarser
        stamp = await stamp_of_git(ws.path / ".git")
        ws.note(_NOTE, attrs.asdict(_AsSaved(whole, stamp, await _ignored_for_good(ws, tops))))


async def is_as_saved(ws: Workspace) -> bool:
    """Tell whether nothing has touched the work since it was saved. False may mean unknown."""
    if not (note := ws.recall(_NOTE)):
        return False
    known = structure(note, _AsSaved)
    read_at = known.whole.read_at
    return (
        known.whole.commit == ws.ledger.saved
        and _clock_offset() > read_at.clock_offset - _CLOCK_SLACK_SECONDS
        and known.git is not None
        and known.git == await stamp_of_git(ws.path / ".git")
        and await is_untouched_since(ws.path, read_at.time, {".git", *known.ignored})
    )


async def _ignored_for_good(ws: Workspace, tops: Iterable[str]) -> list[str]:
    """Keep the folders that a rule ignores whole, and of which the saved commit has no file."""
    folders = [f"./{top[:-1]}" for top in tops if top.endswith("/") and top.isprintable()]
    if not folders:
        return []
    git = ws.git()
    options = ("--no-index", "-z", "--stdin")
    found = await git.ask("check-ignore", *options, stdin=nul_separated(folders)) or ""
    ignored = [folder.removeprefix("./") for folder in found.split("\0")[:-1]]
    tracked = await git.resolve([f"{ws.last_commit}:{folder}" for folder in ignored])
    return [folder for folder, tree in zip(ignored, tracked, strict=True) if tree is None]


def _clock_offset() -> float:
    """Return a number that falls only when the clock is set back."""
    return time.time() - time.monotonic()
