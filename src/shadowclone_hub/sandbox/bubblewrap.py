"""bubblewrap's command line, and whether it works on this machine."""

import functools
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.sandbox.policy import Variables

PROBE_SECONDS = 30
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"),
    *("--cap-drop", "ALL", "--die-with-parent"),
)
# Not all of /: that would show other people's folders and the host's socket files.
_SYSTEM = (
    *("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"),
    *("etc", "opt", "sys", "nix/store"),
)
SYSTEM_FOLDERS = tuple(Path("/", name) for name in _SYSTEM)
_SYSTEM_PREFIXES = tuple(f"{folder}/" for folder in SYSTEM_FOLDERS)
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_FILE = "/etc/apparmor.d/shadowclone-hub-bwrap"


@attrs.frozen
class Mount:
    target: Path
    source: Path | None = None  # None gives an empty, throwaway folder
    writable: bool = False
    link: bool = False  # a link to `source`, a path inside the sandbox

    @classmethod
    def shown(cls, path: Path, *, writable: bool = False) -> "Mount":
        return cls(path, path, writable)

    @classmethod
    def covering(cls, path: Path, at: Path | None = None) -> "Mount":
        """An empty folder, or a file that cannot be opened."""
        return cls(at or path, None if path.is_dir() else Path(os.devnull))

    def arguments(self) -> tuple[str | Path, ...]:
        if self.source is None:
            return "--tmpfs", self.target
        option = "--symlink" if self.link else "--bind" if self.writable else "--ro-bind"
        return option, self.source, self.target


def bubblewrap(
    environ: Variables, mounts: Iterable[Mount], *, network: bool, terminal: bool = False
) -> list[str | Path]:
    """The words to put before a command. Of two mounts on one target, the later counts."""
    by_target = {mount.target: mount for mount in (*_private_files(), *mounts)}
    # Nothing is mounted through a link. The place that it leads to has its own mounts.
    links = tuple(f"{target}/" for target, mount in by_target.items() if mount.link)
    by_target = {path: m for path, m in by_target.items() if not str(path).startswith(links)}
    added = [
        target
        for target in by_target
        if is_system(target)
        and not os.path.lexists(target)
        and not any(parent in by_target for parent in target.parents)
    ]
    argv: list[str | Path] = [installed(environ), *_ISOLATION]
    argv += [] if network else ["--unshare-net"]
    argv += [] if terminal else ["--new-session"]
    for folder in SYSTEM_FOLDERS:
        argv += _system(folder, added)
    resolver = Path("/etc/resolv.conf").resolve()
    if resolver.exists() and not is_system(resolver):
        argv += Mount.shown(resolver).arguments()
    argv += ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", "/var/tmp")
    return [*argv, *(word for path in sorted(by_target) for word in by_target[path].arguments())]


def is_system(path: Path | str) -> bool:
    return f"{path}/".startswith(_SYSTEM_PREFIXES)


def installed(environ: Variables) -> str:
    if sys.platform != "linux":
        raise OwnerError("The sandbox needs Linux. Use --mode ask.")
    folders = filter(os.path.isabs, environ.get("PATH", os.defpath).split(os.pathsep))
    found = shutil.which("bwrap", path=os.pathsep.join(folders))
    if found is None:
        raise OwnerError("The sandbox needs bwrap. Install it: sudo apt install bubblewrap")
    return found


async def no_nesting(environ: Variables) -> list[str]:
    """The option that forbids further user namespaces, which bubblewrap has from 0.8 on."""
    usage = await run(Command([installed(environ), "--help"], {}), seconds=PROBE_SECONDS)
    return ["--disable-userns"] if "--disable-userns" in usage.text else []


async def why_unavailable(environ: Variables) -> str | None:
    """Why this machine cannot confine a clone, and the fix. It tries for real."""
    try:
        argv = [*bubblewrap(environ, [], network=False), *await no_nesting(environ)]
        probe = await run(Command([*argv, "/bin/sh", "-c", ":"], {}), seconds=PROBE_SECONDS)
    except (OwnerError, OSError) as error:
        return str(error)
    if probe.ok:
        return None
    return f"bubblewrap does not start ({probe.complaint}). {advice(installed(environ))}"


def advice(program: str, apparmor_switch: Path = APPARMOR_SWITCH) -> str:
    if not (apparmor_switch.exists() and apparmor_switch.read_text().strip() == "1"):
        return "Allow unprivileged user namespaces, or use --mode ask."
    profile = (
        f'abi <abi/4.0>, profile shadowclone-hub-bwrap "{os.path.realpath(program)}" '
        "flags=(unconfined) { userns, }"
    )
    quoted = profile.replace("'", "'\\''")
    return (
        "AppArmor restricts user namespaces. Allow them to bubblewrap alone, for good: "
        f"echo '{quoted}' | sudo tee {_APPARMOR_FILE} && sudo apparmor_parser -r {_APPARMOR_FILE}"
    )


def _system(path: Path, added: list[Path]) -> Iterator[str | Path]:
    if path.is_symlink():
        yield from ("--symlink", path.readlink(), path)
    elif path.is_dir() and any(target.is_relative_to(path) for target in added):
        # A read-only folder can take no new name, so it is put together entry by entry.
        for entry in path.iterdir():
            yield from _system(entry, added)
    elif path.exists():
        yield from Mount.shown(path).arguments()


@functools.cache
def _private_files() -> tuple[Mount, ...]:
    """Root's commands have no capabilities, but own /etc/shadow and the host's keys."""
    if os.geteuid() != 0:
        return ()
    found = (path for top in ("/etc", "/usr/local/etc") for path in _closed_to_others(top))
    return tuple(map(Mount.covering, found))


def _closed_to_others(top: str) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        for name in (*folders, *files):
            try:
                mode = os.lstat(f"{folder}/{name}").st_mode
            except FileNotFoundError:
                continue
            if not mode & stat.S_IROTH:
                yield Path(folder, name)
                if name in folders:
                    folders.remove(name)
