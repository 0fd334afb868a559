"""Copies of the owner's project settings, with nothing that a clone or a pull request wrote."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.workspaces.git import ABSENT, DIFF, SYMLINK, Entry, Git, repository_git
from shadowclone_hub.workspaces.making import remove_folder
from shadowclone_hub.workspaces.provenance import owners_commit
from shadowclone_hub.workspaces.workspace import folders_of

MOST_FILES = 20_000
MOST_BYTES = 200 * 1024 * 1024
_MOST_LINKS = 40


async def trusted_copy(
    repository: Path,
    environ: Mapping[str, str],
    folder: str,
    names: Sequence[str],
    destination: Path,
) -> None:
    """Make `destination` hold the checkout's files and folders of these names, from the root and
    from each folder on the way to `folder`. Links are followed, so the copy has none."""
    git = repository_git(repository.resolve(), environ)
    view = _View(git.folder)
    for entry in await _replacements(git, environ):
        await view.replace(git, entry)
    places = ["", *folders_of(f"{folder}/")] if folder else [""]
    wanted = [Path(place, name) for place in places for name in names]
    await remove_folder(destination)
    destination.mkdir(mode=0o700, parents=True)
    copy = _Copy(view, destination)
    await trio.to_thread.run_sync(copy.take_all, wanted)
    for target, entry in copy.from_git.items():
        with target.open("wb") as file:
            await git("cat-file", "blob", entry.object, stdout=file)
        target.chmod(int(entry.mode, 8) & 0o777)


async def _replacements(git: Git, environ: Mapping[str, str]) -> list[Entry]:
    """The owner's version of each path that foreign commits changed in the checkout."""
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
class _View:
    """The file system, as it would be with the replacements made."""

    root: Path
    entries: dict[Path, Entry] = attrs.Factory(dict)
    links: dict[Path, str] = attrs.Factory(dict)
    folders: dict[Path, set[str]] = attrs.Factory(dict)

    async def replace(self, git: Git, entry: Entry) -> None:
        path = self.root / entry.path
        self.entries[path] = entry
        if entry.mode == SYMLINK:
            self.links[path] = await git("cat-file", "blob", entry.object)
        while entry.mode != ABSENT and path != self.root:
            self.folders.setdefault(path.parent, set()).add(path.name)
            path = path.parent

    def is_on_disk(self, path: Path) -> bool:
        return self.entries.keys().isdisjoint((path, *path.parents))

    def resolve(self, path: Path) -> Path | None:
        real, rest, links = Path("/"), list(path.parts), 0
        while rest:
            name = rest.pop(0)
            real = real.parent if name == ".." else real / name
            on_disk = self.is_on_disk(real) and real.is_symlink()
            if target := real.readlink() if on_disk else self.links.get(real):
                if (links := links + 1) > _MOST_LINKS:
                    return None
                real, rest = real.parent, [*Path(target).parts, *rest]
        return real

    def names_in(self, path: Path) -> set[str]:
        on_disk = self.is_on_disk(path) and path.is_dir() and not _is_a_worktree(path)
        return {*self.folders.get(path, ()), *(os.listdir(path) if on_disk else ())} - {".git"}  # noqa: PTH208


@attrs.define
class _Copy:
    view: _View
    destination: Path
    from_git: dict[Path, Entry] = attrs.Factory(dict)
    files: int = 0
    size: int = 0

    def take_all(self, names: Iterable[Path]) -> None:
        for name in names:
            self._take(self.view.root / name, self.destination / name, ())

    def _take(self, path: Path, target: Path, above: tuple[Path, ...]) -> None:
        real = self.view.resolve(path)
        if real is None or real in above:  # links in a circle
            return
        for name in sorted(self.view.names_in(real)):
            self._take(real / name, target / name, (*above, real))
        entry = self.view.entries.get(real)
        if entry and entry.mode.startswith("100"):
            self._make_room(real, target, 0)
            self.from_git[target] = entry
        elif self.view.is_on_disk(real) and real.is_file():
            self._make_room(real, target, real.stat().st_size)
            shutil.copy(real, target)

    def _make_room(self, source: Path, target: Path, size: int) -> None:
        self.files += 1
        self.size += size
        if self.files > MOST_FILES or self.size > MOST_BYTES:
            raise OwnerError(
                f"The agent's settings in {self.view.root} hold over {MOST_FILES:,} files or "
                f"{MOST_BYTES >> 20} MiB. Move what it does not need, such as {source.parent}."
            )
        target.parent.mkdir(parents=True, exist_ok=True)


def _is_a_worktree(folder: Path) -> bool:
    """Claude Code keeps whole checkouts in .claude/worktrees."""
    pointer = folder / ".git"
    return pointer.is_file() and b"/worktrees/" in pointer.read_bytes()
