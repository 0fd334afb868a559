"""What a sandbox must show for the owner's programs to run, and no more."""

import contextlib
import functools
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from shadowclone_hub.base.symlinks import follow
from shadowclone_hub.sandbox.bubblewrap import is_system

# Never the parent itself: ~/.cargo holds credentials beside its bin.
_SIBLINGS = (
    *("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg"),
    *("versions", "version", "pyenv.d", "rbenv.d", "Cellar", "opt"),
)
# A parent with one of these is a whole installation: Go's, a JDK's or conda's.
_INSTALLATION_SIGNS = ("pkg/tool", "lib/jvm.cfg", "conda-meta")
_NOT_OF_AN_INSTALLATION = ("etc", "var", "envs", "pkgs", "conda-meta", "condarc", "pip.conf")
_MOST_HOPS = 20


def search_folders(search_path: str) -> list[Path]:
    """List the absolute folders of a PATH, each once."""
    folders = (Path(os.path.normpath(entry)) for entry in search_path.split(os.pathsep))
    return [folder for folder in dict.fromkeys(folders) if folder.is_absolute()]


def toolchains(search_path: str, programs: Iterable[str | Path], user_home: Path) -> set[Path]:
    """Return the files and folders that the programs on PATH and these other programs need."""
    real_home = user_home.resolve()

    def holds_home(path: Path) -> bool:
        return real_home.is_relative_to(os.path.realpath(path))

    def around(folder: Path) -> Iterator[Path]:
        """Yield a folder of programs, and the rest of its installation."""
        for spelling in {folder, Path(os.path.realpath(folder))}:
            if not is_system(spelling) or spelling.is_relative_to(real_home):
                yield spelling
                if "node_modules" in spelling.parts:
                    yield Path(*spelling.parts[: spelling.parts.index("node_modules") + 1])
                elif spelling.name in ("bin", "sbin", "shims") and not holds_home(spelling.parent):
                    yield from _beside_programs(spelling.parent)

    folders = [folder for folder in search_folders(search_path) if not holds_home(folder)]
    found = {path for folder in folders for path in around(folder)}
    files = [
        *map(Path, programs),
        *(symlink for f in folders for symlink in _symlinks(f, real_home)),
    ]
    for _ in range(2):  # the second time for a tool's own symlinks, such as the one to its Python
        hops = {hop for file in files for hop in symlink_hops(file)}
        found.update(hop for hop in hops if os.access(hop, os.X_OK) and hop.is_file())
        homes = {hop.parent for hop in hops if _is_installation(hop.parent)} - found - {*folders}
        found.update(path for folder in homes for path in around(folder))
        files = [symlink for folder in homes for symlink in _symlinks(folder, real_home)]
    return {path for path in found if os.access(path, os.F_OK) and not holds_home(path)}


def symlink_hops(file: Path) -> Iterator[Path]:
    """Yield a file and each name that its symlinks lead through, spelled as they spell it."""
    with contextlib.suppress(OSError):
        for _ in range(_MOST_HOPS):
            yield file
            target = file.readlink()
            file = Path(os.path.normpath(file.parent.resolve() / target))


def passes_symlink_in(folders: Collection[str], path: Path) -> bool:
    """Say whether whoever writes these folders could make the path lead somewhere else."""
    symlinks = follow(path).symlinks if folders else []
    return len(symlinks) > _MOST_HOPS or any(
        symlink.parent.is_relative_to(folder) for symlink in symlinks for folder in folders
    )


def _is_installation(folder: Path) -> bool:
    return folder.name == "bin" or "node_modules" in folder.parts


def _beside_programs(parent: Path) -> Iterator[Path]:
    """Yield what programs may need beside their `bin`, given its parent."""
    yield from (parent / name for name in _SIBLINGS)
    if parent.name != ".local" and any(os.access(parent / m, os.F_OK) for m in _INSTALLATION_SIGNS):
        yield from (p for p in parent.glob("[!.]*") if p.name not in _NOT_OF_AN_INSTALLATION)


def _symlinks(folder: Path, user_home: Path) -> list[Path]:
    """List a folder's symlinks that may lead to something hidden.

    /usr/bin has hundreds that do not.
    """
    real = os.path.realpath(folder)
    is_shown = is_system(real) and not Path(real).is_relative_to(user_home)

    def leads_out(target: str) -> bool:
        if not is_shown:
            return True
        return target.startswith(f"{user_home}/") or (target[0] == "/" and not is_system(target))

    with contextlib.suppress(OSError):
        targets = _targets(real, folder.stat().st_ctime_ns)
        return [folder / name for name, target in targets if leads_out(target)]
    return []


@functools.lru_cache(maxsize=256)
def _targets(folder: str, _changed: int) -> tuple[tuple[str, str], ...]:
    """Read the symlinks that lead to another folder, and again only when this one has changed."""
    with os.scandir(folder) as entries:
        found = [(entry.name, os.readlink(entry)) for entry in entries if entry.is_symlink()]  # noqa: PTH115
    return tuple((name, target) for name, target in found if "/" in target)
