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

from shadowclone_hub.base.data import structure
from shadowclone_hub.base.symlinks import first_bytes, opened
from shadowclone_hub.base.text import choices
from shadowclone_hub.git.command import ABSENT, DIFF, GITLINK, Entry, Git, GitError, nul_separated
from shadowclone_hub.model.reports import REPORTS_FOLDER
from shadowclone_hub.workspaces import migration
from shadowclone_hub.workspaces.checkpoints.authorship import untouched_setup_files
from shadowclone_hub.workspaces.installed import installed_among, own_code_among
from shadowclone_hub.workspaces.moves import moved_files
from shadowclone_hub.workspaces.save_limits import MOST_FILE_BYTES, FileChoice, HeldBack
from shadowclone_hub.workspaces.staging import stage_files
from shadowclone_hub.workspaces.unfinished import unfinished_operation
from shadowclone_hub.workspaces.workspace import Workspace, is_plain_in

SUBMODULES = "submodules"  # the note of the commit at which we put each
HELD_BACK = "held-back"  # the note of what was past the limits of the last save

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
    """A tree of the work, with what it left out."""

    tree: str
    left_out: list[str]  # a phrase for each kind of work
    installed: list[str]  # folders of dependencies and caches, which are no work
    held_back: HeldBack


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
        differing = await git.entries("diff-index", "--cached", "--ignore-submodules=none", head)
    except GitError as error:
        if not _DAMAGED_INDEX.search(error.said):
            raise
        differing = None
        Path(git.variables["GIT_INDEX_FILE"]).unlink()
    if differing != []:
        await git("read-tree", "--reset", head)
    staged = [each.path for each in differing or () if each.old_mode == ABSENT != each.mode]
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
    changed = []
    if await git("update-index", "--refresh", also_ok=1):  # it names the files that differ
        changed = await git.entries("diff-files", "--ignore-submodules=dirty")
    others, unopened = await git.untracked()
    others += await _hidden_by_case(git, others)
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
    """Write a tree of the agent's work, within the limits of one save."""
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
    # A rule of the project's, such as `!*.md`, outweighs the one that ignores the reports.
    new = [path for path in changes.new if not path.startswith(f"{REPORTS_FOLDER}/")]
    new = migration.without_placeholders(ws, new)
    changes = attrs.evolve(changes, modified=modified, new=new)
    free = await _already_stored(ws, index.head, {*new, *(entry.path for entry in modified)})
    return await take_snapshot(index, changes, free, structure(ws.recall(HELD_BACK), HeldBack))


async def take_snapshot(
    index: Index,
    changes: TreeChanges,
    free: Collection[str] = (),
    held_before: HeldBack | None = None,
) -> Snapshot:
    """Stage as many changes as the limits allow, and write the tree.

    The repository has the content of the `free` paths already.
    """
    git = index.git
    free = set(free)
    new_paths = {*changes.new, *changes.repositories} - free
    installed = await installed_among(git, index.head, new_paths)
    changes = changes.without(set(installed))
    paths, choice = await _within_limits(index, changes, free, held_before or HeldBack())
    if changes.deleted:
        options = ("--force-remove", "-z", "--stdin")
        await git("update-index", *options, stdin=nul_separated(changes.deleted))
    refused = await stage_files(git, paths)
    repositories = [path for path in changes.repositories if path not in installed]
    left_out = [f"the nested repository {path}" for path in repositories[:5]]
    left_out += choice.left_out()
    if refused:
        left_out.append(f"files that `git add` refuses ({choices(refused)[:200]})")
    if own_code := await trio.to_thread.run_sync(own_code_among, git.folder, installed):
        left_out.append(f"code in a folder of installed packages ({choices(own_code)[:200]})")
    folders = sorted({f"{folder}/" for folder in installed.values()})
    held_back = await trio.to_thread.run_sync(choice.held_back)
    return Snapshot(await git("write-tree"), left_out, folders, held_back)


async def _within_limits(
    index: Index, changes: TreeChanges, free: set[str], held_before: HeldBack
) -> tuple[list[str], FileChoice]:
    """Choose the files to stage. Moved ones are looked for only if the others would not fit."""
    modified = [entry.path for entry in changes.modified]

    def choose(moved: set[str]) -> tuple[list[str], FileChoice]:
        removed = len(changes.deleted) - len(moved)
        choice = FileChoice(index.git.folder, free | moved, removed, held_before)
        return choice.choose(modified, changes.new, changes.unopened), choice

    paths, choice = await trio.to_thread.run_sync(choose, set[str]())
    if not (choice.is_over_a_limit and changes.deleted):
        return paths, choice
    moved = await moved_files(index.git, index.head, changes.deleted, changes.new)
    return await trio.to_thread.run_sync(choose, moved)


async def _hidden_by_case(git: Git, listed: list[str]) -> list[str]:
    """Return the new files that `core.ignorecase` makes git take for tracked ones.

    That setting may have come from another file system than the one that these files are on.
    """
    if await git.ask("config", "--bool", "core.ignorecase") != "true":
        return []
    others, _ = await git.configured({"core.ignorecase": "false"}).untracked()
    unlisted = set(others).difference(listed)
    if not unlisted:
        return []
    tracked = {path.lower(): path for path in await git.paths("ls-files")}
    twins = {path: tracked[path.lower()] for path in unlisted if path.lower() in tracked}
    return [path for path, twin in twins.items() if not _is_one_file(git.folder, path, twin)]


def _is_one_file(root: Path, path: str, other: str) -> bool:
    try:
        return os.path.samestat((root / path).lstat(), (root / other).lstat())
    except OSError:
        return False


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
    listing = await git.paths_near([e.path for e in entries], "ls-files", "--eol", "--modified")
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
