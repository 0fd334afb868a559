"""The only place that starts a process in a workspace, confined if the clone's mode says so."""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.bubblewrap import Mount, bubblewrap, is_system
from shadowclone_hub.clones.environment import CA_VARIABLES, basic_environment, named_variables
from shadowclone_hub.clones.git import Git
from shadowclone_hub.clones.processes import Command, run
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.registry import Agent, Repository, Wire
from shadowclone_hub.clones.toolchains import toolchains

_PROBE_SECONDS = 10


class Role(Enum):
    AGENT = auto()  # has the network, for its model
    SETUP = auto()  # has the network, and may change git's config and hooks
    CHECK = auto()
    NODE = auto()  # our own commands


@attrs.frozen(slots=False)
class Sandbox:
    home: Home
    clone: Clone
    mark: Mapping[str, str] = attrs.Factory(dict)  # variables by which its processes are found

    @property
    def workspace(self) -> Path:
        return self.home.workspace(self.clone.id)

    def command(
        self,
        role: Role,
        argv: Sequence[str | Path],
        variables: Mapping[str, str] | None = None,
        mounts: Sequence[Mount] = (),
        user_home: Path | None = None,
    ) -> Command:
        """`user_home` is a folder to stand for the throwaway home."""
        env = basic_environment(os.environ)
        if role != Role.NODE:
            env |= named_variables(self.clone.repository.env, os.environ)
        env |= {**(variables or {}), **self.mark}
        if not self.clone.confined:
            return Command(argv, env, self.workspace)
        env |= {"TMPDIR": "/tmp", "NPM_CONFIG_UPDATE_NOTIFIER": "false"}
        scratch = [Mount(folder) for folder in scratch_folders()] if user_home is None else []
        all_mounts = [Mount(Path.home(), user_home, writable=True), *scratch]
        all_mounts += self._mounts(role, mounts)
        if user_home:
            _clear_links(user_home, all_mounts)
        network = role in (Role.AGENT, Role.SETUP)
        words = bubblewrap(_installed("bwrap"), all_mounts, network=network)
        return Command([*words, "--chdir", self.workspace, "--", *argv], env)

    def git(self, inside: str = "") -> Git:
        """git in the workspace or one of its submodules. It looks for no other repository."""
        folder = self.workspace / inside
        place = functools.partial(self.command, Role.NODE)
        return Git(folder, place, {"GIT_DIR": str(folder / ".git"), "GIT_WORK_TREE": str(folder)})

    async def run(self, *argv: str | Path, stdin: bytes = b"") -> bytes | None:
        """The output of a command of our own, or None if it fails."""
        finished = await run(self.command(Role.NODE, argv), stdin=stdin)
        return finished.stdout if finished.status == 0 else None

    def _mounts(self, role: Role, more: Sequence[Mount]) -> Iterator[Mount]:
        grants: list[Repository | Agent] = [self.clone.repository]
        grants += [self.clone.agent] if role == Role.AGENT else []
        readable = [_unlinked(Path(path)) for grant in grants for path in grant.readable]
        writable = [_unlinked(Path(path)) for grant in grants for path in grant.writable]
        shown = {path: path in writable for path in (*self._toolchains, *readable, *writable)}
        for path in sorted(shown):
            covered = path not in readable + writable and any(up in shown for up in path.parents)
            if path.exists() and not covered:
                yield Mount.shown(path, writable=shown[path])
        yield Mount(self.home.root)
        yield from more
        yield Mount.shown(_unlinked(self.workspace), writable=True)
        # As a mount point, .git cannot be swapped for a folder with another config.
        yield Mount.shown(_unlinked(self.workspace / ".git"), writable=True)
        for name in ("commondir",) if role == Role.SETUP else ("commondir", "config", "hooks"):
            yield Mount.shown(_unlinked(self.workspace / ".git" / name))

    @functools.cached_property
    def _toolchains(self) -> set[Path]:
        program = self.clone.agent.program()
        paths = toolchains(os.environ.get("PATH", ""), filter(None, [program]), Path.home())
        paths |= {Path(os.environ[name]) for name in CA_VARIABLES if os.environ.get(name)}
        in_hiding = (Path.home(), self.home.root)
        return {
            path
            for path in paths
            if path.is_absolute()
            and (not is_system(path) or any(path.is_relative_to(top) for top in in_hiding))
        }


def scratch_folders() -> list[Path]:
    """Folders of the throwaway home that package managers expect to write."""
    names = (".cache", ".npm", ".yarn", ".local/share/pnpm", ".local/state")
    return [Path.home() / name for name in names]


def why_unavailable(agent: Agent) -> str | None:
    """Why this machine cannot confine an agent, and the fix. It tries for real."""
    nested = agent.wire != Wire.ACP  # these two run their commands in a sandbox of their own
    try:
        if sys.platform != "linux":
            raise OwnerError("The sandbox needs Linux. Use --mode ask.")
        if nested and os.geteuid() == 0:
            raise OwnerError(
                f"The sandbox of {agent.name} does not start as root. "
                "Run shadowclone-hub as an ordinary user."
            )
        if agent.wire == Wire.CLAUDE:
            _installed("socat")
        program = _installed("bwrap")
        argv = [*bubblewrap(program, [Mount.shown(program)], network=nested)]
        if nested:
            argv += [program, "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc"]
        probe = subprocess.run(
            [*argv, "/bin/sh", "-c", ":"],
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
        )
    except (OwnerError, OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if probe.returncode == 0:
        return None
    return (
        f"bubblewrap does not start ({one_line(probe.stderr.decode(errors='replace'))}). Allow "
        "unprivileged user namespaces (on Ubuntu: sudo sysctl "
        "kernel.apparmor_restrict_unprivileged_userns=0)."
    )


def _installed(name: str) -> str:
    found = shutil.which(name)
    if found is None:
        package = {"bwrap": "bubblewrap"}.get(name, name)
        raise OwnerError(f"The sandbox needs {name}. Install it: sudo apt install {package}")
    return found


def _unlinked(path: Path) -> Path:
    """bubblewrap follows links, so one that a clone put here would show it any file."""
    if Path(os.path.realpath(path)) != path:
        raise OwnerError(f"{path} has become a link, so the sandbox cannot show it. Restore it.")
    return path


def _clear_links(user_home: Path, mounts: Sequence[Mount]) -> None:
    """Likewise for the places where bubblewrap will make mount points in a home that was kept."""
    for mount in mounts:
        if mount.target.is_relative_to(Path.home()):
            path = user_home
            for name in mount.target.relative_to(Path.home()).parts:
                path /= name
                if path.is_symlink():
                    path.unlink()
