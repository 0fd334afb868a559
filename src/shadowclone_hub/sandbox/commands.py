"""Our own commands in a workspace. They are confined too, since a clone wrote what they read."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from shadowclone_hub.base.programs import Command
from shadowclone_hub.sandbox.bubblewrap import bubblewrap
from shadowclone_hub.sandbox.environment import base_environment, without_proxies
from shadowclone_hub.sandbox.managers import manager_folders
from shadowclone_hub.sandbox.mounts import owners_mounts, workspace_mounts
from shadowclone_hub.sandbox.policy import NO_VARIABLES, Policy, Variables
from shadowclone_hub.sandbox.toolchains import search_folders, toolchains


def own_command(
    policy: Policy, argv: Sequence[str | Path], variables: Variables = NO_VARIABLES
) -> Command:
    """A command in the workspace's root, with no network and none of the --env variables."""
    env = base_environment(policy) | {**variables, **policy.tag}
    if not policy.confined:
        # A relative folder on PATH would find a program that the agent wrote.
        env["PATH"] = os.pathsep.join(map(str, search_folders(env.get("PATH", os.defpath))))
        return Command(argv, env, policy.workspace)
    search_path, programs = policy.environ.get("PATH", ""), tuple(filter(os.path.isabs, argv[:1]))
    tools = _tools(search_path, programs, policy.user_home, _last_changes(search_path))
    tools -= manager_folders(policy)
    # They may start while the agent moves a submodule, so they leave those unguarded.
    mounts = [*owners_mounts(policy, tools), *workspace_mounts(policy, writable=True, guarded=())]
    words = bubblewrap(policy.environ, mounts, network=False)
    return Command([*words, "--chdir", policy.workspace, "--", *argv], without_proxies(env))


@functools.lru_cache(maxsize=16)
def _tools(
    search_path: str, programs: tuple[str | Path, ...], user_home: Path, _changes: tuple[int, ...]
) -> frozenset[Path]:
    """One save runs dozens of commands, so PATH is searched again only when a folder changed."""
    return frozenset(toolchains(search_path, programs, user_home))


def _last_changes(search_path: str) -> tuple[int, ...]:
    folders = search_folders(search_path)
    return tuple(f.stat().st_ctime_ns if os.access(f, os.F_OK) else 0 for f in folders)
