"""What a clone needs on this machine: a repository, an agent with a login, and the sandbox."""

import os
import shlex
from functools import partial

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices
from shadowclone_hub.clones.store.registry import Agent, Mode, Registry, Repository
from shadowclone_hub.doctor.findings import Inspection, Note
from shadowclone_hub.doctor.logins import RENEW_SERVICE, check_login
from shadowclone_hub.sandbox.commands import why_unavailable
from shadowclone_hub.workspaces.git import owners_git
from shadowclone_hub.workspaces.source import inspect_repository


def clone_checks(registry: Registry) -> list[Inspection]:
    repositories, installed = registry.repositories(), registry.installed_agents()
    default = installed[0].name if installed else None
    checks = []
    for agent in registry.agents():
        users = [each for each in repositories if (each.agent or default) == agent.name]
        if users or agent in installed:
            checks.append(Inspection(f"agent {agent.name}", partial(_check_agent, agent, users)))
        if confined := [each for each in users if each.mode is Mode.SANDBOXED]:
            checks.append(
                Inspection(f"sandbox {agent.name}", partial(_check_sandbox, agent, confined))
            )
    if not checks:
        checks.append(Inspection("agents", partial(_no_agent, bool(repositories))))
    for each in repositories:
        checks.append(
            Inspection(f"repository {each.name}", partial(_check_repository, each, registry))
        )
    if not repositories:
        checks.append(Inspection("repositories", _no_repository))
    return checks


async def _check_agent(agent: Agent, users: list[Repository]) -> str | Note:
    program = agent.program()
    if program is None:
        raise OwnerError(f"{agent.command[0]} is not on PATH. Install it. {RENEW_SERVICE}")
    try:
        _check_variables(agent.env)
        return f"{program}, {await check_login(agent, program, next(iter(users), None))}"
    except OwnerError as error:
        if users:
            raise
        return Note(f"No repository uses it by default. {error}")


async def _check_sandbox(agent: Agent, confined: list[Repository]) -> str:
    if cause := await trio.to_thread.run_sync(why_unavailable, agent):
        names = choices(each.name for each in confined)
        raise OwnerError(f"{cause}\nUntil then, no clone starts on {names}.")
    return "starts"


async def _check_repository(repository: Repository, registry: Registry) -> str:
    path = shlex.quote(repository.path)
    if not await trio.Path(repository.path).is_dir():
        raise OwnerError(
            f"{repository.path} is gone. Put it back, or run "
            f"`shadowclone-hub repo remove {shlex.quote(repository.name)}`."
        )
    start = await inspect_repository(repository.path)
    if repository.agent and all(agent.name != repository.agent for agent in registry.agents()):
        raise OwnerError(
            f"Its agent, {repository.agent}, was removed. Choose another with "
            f"`shadowclone-hub repo add {path} --agent NAME`."
        )
    _check_variables(repository.env)
    git = owners_git(repository.path)
    if repository.publish and not await git.ask("config", "remote.origin.url"):
        raise OwnerError(
            f"It has no origin to publish to. Run `git -C {path} remote add origin URL`."
        )
    return f"{repository.path} on {start.ref}, {repository.mode}"


def _check_variables(names: tuple[str, ...]) -> None:
    if missing := set(names) - os.environ.keys():
        raise OwnerError(
            f"--env names {choices(missing)}, which is not set. Export it. {RENEW_SERVICE}"
        )


async def _no_agent(needed: bool) -> Note:
    problem = (
        "None is on PATH. Install Claude Code or Codex, or add another with "
        f"`shadowclone-hub agent add`. {RENEW_SERVICE}"
    )
    if needed:
        raise OwnerError(problem)
    return Note(problem)


async def _no_repository() -> Note:
    return Note("None on this machine. Add one with `shadowclone-hub repo add PATH`.")
