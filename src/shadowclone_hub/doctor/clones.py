"""What a clone needs on this machine: a repository, an agent with a login, and the sandbox."""

import shlex
import shutil
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import trio

from shadowclone_hub.agents.kind import Agent, Mode
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.agents.login import RENEW_SERVICE
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.text import choices
from shadowclone_hub.clones.registry import Registry, Repository
from shadowclone_hub.doctor.findings import Inspection, Note
from shadowclone_hub.git.command import owners_git
from shadowclone_hub.git.repository import inspect_repository
from shadowclone_hub.node.operations.trial import try_launch
from shadowclone_hub.sandbox import why_unavailable


def clone_checks(home: Home, registry: Registry) -> list[Inspection]:
    """List a check for each agent, its sandbox, and each repository."""
    repositories = registry.repositories()
    installed = registry.installed_agents()
    default = installed[0].name if installed else None
    environ = registry.environ
    checks = []
    for agent in registry.agents():
        users = [
            each
            for each in repositories
            if agent.name in (each.agent or default, each.fallback or "")
        ]
        if users or agent in installed:
            look = partial(_check_agent, home, environ, agent, users)
            checks.append(Inspection(f"agent {agent.name}", look))
        if confined := [each for each in users if each.mode is Mode.SANDBOXED]:
            look_inside = partial(_check_sandbox, environ, confined)
            checks.append(Inspection(f"sandbox {agent.name}", look_inside))
    if not checks:
        checks.append(Inspection("agents", partial(_no_agent, bool(repositories))))
    if _finds_the_hubs_python(environ):
        checks.append(Inspection("python", _hubs_python))
    for each in repositories:
        checks.append(
            Inspection(f"repository {each.name}", partial(_check_repository, each, registry))
        )
    if not repositories:
        checks.append(Inspection("repositories", _no_repository))
    return checks


async def _check_agent(
    home: Home, environ: Mapping[str, str], agent: Agent, users: list[Repository]
) -> str | Note:
    """Check that the agent is installed and signed in, and launches for each of its `users`."""
    program = agent.program(environ)
    if program is None:
        raise OwnerError(f"{agent.command[0]} is not on PATH. Install it. {RENEW_SERVICE}")
    try:
        _check_variables(agent.env, environ)
        found = f"{program}, {await kind_of(agent).login(agent, environ)}"
        if not users:
            return f"{found}; {await try_launch(home, environ, None, agent)}"
    except OwnerError as error:
        if users:
            raise
        return Note(f"No repository uses it by default. {error}")
    # Each repository has its own mode, paths and servers, and any of them can fail a launch.
    launched = ""
    untried = []
    for repository in users:
        if repository.mode is Mode.SANDBOXED and await why_unavailable(environ):
            untried.append(repository.name)
            continue
        try:
            launched = await try_launch(home, environ, repository, agent)
        except OwnerError as error:
            raise OwnerError(f"No clone of {repository.name} can launch it. {error}") from None
    if untried:
        return Note(f"{found}. It cannot be tried on {choices(untried)} until the sandbox works.")
    return f"{found}; {launched}"


async def _check_sandbox(environ: Mapping[str, str], confined: list[Repository]) -> str:
    if cause := await why_unavailable(environ):
        names = choices(each.name for each in confined)
        raise OwnerError(f"{cause}\nUntil then, no clone starts on {names}.")
    return "starts"


async def _check_repository(repository: Repository, registry: Registry) -> str | Note:
    """Check that the repository is there, with the agents, variables and origin that it needs."""
    folder = trio.Path(repository.path, repository.folder)
    environ = registry.environ
    path = shlex.quote(str(folder))
    name = shlex.quote(repository.name)
    if not await folder.is_dir():
        raise OwnerError(
            f"{folder} is gone. Put it back, or run `shadowclone-hub repo remove {name}`."
        )
    start = await inspect_repository(repository.path, None, environ)
    known = {agent.name for agent in registry.agents()}
    for option, agent in (("agent", repository.agent), ("fallback", repository.fallback)):
        if agent and agent not in known:
            raise OwnerError(
                f"Its {option}, {agent}, was removed. Choose another with "
                f"`shadowclone-hub repo add {path} --name {name} --{option} NAME`."
            )
    _check_variables(repository.env, environ)
    git = owners_git(repository.path, environ)
    if repository.publish and not await git.ask("config", "remote.origin.url"):
        raise OwnerError(
            f"It has no origin to publish to. Run `git -C {path} remote add origin URL`."
        )
    if repository.held_back:
        return Note(repository.held_back)
    return f"{folder} on {start.ref}, {repository.mode}"


def _check_variables(names: tuple[str, ...], environ: Mapping[str, str]) -> None:
    if missing := set(names) - environ.keys():
        raise OwnerError(
            f"--env names {choices(missing)}, which is not set. Export it. {RENEW_SERVICE}"
        )


def _finds_the_hubs_python(environ: Mapping[str, str]) -> bool:
    """Tell whether a clone's `python3` would be that of the hub's virtual environment."""
    found = shutil.which("python3", path=environ.get("PATH", ""))
    is_virtual = sys.prefix != sys.base_prefix
    return is_virtual and found is not None and Path(found).parent == Path(sys.prefix, "bin")


async def _hubs_python() -> Note:
    return Note(
        f"A clone's `python` and `pip` are the hub's own, since {sys.prefix} is active. For yours, "
        f"run `deactivate`, and call the hub as {sys.prefix}/bin/shadowclone-hub. {RENEW_SERVICE}"
    )


async def _no_agent(needed: bool) -> Note:
    """Return a note that no agent is installed, or raise `OwnerError` if one is needed."""
    problem = (
        "None is on PATH. Install Claude Code or Codex, or add another with "
        f"`shadowclone-hub agent add`. {RENEW_SERVICE}"
    )
    if needed:
        raise OwnerError(problem)
    return Note(problem)


async def _no_repository() -> Note:
    return Note("None on this machine. Add one with `shadowclone-hub repo add PATH`.")
