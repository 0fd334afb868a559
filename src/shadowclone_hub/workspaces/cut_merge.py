"""Taking back a merge of ours that a stop or a kill cut short.

git writes the files first and records the merge last, so in between they look like work.
"""

import os
from collections.abc import Collection

import attrs
import trio

from shadowclone_hub.base.data import structure
from shadowclone_hub.git.command import ABSENT, DIFF, GITLINK, Entry, GitError, nul_separated
from shadowclone_hub.workspaces.checkpoints import authorship
from shadowclone_hub.workspaces.workspace import Workspace, is_plain_in

_NOTE = "merging"


@attrs.frozen
class _Begun:
    """How the workspace was when a merge began."""

    head: str
    commit: str
    time: int
    uncommitted: list[str]  # the tracked files that git puts into its autostash
    setup_files: list[str]


async def note_merge(ws: Workspace, commit: str, time: int, setup_files: Collection[str]) -> None:
    """Record that `commit` is about to be merged. `time` is the file system's."""
    git = ws.git()
    if head := await git.commit_of("HEAD"):
        uncommitted = await git.paths("diff", "--name-only", "--no-renames", head, "--")
        ws.note(_NOTE, attrs.asdict(_Begun(head, commit, time, uncommitted, [*setup_files])))


async def undo_cut_merge(ws: Workspace) -> None:
    """Put back the files of a merge that got neither to its commit nor to its conflicts."""
    if not (note := ws.recall(_NOTE)):
        return
    begun = structure(note, _Begun)
    head, merging, stash = await ws.git().resolve(["HEAD", "MERGE_HEAD", "MERGE_AUTOSTASH"])
    if not merging:
        if head == begun.head:
            await _put_back(ws, begun, spared=set() if stash else set(begun.uncommitted))
        if stash:
            await _apply_autostash(ws, stash)
            await authorship.end_command(ws, began=begun.time, setup_files=begun.setup_files)
    ws.note(_NOTE, {})


async def _put_back(ws: Workspace, begun: _Begun, spared: set[str]) -> None:
    """Make each file that the merge has written as HEAD has it."""

    def is_written(entry: Entry) -> bool:
        file = ws.path / entry.path
        if entry.path in spared or GITLINK in (entry.mode, entry.old_mode):
            return False
        if not (is_plain_in(ws.path, file.parent) and os.path.lexists(file)):
            return entry.old_mode != ABSENT
        if file.is_dir() and not file.is_symlink():
            return entry.old_mode != ABSENT
        return file.lstat().st_ctime_ns > begun.time

    entries = await ws.trees().entries(*DIFF, begun.head, begun.commit)
    written = await trio.to_thread.run_sync(lambda: list(filter(is_written, entries)))
    if not written:
        return
    new = [entry.path for entry in written if entry.old_mode == ABSENT]
    tracked = [entry.path for entry in written if entry.old_mode != ABSENT]
    git = ws.git()
    await git("read-tree", "--reset", begun.head)
    await ws.remove_files(new)
    await git("checkout-index", "-f", "-u", "-z", "--stdin", stdin=nul_separated(tracked))


async def _apply_autostash(ws: Workspace, stash: str) -> None:
    git = ws.git()
    try:
        await git("stash", "apply", "-q", stash)
    except GitError:
        await git("stash", "store", "-q", "-m", "autostash", stash)  # a save names it
    await git("update-ref", "--no-deref", "-d", "MERGE_AUTOSTASH")
