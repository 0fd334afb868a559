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
from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.environment import CA_VARIABLES, basic_environment, named_variables
from shadowclone_hub.clones.store.records import Clone
from shadowclone_hub.clones.store.registry import Agent, Repository, Wire
from shadowclone_hub.sandbox.bubblewrap import Mount, bubblewrap, is_system
from shadowclone_hub.sandbox.mounts import (
    is_plain,
    owners_mounts,
    refuse_writable_programs,
    scratch_folders,
    unlinked,
)
from shadowclone_hub.sandbox.toolchains import toolchains
from shadowclone_hub.workspaces.git import Git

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
        # A folder that a command could make would let it put programs in the agent's way.
        folders = [Path(entry) for entry in env.get("PATH", os.defpath).split(os.pathsep)]
        env["PATH"] = os.pathsep.join(str(f) for f in folders if f.is_absolute() and f.is_dir())
        env |= {"TMPDIR": "/tmp", "NPM_CONFIG_UPDATE_NOTIFIER": "false"}
        all_mounts = [
            Mount(Path.home().resolve()),
            Mount(Path.home(), user_home, writable=True),
            *self._owners_mounts(role, scratch_folders() if user_home is None else []),
            Mount(self.home.root),
            *mounts,
            *self._workspace_mounts(role),
        ]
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

    def _owners_mounts(self, role: Role, scratch: Sequence[Path]) -> list[Mount]:
        grants: list[Repository | Agent] = [self.clone.repository]
        grants += [self.clone.agent] if role == Role.AGENT else []
        readable = [path for grant in grants for path in grant.readable]
        writable = [path for grant in grants for path in grant.writable]
        refuse_writable_programs(writable, os.environ.get("PATH", ""))
        return owners_mounts(self._toolchains, readable, writable, scratch)

    def _workspace_mounts(self, role: Role) -> Iterator[Mount]:
        yield Mount.shown(unlinked(self.workspace), writable=True)
        names = ["commondir"]
        names += ["config", "hooks"] if role != Role.SETUP else []
        # Our own commands may start while the agent moves a submodule, and need no such guard.
        submodules = self.clone.submodules if role != Role.NODE else ()
        for inside in ("", *submodules):
            folder = self.workspace / inside / ".git"
            if not inside or all(is_plain(folder / n) and (folder / n).exists() for n in names):
                # As a mount point, .git cannot be swapped for a folder with another config.
                yield Mount.shown(unlinked(folder), writable=True)
                yield from (Mount.shown(unlinked(folder / name)) for name in names)

    @functools.cached_property
    def _toolchains(self) -> set[Path]:
        program = self.clone.agent.program()
        paths = toolchains(os.environ.get("PATH", ""), filter(None, [program]), Path.home())
        paths |= {Path(os.environ[name]) for name in CA_VARIABLES if os.environ.get(name)}
        in_hiding = (Path.home(), Path.home().resolve())
        return {
            path
            for path in paths
            if path.is_absolute()
            and (not is_system(path) or any(path.is_relative_to(top) for top in in_hiding))
        }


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


def _clear_links(user_home: Path, mounts: Sequence[Mount]) -> None:
    """bubblewrap makes its mount points in a home that was kept, and would follow links there."""
    for mount in mounts:
        if mount.target.is_relative_to(Path.home()):
            path = user_home
            for name in mount.target.relative_to(Path.home()).parts:
                path /= name
                if path.is_symlink():
                    path.unlink()
