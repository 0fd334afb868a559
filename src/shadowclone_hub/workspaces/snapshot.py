"""A working tree as a git tree, made on an index of our own so that an agent may work on."""

import contextlib
import hashlib
import os
import re
import stat
from collections.abc import AsyncIterator, Callable, Collection
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.symlinks import first_bytes, opened
from shadowclone_hub.git.command import ABSENT, DIFF, GITLINK, Entry, Git, GitError, nul_separated
from shadowclone_hub.workspaces import migration
from shadowclone_hub.workspaces.checkpoints.authorship import untouched_setup_files
from shadowclone_hub.workspaces.save_limits import (
    MOST_BYTES,
    MOST_FILE_BYTES,
    MOST_NEW_FILES,
    FileChoice,
)
from shadowclone_hub.workspaces.unfinished import unfinished_operation
from shadowclone_hub.workspaces.workspace import Workspace, is_plain_in

SUBMODULES = "submodules"  # the note of the commit at which we put each

_NOT_LOOKED_AT = ("h", "s", "S")  # how `ls-files -v` tags assume-unchanged and skip-worktree
_DAMAGED_INDEX = re.compile(r"index file|bad index|index uses|bad signature")


@attrs.frozen
class Index:
    """git on a spare index that holds `head`."""

    git: Git
    head: str
    staged: list[str]  # what the real index added. An ignored file is work too, once it is there.


@attrs.frozen
class TreeChanges:
    """How the working tree differs from HEAD."""

    deleted: list[str]
    modified: list[Entry]
    new: list[str]
    repositories: list[str]  # nested ones, which a commit cannot hold
    unopened: list[str]  # folders that may hold changes too

    @property
    def tracked(self) -> set[str]:
        """The tracked files among them. A submodule's pointer is none."""
        modified = (entry.path for entry in self.modified if entry.mode != GITLINK)
        return {*self.deleted, *modified}

    def without(self, paths: set[str]) -> "TreeChanges":
        """Return these changes, less those to the given files."""
        return attrs.evolve(
            self,
            deleted=[path for path in self.deleted if path not in paths],
            modified=[entry for entry in self.modified if entry.path not in paths],
            new=[path for path in self.new if path not in paths],
        )


@attrs.frozen
class Snapshot:
    """A tree of the work, with what it counts against the limits and what it left out."""

    tree: str
    new_files: int
    new_bytes: int
    left_out: list[str]  # a phrase for each kind


@contextlib.asynccontextmanager
async def own_index(ws: Workspace, inside: str = "") -> AsyncIterator[Index]:
    """Give git a copy of the real index, reset to HEAD, which is removed afterwards."""
    with ws.spare_index(inside) as git:
        # A copy spares reading every file.
        real = git.folder / ".git/index"
        if real.is_file():
            await ws.run("cp", "-p", real, git.variables["GIT_INDEX_FILE"])
        yield await reset_index(git, await git.commit_of("HEAD") or ws.last_commit)


async def reset_index(git: Git, head: str) -> Index:
    """Make git's spare index hold `head`, with no file that git is told to overlook."""
    try:
        staged = await git.paths("diff-index", "--cached", "--name-only", "--diff-filter=A", head)
    except GitError as error:
        if not _DAMAGED_INDEX.search(error.said):
            raise
        staged = []
        Path(git.variables["GIT_INDEX_FILE"]).unlink()
    await git("read-tree", "--reset", head)
    # An edit is work, even in a file that git was told not to look at.
    entries = await git.paths("ls-files", "-v")
    flagged = [entry[2:] for entry in entries if entry.startswith(_NOT_LOOKED_AT)]
    paths = await trio.to_thread.run_sync(
        lambda: [path for path in flagged if os.path.lexists(git.folder / path)]
    )
    if paths:
        for option in ("--no-assume-unchanged", "--no-skip-worktree"):
            await git("update-index", option, "-z", "--stdin", stdin=nul_separated(paths))
    return Index(git, head, staged)


async def find_changes(index: Index, is_included: Callable[[str], bool]) -> TreeChanges:
    """Compare the working tree with the index. New files that `is_included` do not count."""
    git = index.git
    await git.ask("update-index", "-q", "--refresh")
    changed = await git.entries("diff-files", "--ignore-submodules=dirty")
    others, unopened = await git.untracked()
    repositories = [path for path in others if path.endswith("/")]

    def new_files() -> list[str]:
        staged = (path for path in index.staged if _can_be_added(git.folder, path))
        return sorted(p for p in {*others, *staged} if not (p.endswith("/") or is_included(p)))

    return TreeChanges(
        deleted=[entry.path for entry in changed if entry.mode == ABSENT],
        modified=await _really_modified(git, [e for e in changed if e.mode != ABSENT]),
        new=await trio.to_thread.run_sync(new_files),
        repositories=[path for path in repositories if not is_included(path)],
        unopened=[path for path in unopened if not is_included(path)],
    )


