"""Copies of the owner's project settings, with nothing that a clone or a pull request wrote."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.files import folders_of
from shadowclone_hub.base.symlinks import follow
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.git.command import ABSENT, DIFF, SYMLINK, Entry, Git, repository_git
from shadowclone_hub.git.trust import owners_commit

MOST_FILES = 20_000
MOST_BYTES = 200 * 1024 * 1024
_MOST_NAMED = 10
# The owner's untracked settings, which may lie in a folder that a tracked symlink names.
_LOCAL = (".local.json", ".local.md")


async def trusted_copy(
    repository: Path,
    environ: Mapping[str, str],
    folder: str,
    names: Sequence[str],
    destination: Path,
) -> list[str]:
    """Copy the checkout's files and folders of these names into `destination`, as the owner's own
    commits have them.

    They come from the root and from each folder on the way to `folder`. Symlinks are followed, so
    the copy has none. Anyone may have committed a symlink, so a tracked one leads only to tracked
    files. Returns a sentence for each path that was left out for that.
    """
    git = repository_git(repository.resolve(), environ)
    tracked = await git.paths("ls-files", "--recurse-submodules")
    tree = _TrustedTree(
        git.folder, {name for path in tracked for name in (path, *folders_of(path))}
    )
    for entry in await _replacements(git, environ):
        await tree.replace(git, entry)
    places = ["", *folders_of(f"{folder}/")] if folder else [""]
    wanted = [Path(place, name) for place in places for name in names]
    await remove_folder(destination)
    destination.mkdir(mode=0o700, parents=True)
    copy = _Copy(tree, destination)
    await trio.to_thread.run_sync(copy.take_all, wanted)
    for target, entry in copy.from_git.items():
        with target.open("wb") as file:
            await git("cat-file", "blob", entry.object, stdout=file)
        target.chmod(int(entry.mode, 8) & 0o777)
    return [
        f"{path} was not given to the agent: a tracked symlink leads from it to something "
        "untracked. To allow that, make it a symlink that git does not track."
        for path in copy.left_out[:_MOST_NAMED]
    ]


async def _replacements(git: Git, environ: Mapping[str, str]) -> list[Entry]:
    """Return the owner's version of each path that foreign commits changed in the checkout."""
    head, merging = await git.resolve(["HEAD^{commit}", "MERGE_HEAD^{commit}"])
    if head is None:
        return []
    trusted = await owners_commit(git.folder, environ, head)
    found = await git.entries(*DIFF, head, trusted) if trusted != head else []
    if merging and await owners_commit(git.folder, environ, merging) != merging:
        found += await git.entries(*DIFF, merging, trusted)
    if await git("rev-parse", "--is-bare-repository") == "true":
        nothing = await git("hash-object", "-t", "tree", "--stdin")
        found += await git.entries(*DIFF, nothing, trusted)
    return found


@attrs.define
class _TrustedTree:
    """The file system, as it would be with the replacements made."""

    root: Path
    tracked: set[str]  # files, and the folders that hold them
    entries: dict[Path, Entry] = attrs.Factory(dict)
    symlinks: dict[Path, str] = attrs.Factory(dict)
    folders: dict[Path, set[str]] = attrs.Factory(dict)

    async def replace(self, git: Git, entry: Entry) -> None:
        """Show the owner's version of a path in place of what is on the disk."""
        path = self.root / entry.path
        self.entries[path] = entry
        if entry.mode == SYMLINK:
            self.symlinks[path] = await git("cat-file", "blob", entry.object)
        while entry.mode != ABSENT and path != self.root:
            self.folders.setdefault(path.parent, set()).add(path.name)
            path = path.parent

    def is_on_disk(self, path: Path) -> bool:
        """Tell whether the disk's version counts, since nothing on the way was replaced."""
        return self.entries.keys().isdisjoint((path, *path.parents))

    def is_tracked(self, path: Path) -> bool:
        """Tell whether git tracks this file, or a file in this folder."""
        if path in self.entries or path in self.folders:
            return True
        return path.is_relative_to(self.root) and str(path.relative_to(self.root)) in self.tracked

    def target_of(self, path: Path) -> Path | None:
        """Return a symlink's text, or None for anything else."""
        if self.is_on_disk(path) and path.is_symlink():
            return path.readlink()
        text = self.symlinks.get(path)
        return Path(text) if text else None

    def names_in(self, path: Path) -> set[str]:
        """List a folder, without `.git`. A worktree counts as empty."""
        names = set(self.folders.get(path, ()))
        if self.is_on_disk(path) and path.is_dir() and not _is_a_worktree(path):
            names.update(entry.name for entry in path.iterdir())
        return names - {".git"}


@attrs.define
class _Copy:
    """One copy under way, with what it has counted against the limits."""

    tree: _TrustedTree
    destination: Path
    from_git: dict[Path, Entry] = attrs.Factory(dict)
    left_out: list[Path] = attrs.Factory(list)
    files: int = 0
    size: int = 0

    def take_all(self, names: Iterable[Path]) -> None:
        """Copy these paths from the disk, and note in `from_git` those that only git has."""
        for name in names:
            self._take(self.tree.root / name, self.destination / name, (), only_tracked=False)

    def _take(
        self, path: Path, target: Path, above: tuple[Path, ...], *, only_tracked: bool
    ) -> None:
        """Copy a file or folder. `only_tracked` holds once a tracked symlink was followed."""
        route = follow(path, self.tree.target_of)
        real = route.end
        if route.is_endless or real in above:
            return
        only_tracked = only_tracked or any(map(self.tree.is_tracked, route.symlinks))
        is_local = real.name == target.name and real.name.endswith(_LOCAL)
        if only_tracked and not self.tree.is_tracked(real.parent if is_local else real):
            if os.path.lexists(real):
                self.left_out.append(target.relative_to(self.destination))
            return
        for name in sorted(self.tree.names_in(real)):
            self._take(real / name, target / name, (*above, real), only_tracked=only_tracked)
        entry = self.tree.entries.get(real)
        if entry and entry.mode.startswith("100"):
            self._make_room(real, target, 0)
            self.from_git[target] = entry
        elif self.tree.is_on_disk(real) and real.is_file():
            self._make_room(real, target, real.stat().st_size)
            shutil.copy(real, target)

    def _make_room(self, source: Path, target: Path, size: int) -> None:
        """Count a file against the limits, and make its folder."""
        self.files += 1
        self.size += size
        if self.files > MOST_FILES or self.size > MOST_BYTES:
            raise OwnerError(
                f"The agent's settings in {self.tree.root} hold over {MOST_FILES:,} files or "
                f"{MOST_BYTES >> 20} MiB. Move what it does not need, such as {source.parent}."
            )
        target.parent.mkdir(parents=True, exist_ok=True)


def _is_a_worktree(folder: Path) -> bool:
    """Tell whether a folder is a linked worktree, as Claude Code keeps in .claude/worktrees."""
    pointer = folder / ".git"
    return pointer.is_file() and b"/worktrees/" in pointer.read_bytes()
