"""Our own commands in a workspace. They are confined too, since a clone wrote what they read."""

from collections.abc import Sequence
from pathlib import Path

from shadowclone_hub.base.programs import Command
from shadowclone_hub.sandbox.bubblewrap import bubblewrap
from shadowclone_hub.sandbox.environment import base_environment, without_proxies
from shadowclone_hub.sandbox.mounts import owners_mounts, path_tools, workspace_mounts
from shadowclone_hub.sandbox.policy import NO_VARIABLES, Policy, Variables


def own_command(
    policy: Policy, argv: Sequence[str | Path], variables: Variables = NO_VARIABLES
) -> Command:
    """A command in the workspace's root, with no network and none of the --env variables."""
    env = base_environment(policy) | {**variables, **policy.mark}
    if not policy.confined:
        return Command(argv, env, policy.workspace)
    tools = path_tools(policy, [argv[0]] if Path(argv[0]).is_absolute() else [])
    # They may start while the agent moves a submodule, so they leave those unguarded.
    mounts = [*owners_mounts(policy, tools), *workspace_mounts(policy, writable=True, guarded=())]
    words = bubblewrap(policy.environ, mounts, network=False)
    return Command([*words, "--chdir", policy.workspace, "--", *argv], without_proxies(env))