async def snapshot_of(ws: Workspace, index: Index) -> Snapshot:
    """Write a tree of the agent's work, within what is left of the clone's limits."""
    changes = await find_changes(index, ws.is_included)
    changes = changes.without(await untouched_setup_files(ws) - {*index.staged})
    placed = ws.recall(SUBMODULES)
    # A merge moves a submodule's pointer, and leaves the submodule itself where we put it.
    modified = [
        entry
        for entry in changes.modified
        if not (entry.mode == GITLINK and entry.path in placed and ws.has_git(entry.path))
        or await ws.git(entry.path).commit_of("HEAD") != placed[entry.path]
    ]
    new = migration.without_placeholders(ws, changes.new)
    changes = attrs.evolve(changes, modified=modified, new=new)
    free = await _already_stored(ws, index.head, {*new, *(entry.path for entry in modified)})
    return await take_snapshot(index, changes, ws.ledger.new_files, ws.ledger.new_bytes, free)


async def take_snapshot(
    index: Index,
    changes: TreeChanges,
    files_so_far: int = 0,
    bytes_so_far: int = 0,
    free: Collection[str] = (),
) -> Snapshot:
    """Stage as many changes as the limits allow, and write the tree.

    The `free` paths count against no limit.
    """
    git = index.git
    choice = FileChoice(git.folder, MOST_NEW_FILES - files_so_far, MOST_BYTES - bytes_so_far, free)
    modified = [entry.path for entry in changes.modified]
    paths = await trio.to_thread.run_sync(choice.choose, modified, changes.new, changes.unopened)
    for option, names in (("--force-remove", changes.deleted), ("--add", paths)):
        if names:
            options = (option, "--remove", "--replace", "-z", "--stdin")
            await git("update-index", *options, stdin=nul_separated(names))
    left_out = [f"the nested repository {path}" for path in changes.repositories[:5]]
    tree = await git("write-tree")
    return Snapshot(tree, choice.new_files, choice.new_bytes, [*left_out, *choice.left_out()])


async def _already_stored(ws: Workspace, head: str, paths: set[str]) -> set[str]:
    """Return the paths that are as in the last save, or in the commit being merged.

    A save during a merge leaves HEAD where it is, so the next one finds the same changes again.
    """
    if not paths or (ws.ledger.saved in (None, head) and not unfinished_operation(ws)):
        return set()
    git = ws.trees()
    stored: list[Entry] = []
    for commit in await git.present([ws.ledger.saved, "MERGE_HEAD"]) - {head}:
        stored += await git.entries(*DIFF, head, commit)
    return await trio.to_thread.run_sync(
        lambda: {
            entry.path
            for entry in stored
            if entry.path in paths and _has_content(ws.path, entry, entry.object)
        }
    )


def _can_be_added(root: Path, path: str) -> bool:
    """Tell whether a staged path is still a file or symlink, with no symlink on its way."""
    file = root / path
    return (os.path.islink(file) or os.path.isfile(file)) and is_plain_in(root, file.parent)  # noqa: PTH113, PTH114


async def _really_modified(git: Git, entries: list[Entry]) -> list[Entry]:
    """Leave out the untouched files that git calls modified.

    It does so if one was committed against the rules that now apply to it, such as with CRLF under
    `text`, or whole under LFS.
    """
    entries = await trio.to_thread.run_sync(
        lambda: [e for e in entries if not _is_unchanged(git.folder, e, e.old_object)]
    )
    listing = await git.paths("ls-files", "--eol", "--modified") if entries else []
    mixed = {line.partition("\t")[2] for line in listing if line.startswith("i/mixed")}
    modified = []
    for entry in entries:
        if entry.path in mixed:  # a checkout may have evened its line ends out
            options = ("--filters", f"--path={entry.path}", entry.old_object)
            content = await git.first_bytes(MOST_FILE_BYTES, "cat-file", *options)
            if _is_unchanged(git.folder, entry, _blob_id(content, entry.old_object)):
                continue
        modified.append(entry)
    return modified


def _is_unchanged(root: Path, entry: Entry, blob: str) -> bool:
    return entry.mode == entry.old_mode and _has_content(root, entry, blob)


def _has_content(root: Path, entry: Entry, blob: str) -> bool:
    """Tell whether the entry's file holds exactly this blob."""
    if not entry.mode.startswith("100"):
        return False
    try:
        with opened(root, entry.path) as descriptor:
            facts = os.fstat(descriptor)
            if not stat.S_ISREG(facts.st_mode) or facts.st_size > MOST_FILE_BYTES:
                return False
            return _blob_id(first_bytes(descriptor, MOST_FILE_BYTES), blob) == blob
    except OSError:
        return False  # `FileChoice` names it


def _blob_id(content: bytes, like: str) -> str:
    """Return git's id for this content, by the hash that made the id `like`."""
    digest = hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % len(content))
    digest.update(content)
    return digest.hexdigest()
