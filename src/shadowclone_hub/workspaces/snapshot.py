"""A working tree as a git tree, made on an index of our own so that an agent may work on."""

import contextlib
import hashlib
import os
import re
import shutil
import stat
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.files import folders_of
from shadowclone_hub.base.symlinks import first_bytes, opened
from shadowclone_hub.base.text import choices
from shadowclone_hub.git.command import ABSENT, DIFF, GITLINK, Entry, Git, GitError, nul_separated
from shadowclone_hub.workspaces import migration
from shadowclone_hub.workspaces.checkpoints.authorship import untouched_setup_files
from shadowclone_hub.workspaces.unfinished import unfinished_operation
from shadowclone_hub.workspaces.workspace import Workspace, is_plain_in

MOST_NEW_FILES = 5000
MOST_FILE_BYTES = 50 * 1024 * 1024
MOST_BYTES = 200 * 1024 * 1024
SUBMODULES = "submodules"  # the note of the commit at which we put each

_SMALL_BYTES = 1024 * 1024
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
        return attrs.evolve(
            self,
            deleted=[path for path in self.deleted if path not in paths],
            modified=[entry for entry in self.modified if entry.path not in paths],
            new=[path for path in self.new if path not in paths],
        )


@attrs.frozen
class Snapshot:
    tree: str
    new_files: int
    new_bytes: int
    left_out: list[str]  # a phrase for each kind


@contextlib.asynccontextmanager
async def own_index(ws: Workspace, inside: str = "") -> AsyncIterator[Index]:
    with ws.spare_index(inside) as git:
        # A copy spares reading every file.
        if (real := git.folder / ".git/index").is_file():
            await ws.run("cp", "-p", real, git.variables["GIT_INDEX_FILE"])
        yield await reset_index(git, await git.commit_of("HEAD") or ws.last_commit)


async def reset_index(git: Git, head: str) -> Index:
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
    paths = await trio.to_thread.run_sync(
        lambda: [e[2:] for e in entries if e[0] in "hsS" and os.path.lexists(git.folder / e[2:])]
    )
    for option in ("--no-assume-unchanged", "--no-skip-worktree") if paths else ():
        await git("update-index", option, "-z", "--stdin", stdin=nul_separated(paths))
    return Index(git, head, staged)


async def find_changes(index: Index, is_included: Callable[[str], bool]) -> TreeChanges:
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
    """The `free` paths count against no limit."""
    git = index.git
    room = MOST_BYTES - bytes_so_far
    choice = _Choice(git.folder, MOST_NEW_FILES - files_so_far, room, free, _disk_room(git.folder))
    paths = await trio.to_thread.run_sync(choice.make, changes)
    for option, names in (("--force-remove", changes.deleted), ("--add", paths)):
        if names:
            options = (option, "--remove", "--replace", "-z", "--stdin")
            await git("update-index", *options, stdin=nul_separated(names))
    left_out = [f"the nested repository {path}" for path in changes.repositories[:5]]
    tree = await git("write-tree")
    return Snapshot(tree, choice.new_files, choice.new_bytes, [*left_out, *choice.left_out()])


async def _already_stored(ws: Workspace, head: str, paths: set[str]) -> set[str]:
    """Those that are as in the last save, or in the commit being merged. A save during a merge
    leaves HEAD where it is, so the next one finds the same changes again."""
    if not paths or (ws.ledger.saved in (None, head) and not unfinished_operation(ws)):
        return set()
    git, stored = ws.trees(), list[Entry]()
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
    """Since it was staged, it may have become a folder, or a folder on its way a link."""
    file = root / path
    return (os.path.islink(file) or os.path.isfile(file)) and is_plain_in(root, file.parent)  # noqa: PTH113, PTH114


