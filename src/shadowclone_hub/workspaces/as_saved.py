"""Knowing, with no program, that a workspace holds just its saved commit.

A save notes when it began to read the files. Every later write, move or removal gives a file or
its folder a newer change time. This only spares a view its sandbox: nothing is removed by it.
"""

import time
from collections.abc import Iterable

import attrs

from shadowclone_hub.base.data import structure
from shadowclone_hub.git.command import nul_separated
from shadowclone_hub.workspaces.checkpoints.authorship import file_system_time
from shadowclone_hub.workspaces.glancing import is_untouched_since, stamp_of_git
from shadowclone_hub.workspaces.workspace import Workspace

_NOTE = "as-saved"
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
class _AsSaved:
    commit: str
    read_at: Moment
    git: str | None  # the stamp of `.git`, which the save itself writes to
    ignored: list[str]  # folders in which nothing can be work


async def note_as_saved(ws: Workspace, read_at: Moment, ignored: Iterable[str]) -> None:
    """Record that the saved commit is HEAD, and has all the files as they were at `read_at`.

    `ignored` is what `ignored_tops` lists.
    """
    stamp = await stamp_of_git(ws.path / ".git")
    as_saved = _AsSaved(ws.last_commit, read_at, stamp, await _ignored_for_good(ws, ignored))
    ws.note(_NOTE, attrs.asdict(as_saved))


async def is_as_saved(ws: Workspace) -> bool:
    """Tell whether nothing has touched the work since it was saved. False may mean unknown."""
    if not (note := ws.recall(_NOTE)):
        return False
    known = structure(note, _AsSaved)
    return (
        known.commit == ws.ledger.saved
        and _clock_offset() > known.read_at.clock_offset - _CLOCK_SLACK_SECONDS
        and known.git is not None
        and known.git == await stamp_of_git(ws.path / ".git")
        and await is_untouched_since(ws.path, known.read_at.time, {".git", *known.ignored})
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
