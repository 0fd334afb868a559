"""`repo`: the repositories that clones may work on."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

import attrs
import click
import trio

from shadowclone_hub.agents.kind import Agent, Mode
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices, harmless, one_line, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import json_option, print_facts, print_json, print_table, say, warn
from shadowclone_hub.cli.work.grants import (
    LISTS,
    command_that_keeps,
    grant_options,
    parse_grants,
    warn_of_lost_values,
)
from shadowclone_hub.cli.work.local import try_
from shadowclone_hub.cli.work.typed import real_path, typed_path
from shadowclone_hub.clones.registry import Registry, Repository
from shadowclone_hub.clones.relocating import find_relocation
from shadowclone_hub.git.bases import Bases
from shadowclone_hub.git.repository import FoundRepository, find_repository, inspect_repository
from shadowclone_hub.sandbox import why_unavailable
from shadowclone_hub.system.protected import protected_folder_warning

_LONGEST_NAME = 100
_MODES = {
    Mode.SANDBOXED: "clones are confined to their own copy, and ask only about the network",
    Mode.ASK: (
        "clones change and delete files in their own copy, and otherwise ask you what the agent "
        "would ask at a terminal. That catches mistakes, but is no guard against a hostile agent"
    ),
    Mode.UNRESTRICTED: "clones are not confined and ask nothing",
}


@click.group(invoke_without_command=True)
@click.pass_context
def repo(context: click.Context) -> None:
    """Add, try, list or remove the repositories that clones may work on."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


repo.add_command(try_)


@repo.command()
@click.argument("path")
@click.option(
    "--name",
    help="By default owner/repository from origin, or the folder's name. With a new one, a "
    "subfolder is a registration of its own.",
)
@click.option("--agent", help="By default the first installed: claude, codex, the added ones.")
@click.option("--fallback", metavar="AGENT", help="Takes over when the agent is at its limit.")
@click.option(
    "--mode",
    type=click.Choice([str(mode) for mode in Mode], case_sensitive=False),
    help="By default sandboxed where that works, else ask, which is no guard against a hostile "
    "agent. There --check and --mcp need --mode ask spelled out.",
)
@click.option(
    "--base",
    metavar="REF",
    help="Start clones on this branch, origin/NAME, tag or HEAD, and not on the default branch.",
)
@click.option("--setup", metavar="CMD", help="Runs in each new workspace, before the agent.")
@click.option("--check", metavar="CMD", help="Must pass on the last commit for a clone to be done.")
@click.option("--publish/--no-publish", default=None, help="Let clients push clones' branches.")
@click.option(
    "--follow/--no-follow",
    default=None,
    help="Pass a published clone its failed CI checks and your review comments.",
)
@click.option(
    "--sessions/--no-sessions",
    default=None,
    help="Let clients list your own agent sessions here, and start clones from them.",
)
@click.option("--mcp", multiple=True, metavar="NAME", help="Give clones this MCP server of yours.")
@click.option(
    "--allow-host",
    multiple=True,
    metavar="HOST",
    help="Let the sandbox reach this, such as example.com or '*.example.com'.",
)
@click.option("--port", multiple=True, metavar="N", help="Let the sandbox reach this local port.")
@grant_options
def add(path: str, name: str | None, **options: Any) -> None:
    """Let clones work on a git repository.

    Adding it again changes only the options given, and shows them all; "" clears one. Options that
    repeat replace their whole list.

    \b
      shadowclone-hub repo add ~/code/app --setup "npm ci" --check "npm test"
      shadowclone-hub repo add ~/code/shop/apps/web --name web
    """
    registry = resources.registry()
    source = trio.run(find_repository, typed_path(path), os.environ)
    head = trio.run(inspect_repository, source.root, None, os.environ)
    changes = _changes(options)
    name = " ".join(trimmed(name).split()) if name else None
    if base := changes.get("base"):
        trio.run(
            Bases(source.root, os.environ, resources.home().lock_file("fetch").parent).named, base
        )
    move = trio.run(find_relocation, registry, source.root, name or source.name)
    known = [move.applied_to(each) if move else each for each in registry.repositories()]
    earlier = _registration(known, source, name)
    folder = "" if name is None else source.folder
    blank = Repository(
        name=source.name,
        path=str(source.root),
        folder=folder,
        mode=Mode.SANDBOXED,
        mode_chosen=False,
    )
    repository = attrs.evolve(earlier or blank, landmark=head.commit, **changes)
    if name is not None:
        repository = attrs.evolve(repository, name=name)
    _require_free_name(known, repository)
    worker = _agent_of(registry, repository)
    obstacle = trio.run(why_unavailable, os.environ) if repository.mode == Mode.SANDBOXED else None
    if obstacle and not (earlier or "mode" in changes):
        repository = attrs.evolve(repository, mode=Mode.ASK)
    _require_consent(repository, changes, obstacle)
    with registry.db.transaction():
        if move:
            move.store(registry)
        if earlier:
            registry.remove_repository(earlier)
        registry.save_repository(repository)
    if move:
        say(f"It has moved here from {move.old}, and keeps its options and its clones.")
    _name_the_displaced(known, repository)
    done = "Updated" if earlier else "Added"
    say(f"{done} {repository.name} ({_place(repository)}), with the agent {worker.name}.")
    print_facts(_options_in_force(repository))
    if earlier:
        _name_the_replaced(earlier, repository)
    _explain(repository, worker, obstacle, changes)


