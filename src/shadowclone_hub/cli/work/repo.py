"""`repo`: the repositories that clones may work on."""

import re
from pathlib import Path
from typing import Any

import attrs
import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices, harmless, one_line, trimmed
from shadowclone_hub.cli import opening
from shadowclone_hub.cli.output import json_option, print_json, print_table, say, warn
from shadowclone_hub.cli.work.grants import grant_options, parse_grants
from shadowclone_hub.cli.work.typed import typed_path
from shadowclone_hub.clones.store.registry import Agent, Mode, Registry, Repository

_LONGEST_NAME = 100
_MODES = {
    Mode.SANDBOXED: "clones are confined to their own copy, and ask only about the network",
    Mode.ASK: "clones ask you before whatever the agent would ask at a terminal",
    Mode.UNRESTRICTED: "clones are not confined and ask nothing",
}


@click.group(invoke_without_command=True)
@click.pass_context
def repo(context: click.Context) -> None:
    """Add, list or remove the repositories that clones may work on."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


@repo.command()
@click.argument("path")
@click.option("--name", help="By default owner/repository from origin, or the folder's name.")
@click.option("--agent", help="By default the first installed: claude, codex, the added ones.")
@click.option(
    "--mode",
    type=click.Choice([str(mode) for mode in Mode], case_sensitive=False),
    help="By default sandboxed where that works, else ask.",
)
@click.option("--setup", metavar="CMD", help="Runs in each new workspace, before the agent.")
@click.option("--check", metavar="CMD", help="Must pass on the last commit for a clone to be done.")
@click.option("--publish/--no-publish", default=None, help="Let clients push clones' branches.")
@click.option("--allow-host", multiple=True, metavar="HOST", help="Reachable without a question.")
@grant_options
def add(
    path: str,
    name: str | None,
    agent: str | None,
    mode: str | None,
    setup: str | None,
    check: str | None,
    publish: bool | None,
    allow_host: tuple[str, ...],
    **grants: tuple[str, ...],
) -> None:
    """Let clones work on a git repository.

    Adding it again changes only the options given; "" clears one. Options that repeat replace
    their whole list.

    \b
      shadowclone-hub repo add ~/code/app --setup "npm ci" --check "npm test"
    """
    import trio

    from shadowclone_hub.workspaces.source import find_repository, inspect_repository

    registry = Registry(opening.clones_database())
    source = trio.run(find_repository, typed_path(path))
    trio.run(inspect_repository, source.root)
    changes: dict[str, Any] = parse_grants(grants)
    for key, text in (("setup", setup), ("check", check), ("agent", agent and agent.lower())):
        if text is not None:
            changes[key] = trimmed(text.replace("\r\n", "\n")) or None
    given = {"mode": mode and Mode(mode), "publish": publish}
    changes |= {key: value for key, value in given.items() if value is not None}
    if allow_host:
        changes["allow_hosts"] = _hosts(allow_host)

    earlier = next((r for r in registry.repositories() if Path(r.path) == source.root), None)
    name = _free_name(registry, name or (earlier.name if earlier else source.name), source.root)
    blank = Repository(name=name, path=str(source.root), mode=Mode.SANDBOXED)
    repository = attrs.evolve(earlier or blank, name=name, **changes)
    worker = _agent_of(registry, repository)
    obstacle = _why_unconfined(worker) if repository.mode == Mode.SANDBOXED else None
    if obstacle and not (earlier or mode):
        repository = attrs.evolve(repository, mode=Mode.ASK)
    with registry.db.transaction():
        if earlier:
            registry.remove_repository(earlier)
        registry.save_repository(repository)
    say(
        f"{'Updated' if earlier else 'Added'} {name} ({source.root}), with the agent {worker.name}."
    )
    _explain(repository, worker, obstacle, changes)


@repo.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the repositories."""
    repositories = Registry(opening.clones_database()).repositories()
    if as_json:
        print_json(repositories)
    elif not repositories:
        say("No repository yet. Add one with `shadowclone-hub repo add PATH`.")
    else:
        rows = (
            (
                r.name,
                r.mode,
                r.agent or "(first)",
                "on" if r.publish else "off",
                r.check or "",
                r.path,
            )
            for r in repositories
        )
        print_table(("NAME", "MODE", "AGENT", "PUBLISH", "CHECK", "PATH"), rows)


@repo.command()
@click.argument("name")
def remove(name: str) -> None:
    """Start no more clones on a repository. Its branches stay."""
    registry, typed = Registry(opening.clones_database()), Path(name).expanduser().resolve()
    at_path = (r for r in registry.repositories() if Path(r.path) == typed)
    repository = next(at_path, None) or registry.repository(trimmed(name))
    registry.remove_repository(repository)
    say(f"Removed {repository.name}. Clones that are running go on; stop them with `clone stop`.")


def _free_name(registry: Registry, typed: str, root: Path) -> str:
    name = " ".join(trimmed(typed).split())
    if not 0 < len(name) <= _LONGEST_NAME or harmless(name) != name or name.endswith("/"):
        raise OwnerError(f"Give --name, of up to {_LONGEST_NAME} printable characters.")
    for other in registry.repositories():
        taken = other.name.casefold() == name.casefold() and Path(other.path) != root
        if taken and Path(other.path).exists():
            raise OwnerError(f"{other.path} is named {name} already. Give --name with another.")
    return name


def _hosts(typed: tuple[str, ...]) -> tuple[str, ...]:
    hosts = []
    for word in " ".join(map(trimmed, typed)).lower().replace(",", " ").split():
        host = re.fullmatch(
            r"(?:\w+://)?((?:\*\.)?[a-z0-9_][a-z0-9_.-]*?)\.?(?::\d+)?(?:/.*)?", word
        )
        if host is None:
            raise OwnerError(
                f"{one_line(word)} is not a host. Give one like example.com or *.example.com."
            )
        hosts.append(host[1])
    return tuple(dict.fromkeys(hosts))


def _agent_of(registry: Registry, repository: Repository) -> Agent:
    agents = {agent.name: agent for agent in (*registry.installed_agents(), *registry.agents())}
    if repository.agent and repository.agent not in agents:
        raise OwnerError(
            f"No agent is named {one_line(repository.agent)}. The agents: {choices(agents)}. "
            "Add another with `shadowclone-hub agent add`."
        )
    return agents[repository.agent or next(iter(agents))]


def _why_unconfined(agent: Agent) -> str | None:
    from shadowclone_hub.sandbox.commands import why_unavailable

    return why_unavailable(agent)


def _explain(
    repository: Repository, agent: Agent, obstacle: str | None, changes: dict[str, Any]
) -> None:
    say(f"Mode {repository.mode}: {_MODES[repository.mode]}.")
    if obstacle and repository.mode == Mode.ASK:
        say(f"It is not sandboxed. {obstacle}")
    elif obstacle:
        warn(f"No clone will start on it until the sandbox works. {obstacle}")
    if agent.program() is None:
        warn(f"{agent.command[0]} is not on PATH. Install it, or see `shadowclone-hub agent add`.")
    if repository.mode == Mode.UNRESTRICTED:
        warn("Any client or joined node can now run anything on this machine, as you.")
    if changes.get("publish"):
        warn("Publishing pushes a clone's code, which then runs in this repository's CI.")
