"""The working tree as a git tree, made on an index of our own so that an agent may work on."""

import contextlib
import os
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.text import choices
from shadowclone_hub.sandbox.commands import Sandbox
from shadowclone_hub.sandbox.placeholders import is_placeholder
from shadowclone_hub.workspaces.git import Git, nul_separated

MOST_NEW_FILES = 5000
MOST_FILE_BYTES = 50 * 1024 * 1024


@attrs.frozen
class Changes:
    """How the working tree differs from HEAD."""

    deleted: list[str]
    modified: list[str]
    new: list[str]
    repositories: list[str]  # nested ones, which a commit cannot hold


@attrs.frozen
class Snapshot:
    tree: str
    new_files: int
    left_out: list[str]  # a phrase for each kind


@contextlib.asynccontextmanager
async def own_index(sandbox: Sandbox) -> AsyncIterator[Git]:
    """git on an index that holds HEAD. It begins as a copy, which spares reading every file."""
    index = sandbox.workspace / ".git" / f"index-{secrets.token_hex(4)}"
    git = sandbox.git().given(GIT_INDEX_FILE=str(index))
    try:
        await sandbox.run("cp", "-p", ".git/index", index)
        if await git.ask("read-tree", "--reset", "HEAD") is None:  # a damaged index, or no HEAD
            index.unlink(missing_ok=True)
            await git("read-tree", await git.commit_of("HEAD") or "--empty")
        await _stop_overlooking(git)
        yield git
    finally:
        with contextlib.suppress(OSError):
            index.unlink()


async def _stop_overlooking(git: Git) -> None:
    """An edit is work, even in a file that git was told not to look at."""
    entries = await git.paths("ls-files", "-v")
    paths = [e[2:] for e in entries if e[0] in "hsS" and os.path.lexists(git.folder / e[2:])]
    for option in ("--no-assume-unchanged", "--no-skip-worktree") if paths else ():
        await git("update-index", option, "-z", "--stdin", stdin=nul_separated(paths))


async def find_changes(sandbox: Sandbox, git: Git) -> Changes:
    await git.ask("update-index", "-q", "--refresh")
    status = await git.paths("diff-files", "--name-status", "--ignore-submodules=dirty")
    changed = list(zip(status[::2], status[1::2], strict=True))
    others = await git.paths("ls-files", "--others", "--exclude-standard")
    # An ignored file is work too, once the agent has staged it.
    staged = await sandbox.git().ask(
        "diff-index", "-z", "--cached", "--name-only", "--diff-filter=A", "HEAD"
    )
    repositories = [path for path in others if path.endswith("/")]
    skipped = {
        "",
        *(path.rstrip("/") for path in repositories),
        *repositories,
        *sandbox.clone.included,
    }
    return Changes(
        deleted=[path for letter, path in changed if letter == "D"],
        modified=[path for letter, path in changed if letter != "D"],
        new=sorted({*others, *(staged or "").split("\0")} - skipped),
        repositories=repositories,
    )


async def take_snapshot(sandbox: Sandbox, git: Git) -> Snapshot:
    changes = await find_changes(sandbox, git)
    choice = _Choice(sandbox.workspace, MOST_NEW_FILES - sandbox.clone.new_files)
    paths = await trio.to_thread.run_sync(choice.make, changes)
    for option, names in (
        ("--force-remove", [*changes.deleted, *sandbox.clone.included]),
        ("--add", paths),
    ):
        if names:
            options = (option, "--remove", "--replace", "-z", "--stdin")
            await git("update-index", *options, stdin=nul_separated(names))
    left_out = [f"the nested repository {path}" for path in changes.repositories[:5]]
    return Snapshot(await git("write-tree"), choice.new_files, [*left_out, *choice.left_out()])


@attrs.define
class _Choice:
    """Which changed files an automatic commit takes."""

    workspace: Path
    room: int
    new_files: int = 0
    too_large: list[str] = attrs.Factory(list)
    unreadable: list[str] = attrs.Factory(list)
    too_many: list[str] = attrs.Factory(list)

    def make(self, changes: Changes) -> list[str]:
        chosen = [path for path in changes.modified if self._fits(path, new=False)]
        for path in _sparsest_first(changes.new):
            if self.new_files >= self.room:
                self.too_many.append(path)
            elif self._fits(path, new=True):
                chosen.append(path)
                self.new_files += 1
        return chosen

    def left_out(self) -> Iterator[str]:
        if self.too_many:
            folders = choices(path.partition("/")[0] for path in self.too_many[-1000:])[:200]
            count = len(self.too_many)
            yield f"{count:,} new files past the limit of {MOST_NEW_FILES:,} (in {folders})"
        if self.too_large:
            yield f"files over {MOST_FILE_BYTES >> 20} MiB ({choices(self.too_large)[:200]})"
        if self.unreadable:
            yield f"files that cannot be read ({choices(self.unreadable)[:200]})"

    def _fits(self, path: str, *, new: bool) -> bool:
        file = self.workspace / path
        try:
            size = file.lstat().st_size
        except OSError:
            return False  # gone since it was listed
        if size > MOST_FILE_BYTES:
            self.too_large.append(path)
        elif not (file.is_symlink() or os.access(file, os.R_OK)):
            self.unreadable.append(path)
        else:
            return not (new and is_placeholder(path, size))
        return False


def _sparsest_first(paths: Iterable[str]) -> list[str]:
    """Real work comes a few files to a folder; a forgotten node_modules comes in thousands."""
    folders = {
        path: [path[:end] for end, c in enumerate(path) if c == "/"] or [""] for path in paths
    }
    crowds = Counter(folder for chain in folders.values() for folder in chain)
    return sorted(folders, key=lambda path: [crowds[folder] for folder in folders[path]])
