"""`repo`: the repositories that clones may work on."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

import attrs
import click
import trio

from shadowclone_hub.agents.kind import Agent, Mode
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices, one_line, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import json_option, print_facts, print_json, say
from shadowclone_hub.cli.work import first_add
from shadowclone_hub.cli.work.local import try_
from shadowclone_hub.cli.work.remembered import (
    answer_waiting_clones,
    print_remembered,
    with_remembered,
)
from shadowclone_hub.cli.work.repo_options import (
    LONGEST_NAME,
    is_a_name,
    parse_changes,
    repository_options,
)
from shadowclone_hub.cli.work.repo_output import (
    explain,
    name_the_displaced,
    name_the_replaced,
    options_in_force,
    print_repositories,
    warn_of_the_held_back,
)
from shadowclone_hub.cli.work.typed import real_path, typed_path
from shadowclone_hub.clones.registry import Registry, Repository
from shadowclone_hub.clones.relocating import find_relocation
from shadowclone_hub.git.bases import Bases
from shadowclone_hub.git.repository import FoundRepository, find_repository, inspect_repository
from shadowclone_hub.sandbox import why_unavailable


@click.group(invoke_without_command=True)
@click.pass_context
def repo(context: click.Context) -> None:
    """Add, try, list or remove the repositories that clones may work on."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


repo.add_command(try_)


@repo.command()
@click.argument("path")
@repository_options
def add(path: str, name: str | None, **options: Any) -> None:
    """Let clones work on a git repository.

    The first time, in mode sandboxed, it finds a setup, a check and a preview in your commit, and
    at a terminal asks about package registries, publishing and merging.

    Adding it again changes only the options given, and shows them all; "" clears one. Options that
    repeat replace their whole list.

    \b
      shadowclone-hub repo add ~/code/app
      shadowclone-hub repo add ~/code/app --setup "npm ci" --check "npm test"
      shadowclone-hub repo add ~/code/shop/apps/web --name web
    """
    registry = resources.registry()
    source = trio.run(find_repository, typed_path(path), os.environ)
    head = trio.run(inspect_repository, source.root, None, os.environ)
    changes = parse_changes(options)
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
    repository = with_remembered(repository, options)
    _require_free_name(known, repository)
    worker = _agent_of(registry, repository)
    obstacle = trio.run(why_unavailable, os.environ) if repository.mode == Mode.SANDBOXED else None
    if obstacle and not (earlier or "mode" in changes):
        repository = attrs.evolve(repository, mode=Mode.ASK)
    _require_consent(repository, changes, obstacle)
    if earlier:
        repository = first_add.still_found(repository, changes)
    elif repository.mode == Mode.SANDBOXED:
        repository = first_add.complete(repository, changes)
    with registry.db.transaction():
        if move:
            move.store(registry)
        if earlier:
            registry.remove_repository(earlier)
        registry.save_repository(repository)
    if move:
        say(f"It has moved here from {move.old}, and keeps its options and its clones.")
    name_the_displaced(known, repository)
    done = "Updated" if earlier else "Added"
    say(f"{done} {repository.name} ({repository.place}), with the agent {worker.name}.")
    print_facts(options_in_force(repository))
    if earlier:
        name_the_replaced(earlier, repository)
        answer_waiting_clones()
    explain(repository, worker, obstacle, changes)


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
        print_repositories(repositories)
        print_remembered(repositories)
        warn_of_the_held_back(repositories)


@repo.command()
@click.argument("name")
def remove(name: str) -> None:
    """Start no more clones on a repository. Its branches stay."""
    registry = resources.registry()
    typed = real_path(name)
    at_path = (r for r in registry.repositories() if r.place == typed)
    repository = next(at_path, None) or registry.repository(trimmed(name).rstrip("/"))
    registry.remove_repository(repository)
    say(f"Removed {repository.name}. Clones that are running go on; stop them with `clone stop`.")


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
        and (each.folder == source.folder or name is None or each.is_named(name))
    ]
    return max(around, key=lambda each: len(each.folder), default=None)


def _require_free_name(known: list[Repository], repository: Repository) -> None:
    """Refuse a name that is unfit, or that another existing folder has."""
    name = repository.name
    if not is_a_name(name) or name.endswith("/"):
        raise OwnerError(f"Give --name, of up to {LONGEST_NAME} printable characters.")
    for other in known:
        place = other.place
        if other.is_named(name) and place != repository.place and place.exists():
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
