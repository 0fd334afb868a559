"""What a sandbox must show for the programs on PATH to run, and no more."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

# Never the parent itself: ~/.cargo holds credentials beside its bin.
_SIBLINGS = (
    "bin",
    "lib",
    "lib64",
    "libexec",
    "include",
    "versions",
    "version",
    "pyenv.d",
    "pyvenv.cfg",
)
_MOST_HOPS = 20


def toolchains(search_path: str, programs: Iterable[str], user_home: Path) -> set[Path]:
    folders = [Path(os.path.normpath(entry)) for entry in search_path.split(os.pathsep)]
    folders = [f for f in dict.fromkeys(folders) if f.is_absolute() and not _holds(f, user_home)]
    found = {path for folder in folders for path in _around(folder, user_home)}
    files = [*map(Path, programs), *(link for folder in folders for link in _links(folder))]
    for _ in range(2):  # the second time for a tool's own links, such as the one to its Python
        hops = {hop for file in files for hop in _hops(file)}
        found.update(hop for hop in hops if os.access(hop, os.X_OK) and hop.is_file())
        homes = {hop.parent for hop in hops if _is_installation(hop.parent)} - found
        found.update(path for folder in homes for path in _around(folder, user_home))
        files = [link for folder in homes for link in _links(folder)]
    return {path for path in found if os.access(path, os.F_OK) and not _holds(path, user_home)}


def _holds(folder: Path, user_home: Path) -> bool:
    return user_home.resolve().is_relative_to(os.path.realpath(folder))


def _is_installation(folder: Path) -> bool:
    return folder.name == "bin" or "node_modules" in folder.parts


def _around(folder: Path, user_home: Path) -> Iterator[Path]:
    for spelling in {folder, Path(os.path.realpath(folder))}:
        yield spelling
        if "node_modules" in spelling.parts:
            yield Path(*spelling.parts[: spelling.parts.index("node_modules") + 1])
        elif spelling.name in ("bin", "sbin", "shims") and not _holds(spelling.parent, user_home):
            yield from (spelling.parent / name for name in _SIBLINGS)


def _links(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return [Path(entry) for entry in entries if entry.is_symlink()]
    return []


def _hops(file: Path) -> Iterator[Path]:
    """A file and each name that its links lead through."""
    with contextlib.suppress(OSError):
        for _ in range(_MOST_HOPS):
            yield file
            target = file.readlink()
            file = Path(os.path.normpath(file.parent.resolve() / target))
