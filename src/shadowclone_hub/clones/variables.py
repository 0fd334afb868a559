"""Which variables of an environment a node may store, and what a runner makes of that record."""

import re
from collections.abc import Iterable

from shadowclone_hub.agents.kind import Agent
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.environment import (
    inherited_environment,
    lent_environment,
    recorded_environment,
)
from shadowclone_hub.base.home import Home
from shadowclone_hub.clones.registry import Registry
from shadowclone_hub.sandbox import basic_environment

# What git and gh need to push a branch and open a pull request.
_FOR_PUBLISHING = re.compile(
    r"GH_\w+|GITHUB_(ENTERPRISE_)?TOKEN|GIT_(SSH|SSH_COMMAND|CONFIG_GLOBAL)|SSH_AUTH_SOCK"
    r"|XDG_(CONFIG|DATA)_HOME"
)


def variables_to_store(registry: Registry, agents: Iterable[Agent]) -> dict[str, str]:
    """Those of the registry's environment that clones of these agents, git or gh get."""
    environ = registry.environ
    names = {*basic_environment(environ), *filter(_FOR_PUBLISHING.fullmatch, environ)}
    names.add("XDG_RUNTIME_DIR")  # where systemd is asked to cap a clone's memory
    names.update(_granted(registry))
    for agent in agents:
        names.update(kind_of(agent).variables(agent, environ))
    return {name: environ[name] for name in sorted(names) if name in environ}


def runners_environment(home: Home, db: Database) -> dict[str, str]:
    """With no `serve` or `link`, the record counts, and what was inherited fills in the rest."""
    if lent := lent_environment(home):
        return lent
    inherited = inherited_environment()
    recorded = recorded_environment(home)
    if not recorded:
        return inherited
    # The node lacks what the record would hold and does not, such as another shell's API key.
    starter = Registry(db, inherited)
    settled = variables_to_store(starter, starter.installed_agents()).keys() - _granted(starter)
    return {name: value for name, value in inherited.items() if name not in settled} | recorded


def _granted(registry: Registry) -> set[str]:
    """The names that `--env` gave, perhaps since the record was written."""
    by_repositories = {name for repository in registry.repositories() for name in repository.env}
    return by_repositories | {name for agent in registry.agents() for name in agent.env}