@repo.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the repositories."""
    repositories = resources.registry().repositories()
    if as_json:
        print_json(repositories)
    elif not repositories:
        say("No repository yet. Add one with `shadowclone-hub repo add PATH`.")
    else:
        print_table(("NAME", "MODE", "AGENT", "PUBLISH", "CHECK", "PATH"), map(_row, repositories))
        warn_of_the_held_back(repositories)


@repo.command()
@click.argument("name")
def remove(name: str) -> None:
    """Start no more clones on a repository. Its branches stay."""
    registry = resources.registry()
    typed = real_path(name)
    at_path = (r for r in registry.repositories() if _place(r) == typed)
    repository = next(at_path, None) or registry.repository(trimmed(name).rstrip("/"))
    registry.remove_repository(repository)
    say(f"Removed {repository.name}. Clones that are running go on; stop them with `clone stop`.")


def warn_of_the_held_back(repositories: Iterable[Repository]) -> None:
    """Warn of each repository whose check or MCP servers are off for want of consent."""
    for repository in repositories:
        if repository.held_back:
            warn(repository.held_back)


def _row(repository: Repository) -> list[str]:
    check = None if repository.lacks_consent else repository.check
    return [
        repository.name,
        repository.mode,
        repository.agent or "(first)",
        "on" if repository.publish else "off",
        check or "",
        str(_place(repository)),
    ]


def _place(repository: Repository) -> Path:
    """Return the folder that was registered, which may be a subfolder of its repository."""
    return Path(repository.path, repository.folder)


def _changes(options: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a `Repository` that the given options set."""
    given = {key: value for key, value in options.items() if value not in (None, ())}
    grants = {key: options[key] for key in ("env", "readable", "writable")}
    changes = parse_grants(
        {**grants, "allow_hosts": options["allow_host"], "ports": options["port"]}
    )
    for key, value in given.items():
        match key:
            case "setup" | "check":
                changes[key] = trimmed(value.replace("\r\n", "\n")) or None
            case "base":
                changes[key] = trimmed(value) or None
            case "agent" | "fallback":
                changes[key] = trimmed(value).lower() or None
            case "mode":
                changes[key] = Mode(value)
                changes["mode_chosen"] = True
            case "publish" | "follow" | "sessions":
                changes[key] = value
            case "mcp":
                changes[key] = tuple(dict.fromkeys(_server_names(value)))
    return changes


def _server_names(typed: Iterable[str]) -> Iterable[str]:
    """Parse the values of --mcp."""
    for name in filter(None, map(trimmed, ",".join(typed).split(","))):
        if not _is_a_name(name):
            raise OwnerError("--mcp takes a server's name, as your agent's `mcp list` shows it.")
        yield name


def _is_a_name(text: str) -> bool:
    return 0 < len(text) <= _LONGEST_NAME and text.isprintable() and harmless(text) == text


def _registration(
    known: list[Repository], source: FoundRepository, name: str | None
) -> Repository | None:
    """Find the registration that `repo add` changes, if there is one.

    That is this very folder's, or else the nearest one around it, unless a new name asks for
    another.
    """
    around = [
        each
        for each in known
        if Path(each.path) == source.root
        and PurePosixPath(source.folder).is_relative_to(each.folder)
        and (each.folder == source.folder or name is None or _is_named(each, name))
    ]
    return max(around, key=lambda each: len(each.folder), default=None)


def _is_named(repository: Repository, name: str) -> bool:
    return repository.name.casefold() == name.casefold()