async def _really_modified(git: Git, entries: list[Entry]) -> list[Entry]:
    """git calls an untouched file modified if it was committed against the rules that now apply
    to it, such as with CRLF under `text`, or whole under LFS."""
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
    if not entry.mode.startswith("100"):
        return False
    try:
        with opened(root, entry.path) as descriptor:
            facts = os.fstat(descriptor)
            if not stat.S_ISREG(facts.st_mode) or facts.st_size > MOST_FILE_BYTES:
                return False
            return _blob_id(first_bytes(descriptor, MOST_FILE_BYTES), blob) == blob
    except OSError:
        return False  # `_Choice` names it


def _blob_id(content: bytes, like: str) -> str:
    digest = hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % len(content))
    digest.update(content)
    return digest.hexdigest()


@attrs.define
class _Choice:
    """Which changed files an automatic commit takes."""

    root: Path
    room_for_files: int
    room_for_bytes: int
    free: Collection[str]
    room_on_disk: int
    new_files: int = 0
    new_bytes: int = 0
    too_large: list[str] = attrs.Factory(list)
    unreadable: list[str] = attrs.Factory(list)
    special: list[str] = attrs.Factory(list)
    too_many: list[str] = attrs.Factory(list)
    too_much: list[str] = attrs.Factory(list)
    no_room: list[str] = attrs.Factory(list)

    def make(self, changes: TreeChanges) -> list[str]:
        self.unreadable += changes.unopened
        sizes = dict(self._sized(e.path for e in changes.modified if e.path not in self.free))
        new: dict[str, int] = {}
        for path in _sparsest_first(path for path in changes.new if path not in self.free):
            if len(new) >= self.room_for_files:
                self.too_many.append(path)
            else:
                new.update(self._sized([path]))
        sizes |= new
        chosen = [*self.free]
        # Small files first, so that a few large ones cannot crowd an edit out.
        for path in sorted(sizes, key=lambda path: sizes[path] > _SMALL_BYTES):
            if self.new_bytes + sizes[path] > self.room_for_bytes:
                self.too_much.append(path)
            elif self.new_bytes + sizes[path] > self.room_on_disk:
                self.no_room.append(path)
            else:
                chosen.append(path)
                self.new_bytes += sizes[path]
                self.new_files += path in new
        return chosen

    def left_out(self) -> Iterator[str]:
        if self.too_many:
            folders = choices(path.partition("/")[0] for path in self.too_many[-1000:])[:200]
            count = len(self.too_many)
            yield f"{count:,} new files past the limit of {MOST_NEW_FILES:,} (in {folders})"
        for paths, phrase in (
            (self.too_large, f"files over {MOST_FILE_BYTES >> 20} MiB"),
            (self.too_much, f"files past the limit of {MOST_BYTES >> 20} MiB in all"),
            (self.no_room, "files that the disk has no room to save"),
            (self.unreadable, "files that cannot be read"),
            (self.special, "pipes or sockets in place of files"),
        ):
            if paths:
                yield f"{phrase} ({choices(paths)[:200]})"

    def _sized(self, paths: Iterable[str]) -> Iterator[tuple[str, int]]:
        for path in paths:
            file = self.root / path
            try:
                facts = file.lstat()
            except (FileNotFoundError, NotADirectoryError):
                continue  # gone since it was listed
            except OSError:
                facts = None
            if facts is None or not (file.is_symlink() or os.access(file, os.R_OK)):
                self.unreadable.append(path)
            elif stat.S_IFMT(facts.st_mode) not in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
                self.special.append(path)
            elif facts.st_size > MOST_FILE_BYTES:
                self.too_large.append(path)
            else:
                yield path, facts.st_size


def _disk_room(folder: Path) -> int:
    """A save holds a file three times over, and must leave room for the other clones."""
    return shutil.disk_usage(folder).free // 8


def _sparsest_first(paths: Iterable[str]) -> list[str]:
    """Real work comes a few files to a folder; a forgotten node_modules comes in thousands."""
    folders = {path: folders_of(path) or [""] for path in paths}
    crowds = Counter(folder for chain in folders.values() for folder in chain)
    return sorted(folders, key=lambda path: [crowds[folder] for folder in folders[path]])
