"""bubblewrap's command line. Later mounts cover earlier ones, so their order is the policy."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import attrs

_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"),
    *("--cap-drop", "ALL", "--die-with-parent", "--new-session"),
)
# Not all of /: that would show other people's folders and the host's socket files.
_SYSTEM = (
    "usr",
    "bin",
    "sbin",
    "lib",
    "lib32",
    "lib64",
    "libx32",
    "etc",
    "opt",
    "sys",
    "nix/store",
)
SYSTEM_FOLDERS = tuple(Path("/", name) for name in _SYSTEM)


@attrs.frozen
class Mount:
    target: Path
    source: Path | None = None  # None gives an empty, throwaway folder
    writable: bool = False

    @classmethod
    def shown(cls, path: Path | str, *, writable: bool = False) -> "Mount":
        return cls(Path(path), Path(path), writable)

    def arguments(self) -> tuple[str | Path, ...]:
        if self.source is None:
            return "--tmpfs", self.target
        return "--bind" if self.writable else "--ro-bind", self.source, self.target


def bubblewrap(program: str, mounts: Iterable[Mount], *, network: bool) -> list[str | Path]:
    """The words to put before a command."""
    mounts = list(mounts)
    argv: list[str | Path] = [program, *_ISOLATION, *([] if network else ["--unshare-net"])]
    added = [mount.target for mount in mounts if not os.path.lexists(mount.target)]
    for folder in SYSTEM_FOLDERS:
        argv += _system(folder, added)
    resolver = Path("/etc/resolv.conf").resolve()
    if resolver.exists() and not is_system(resolver):
        argv += Mount.shown(resolver).arguments()
    argv += ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", "/var/tmp")
    return [*argv, *(word for mount in mounts for word in mount.arguments())]


def is_system(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in SYSTEM_FOLDERS)


def _system(path: Path, added: list[Path]) -> Iterator[str | Path]:
    if path.is_symlink():
        yield from ("--symlink", path.readlink(), path)
    elif path.is_dir() and any(target.is_relative_to(path) for target in added):
        # A read-only folder can take no new name, so it is put together entry by entry.
        for entry in path.iterdir():
            yield from _system(entry, added)
    elif path.exists():
        yield from Mount.shown(path).arguments()