def _require_free_name(known: list[Repository], repository: Repository) -> None:
    """Refuse a name that is unfit, or that another existing folder has."""
    name = repository.name
    if not _is_a_name(name) or name.endswith("/"):
        raise OwnerError(f"Give --name, of up to {_LONGEST_NAME} printable characters.")
    for other in known:
        place = _place(other)
        if _is_named(other, name) and place != _place(repository) and place.exists():
            raise OwnerError(f"{place} is named {name} already. Give --name with another.")


def _require_consent(repository: Repository, changes: dict[str, Any], obstacle: str | None) -> None:
    """Refuse --check and --mcp with no sandbox, unless the owner chose that mode."""
    options = [f"--{name}" for name in ("check", "mcp") if changes.get(name)]
    if options and repository.lacks_consent:
        raise OwnerError(
            f"Nothing was changed. With no sandbox, {' and '.join(options)} would run an agent's "
            "files unasked, with your rights. To accept that, add --mode ask. "
            + (obstacle or "To confine them, add --mode sandboxed.")
        )


def _agent_of(registry: Registry, repository: Repository) -> Agent:
    """Return the repository's agent, or refuse if it or the fallback is unknown."""
    agents = {agent.name: agent for agent in (*registry.installed_agents(), *registry.agents())}
    for name in (repository.agent, repository.fallback):
        if name and name not in agents:
            raise OwnerError(
                f"No agent is named {one_line(name)}. The agents: {choices(agents)}. "
                "Add another with `shadowclone-hub agent add`."
            )
    return agents[repository.agent or next(iter(agents))]


def _options_in_force(repository: Repository) -> Iterable[tuple[str, object]]:
    for option in ("base", "setup", "check", "fallback"):
        yield f"  --{option}", getattr(repository, option)
    for option in ("publish", "follow", "sessions"):
        yield f"  --{option}", "on" if getattr(repository, option) else None
    for field, option in LISTS.items():
        yield f"  {option}", ", ".join(map(str, getattr(repository, field)))


def _name_the_displaced(known: list[Repository], repository: Repository) -> None:
    """Warn if a registration whose folder is gone has lost its name to another repository."""
    for other in known:
        if _is_named(other, repository.name) and _place(other) != _place(repository):
            options = [f"{option.strip()} {on}" for option, on in _options_in_force(other) if on]
            warn(
                f"This takes the name of {_place(other)}, which is gone and seems to be another "
                f"repository. Its options do not carry over: {'; '.join(options) or 'none'}."
            )


def _name_the_replaced(earlier: Repository, repository: Repository) -> None:
    """Warn of the values that a replaced list lost, and give the command that keeps them."""
    both: dict[str, Any] = {}
    for field, option in LISTS.items():
        now = getattr(repository, field)
        lost = warn_of_lost_values(option, getattr(earlier, field), now)
        if lost:
            both[field] = (*lost, *now)
    if both:
        say(f"To have them all: {command_that_keeps(attrs.evolve(repository, **both))}")


def _explain(
    repository: Repository, agent: Agent, obstacle: str | None, changes: dict[str, Any]
) -> None:
    """Say what the repository's mode means, and warn of whatever is risky or cannot work."""
    say(f"Mode {repository.mode}: {_MODES[repository.mode]}.")
    if obstacle and repository.mode == Mode.ASK:
        say(f"It is not sandboxed. {obstacle}")
    elif obstacle:
        warn(f"No clone will start on it until the sandbox works. {obstacle}")
    warn_of_the_held_back([repository])
    if agent.program(os.environ) is None:
        warn(f"{agent.command[0]} is not on PATH. Install it, or see `shadowclone-hub agent add`.")
    if repository.mode == Mode.UNRESTRICTED:
        warn("Any client or joined node can now run anything on this machine, as you.")
    if changes.get("publish"):
        warn("Publishing pushes a clone's code, which then runs in this repository's CI.")
    if changes.get("sessions"):
        warn("Any client can now go on from your own conversations and uncommitted changes here.")
    if repository.follow and not repository.publish:
        warn("--follow does nothing until publishing is on. Add --publish.")
    if repository.fallback == agent.name:
        warn(f"{agent.name} is its agent already, so --fallback does nothing. Name another.")
    if protected := protected_folder_warning(Path(repository.path)):
        warn(protected)
    say(f"Try it, with no quota spent: shadowclone-hub repo try {shlex.quote(repository.name)}")
