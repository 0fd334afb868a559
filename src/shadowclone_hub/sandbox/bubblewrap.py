"""bubblewrap's command line, and whether it works on this machine."""

import functools
import os
import platform
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Command, Piped, Word, quick_output, run
from shadowclone_hub.sandbox import root, seccomp
from shadowclone_hub.sandbox.caps import Caps, memory_share
from shadowclone_hub.sandbox.container import container_advice
from shadowclone_hub.sandbox.policy import Variables

PROBE_SECONDS = 30
_ISOLATION: tuple[Word, ...] = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"),
    *("--cap-drop", "ALL", "--die-with-parent"),
    *("--seccomp", Piped(seccomp.program())),
)
# Not all of /: that would show other people's folders and the host's socket files.
_SYSTEM = (
    *("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"),
    *("etc", "sys", "nix/store"),
    # Root could read the private files of all that is installed there.
    *(["opt"] if os.geteuid() != 0 else []),
)
SYSTEM_FOLDERS = tuple(Path("/", name) for name in _SYSTEM)
_SYSTEM_PREFIXES = tuple(f"{folder}/" for folder in SYSTEM_FOLDERS)
# Throwaway folders are in memory. Programs expect room in these, and the others only hide things.
_ROOMY = (Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"))
SMALL_FOLDER_BYTES = 64 * 1024 * 1024
_KEY_NAMES = Path("/proc/keys")
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_FILE = "/etc/apparmor.d/shadowclone-hub-bwrap"


@attrs.frozen
class Mount:
    """What a sandbox shows at one path."""

    target: Path
    source: Path | None = None  # None gives an empty, throwaway folder
    writable: bool = False
    symlink: bool = False  # a symlink to `source`, a path inside the sandbox

    @classmethod
    def shown(cls, path: Path, *, writable: bool = False) -> "Mount":
        """Show a path of the host at the same path."""
        return cls(path, path, writable)

    @classmethod
    def covering(cls, path: Path, at: Path | None = None) -> "Mount":
        """Hide a path behind an empty folder, or a file that cannot be opened."""
        return cls(at or path, None if path.is_dir() else Path(os.devnull))

    def arguments(self) -> tuple[str | Path, ...]:
        """Return bubblewrap's options for this mount."""
        if self.source is None:
            return "--tmpfs", self.target
        if self.symlink:
            return "--symlink", self.source, self.target
        return "--bind" if self.writable else "--ro-bind", self.source, self.target


def bubblewrap(
    environ: Variables, mounts: Iterable[Mount], *, network: bool, terminal: bool = False
) -> list[Word]:
    """Return the words to put before a command. Of two mounts on one target, the later counts."""
    by_target = {mount.target: mount for mount in (*_usual_mounts(), *mounts)}
    # Nothing is mounted through a symlink. The place that it leads to has its own mounts.
    symlinks = tuple(f"{target}/" for target, mount in by_target.items() if mount.symlink)
    by_target = {p: m for p, m in by_target.items() if not str(p).startswith(symlinks)}
    added = [
        target
        for target in by_target
        if is_system(target)
        and not os.path.lexists(target)
        and not any(parent in by_target for parent in target.parents)
    ]
    program = installed(environ)
    argv: list[Word] = [program, *_ISOLATION]
    argv += [] if network else ["--unshare-net"]
    argv += [] if terminal else ["--new-session"]
    for folder in SYSTEM_FOLDERS:
        argv += _system(folder, added)
    resolver = Path("/etc/resolv.conf").resolve()
    if resolver.exists() and not is_system(resolver):
        argv += Mount.shown(resolver).arguments()
    argv += ("--proc", "/proc", "--dev", "/dev")
    is_sized = has_option(program, "--size")
    for path in sorted(by_target):
        if is_sized and by_target[path].source is None:
            size = roomy_folder_bytes() if path in _ROOMY else SMALL_FOLDER_BYTES
            argv += ("--size", str(size))
        argv += by_target[path].arguments()
    # These two are in memory too, and take no size.
    return [*argv, "--remount-ro", "/dev", "--remount-ro", "/"]


def for_clone(
    argv: Sequence[Word], env: Variables, caps: Caps, pass_fds: Sequence[int] = ()
) -> Command:
    """Return the command that starts a sandbox for a clone's processes, under its caps."""
    return Command(argv, env, pass_fds=pass_fds, launcher=[*caps.launcher, *root.device_guard()])


def roomy_folder_bytes() -> int:
    """Return the cap on a folder in memory in which programs expect room, such as /dev/shm."""
    return memory_share(1 / 16)


def largest_folder_in_memory(environ: Variables) -> int | None:
    """Return the cap on a folder in memory, in bytes, or None if this bubblewrap has none."""
    return roomy_folder_bytes() if has_option(installed(environ), "--size") else None


def is_system(path: Path | str) -> bool:
    """Say whether a path lies in the system's folders, which every sandbox shows."""
    return f"{path}/".startswith(_SYSTEM_PREFIXES)


def installed(environ: Variables) -> str:
    """Return the path of bwrap, or raise an `OwnerError` if this machine cannot have a sandbox."""
    if sys.platform != "linux":
        raise OwnerError("The sandbox needs Linux. Use --mode ask, or run a node in a container.")
    if platform.machine() not in seccomp.MACHINES:
        raise OwnerError(
            f"The sandbox needs x86_64 or aarch64, and this is {platform.machine()}. "
            "Use --mode ask."
        )
    folders = filter(os.path.isabs, environ.get("PATH", os.defpath).split(os.pathsep))
    found = shutil.which("bwrap", path=os.pathsep.join(folders))
    if found is None:
        raise OwnerError("The sandbox needs bwrap. Install it: sudo apt install bubblewrap")
    return found


def no_nesting(environ: Variables) -> list[str]:
    """Return the option that forbids further user namespaces, which bubblewrap has from 0.8 on."""
    return ["--disable-userns"] if has_option(installed(environ), "--disable-userns") else []


def has_option(program: str, option: str) -> bool:
    """Say whether this bwrap takes an option.

    One that shows no usage counts as new, so that it fails or keeps every cap.
    """
    usage = _usage(program, Path(program).stat().st_ctime_ns)
    if not usage:
        _usage.cache_clear()  # a fork server would keep one bad moment for as long as it lives
    return not usage or option in usage


@functools.cache
def _usage(program: str, _installed_at: int) -> frozenset[str]:
    return frozenset(quick_output(Command([program, "--help"], {})).split())


async def why_unavailable(environ: Variables) -> str | None:
    """Try to start a sandbox. If that fails, return the cause and the fix."""
    try:
        argv = [*bubblewrap(environ, [], network=False), *no_nesting(environ)]
        probe = await run(Command([*argv, "/bin/sh", "-c", ":"], {}), seconds=PROBE_SECONDS)
    except (OwnerError, OSError) as error:
        return str(error)
    if probe.ok:
        return None
    fix = container_advice() or advice(installed(environ))
    return f"bubblewrap does not start ({probe.complaint}). {fix}"


def advice(program: str, apparmor_switch: Path = APPARMOR_SWITCH) -> str:
    """Say how to let bubblewrap make user namespaces on this machine."""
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
    """Yield the options that show a system folder, with room for the `added` mount points."""
    if path.is_symlink():
        yield from ("--symlink", path.readlink(), path)
    elif path.is_dir() and any(target.is_relative_to(path) for target in added):
        # A read-only folder can take no new name, so it is put together entry by entry.
        for entry in path.iterdir():
            yield from _system(entry, added)
    elif path.exists():
        yield from Mount.shown(path).arguments()


@functools.cache
def _usual_mounts() -> tuple[Mount, ...]:
    """Return the mounts that every sandbox has."""
    hidden = [*root.private_files(), *filter(Path.exists, [_KEY_NAMES])]
    return (*map(Mount, _ROOMY), *map(Mount.covering, hidden))
