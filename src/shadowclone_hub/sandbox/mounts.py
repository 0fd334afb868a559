"""Which of the owner's folders a sandbox shows, and how."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.sandbox.bubblewrap import Mount

# Not the whole home: the agent's own process, which has the login, reads ~/.gitconfig there.
_SCRATCH = (
    *(".cache", ".local/share", ".local/share/pnpm/store", ".local/state", ".config/go"),
    *(".npm", ".yarn", ".bun", ".cargo", "go", ".m2", ".gradle", ".nuget", ".gem"),
)


def scratch_folders() -> list[Path]:
    """Folders of the throwaway home that package managers expect to write."""
    return [Path.home() / name for name in _SCRATCH]


def owners_mounts(
    toolchains: Collection[Path],
    readable: Collection[str],
    writable: Collection[str],
    scratch: Iterable[Path],
) -> list[Mount]:
    """Parents first. A toolchain stays read-only and in place, since it is later run unconfined."""
    granted = [*readable, *writable]
    mounts = {Path(path): _granted(path, granted, writable=path in writable) for path in granted}
    for folder in scratch:
        fits = folder.exists() or not any(map(folder.is_relative_to, toolchains))
        if fits and not any(map(folder.is_relative_to, granted)):
            mounts[folder] = Mount(folder, writable=True)
    for path in sorted(toolchains):
        cover = next((mounts[up] for up in path.parents if up in mounts), None)
        if cover is None:
            mounts[path] = Mount.shown(path)
        elif cover.source is None or (cover.writable and not path.is_symlink()):
            # A mount point cannot be renamed, so each folder on the way becomes one.
            for way in (path.relative_to(cover.target), *path.relative_to(cover.target).parents):
                source = cover.source and cover.source / way
                mounts[cover.target / way] = Mount(cover.target / way, source, writable=True)
            mounts[path] = Mount.shown(path)
    present = (mount for mount in mounts.values() if mount.source is None or mount.source.exists())
    return sorted(present, key=lambda mount: mount.target)


def refuse_writable_programs(writable: Iterable[str], search_path: str) -> None:
    """A folder on PATH can be protected only if it exists, and lies below the writable one."""
    for entry in map(Path, search_path.split(os.pathsep)):
        for path in writable:
            if entry == Path(path) or (entry.is_relative_to(path) and not entry.is_dir()):
                raise OwnerError(
                    f"With --writable {path}, a clone could put a program into {entry}, which is "
                    "on PATH. Name a folder beside that one."
                )


def is_plain(path: Path) -> bool:
    """Whether no link leads this path somewhere else."""
    return Path(os.path.realpath(path)) == path


def unlinked(path: Path) -> Path:
    """bubblewrap follows links, so one that a clone put here would show it any file."""
    if not is_plain(path):
        raise _became_a_link(path)
    return path


def _granted(path: str, granted: Collection[str], *, writable: bool) -> Mount:
    """A link counts only while it leads where it did when the owner named it."""
    real = os.path.realpath(path)
    if real not in granted:
        raise _became_a_link(path)
    return Mount(Path(path), Path(real), writable)


def _became_a_link(path: Path | str) -> OwnerError:
    return OwnerError(f"{path} has become a link, so the sandbox cannot show it. Restore it.")
