"""Registering one repository, by its path or its URL, for `repo add` and for a config file."""

import functools
import os
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import attrs
import trio

from shadowclone_hub.agents.kind import Agent, Mode
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices, one_line, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import print_facts, say, warn
from shadowclone_hub.cli.work import first_add
from shadowclone_hub.cli.work.remembered import answer_waiting_clones, with_remembered
from shadowclone_hub.cli.work.repo_options import LONGEST_NAME, is_a_name
from shadowclone_hub.cli.work.repo_output import (
    explain,
    name_the_displaced,
    name_the_replaced,
    options_in_force,
)
from shadowclone_hub.cli.work.typed import typed_path, typed_url
from shadowclone_hub.clones.pool_rule import require_mode_allowed
from shadowclone_hub.clones.registry import Registry, Repository
from shadowclone_hub.clones.relocating import find_relocation
from shadowclone_hub.clones.store import Store
from shadowclone_hub.git.bases import Bases
from shadowclone_hub.git.own_copy import OwnCopy
from shadowclone_hub.git.repository import FoundRepository, find_repository, inspect_repository
from shadowclone_hub.sandbox import container_advice, why_unavailable


def add_repository(
    source: str,
    changes: Mapping[str, Any],
    *,
    name: str | None = None,
    remembered: Mapping[str, Any] | None = None,
    asks: bool = False,
    unfound: Collection[str] | None = None,
) -> Repository:
    """Register a repository or change it, and say what is then in force. Safe to repeat.

    `source` may hold a password, so nothing may show it. `changes` are fields of a `Repository`,
    and `remembered` the options that edit that list. With `asks`, a terminal gets its questions.
    A config file gives `unfound`, the commands to look for again if the repository is not new.
    """
    register = functools.partial(_register, asks=asks, unfound=unfound)
    url = typed_url(source)
    if url is None:
        return register(typed_path(source), None, dict(changes), name, remembered)
    copy = OwnCopy.of(url, resources.home().own_copies, os.environ)
    say(f"Fetching {url.text}")
    try:
        if cause := trio.run(copy.make_current, url):
            warn(f"It was not fetched, so its copy is as it was. {cause}")
        return register(copy.path, url.text, dict(changes), name, remembered)
    finally:
        give_up_if_unregistered(copy.path)


def give_up_if_unregistered(path: Path) -> bool:
    """Let go of a URL's copy that no registration has, and say whether it is gone.

    One that may hold work stays.
    """
    registry = resources.registry()
    if any(Path(each.path) == path for each in registry.repositories()):
        return False
    has_clones = bool(Store(registry.db).of_repository(str(path)))
    return trio.run(lambda: OwnCopy(path, os.environ).give_up(has_clones=has_clones))


def _register(
    path: Path,
    url: str | None,
    changes: dict[str, Any],
    name: str | None,
    remembered: Mapping[str, Any] | None,
    *,
    asks: bool,
    unfound: Collection[str] | None,
) -> Repository:
    registry = resources.registry()
    source = trio.run(find_repository, path, os.environ)
    head = trio.run(inspect_repository, source.root, None, os.environ)
    name = " ".join(trimmed(name).split()) if name else None
    if base := changes.get("base"):
        bases = Bases(source.root, os.environ, resources.home().lock_file("fetch").parent)
        trio.run(bases.named, base)
    move = trio.run(find_relocation, registry, source.root, name or source.name)

    def registered() -> list[Repository]:
        return [move.applied_to(each) if move else each for each in registry.repositories()]

    known = registered()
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
    if url:
        repository = attrs.evolve(repository, url=url)
    if name is not None:
        repository = attrs.evolve(repository, name=name)
    if remembered:
        repository = with_remembered(repository, remembered)
    _require_free_name(known, repository)
    worker = _agent_of(registry, repository)
    obstacle = trio.run(why_unavailable, os.environ) if repository.mode == Mode.SANDBOXED else None
    # A container is soon made again with the option that it lacks, and `ask` would outlast that.
    if obstacle and not (earlier or "mode" in changes or container_advice()):
        repository = attrs.evolve(repository, mode=Mode.ASK)
    require_mode_allowed(resources.home(), repository)
    _require_consent(repository, changes, obstacle)
    if earlier:
        repository = first_add.still_found(repository, changes)
    if repository.mode == Mode.SANDBOXED:
        if unfound is not None:
            wanted = unfound if earlier else first_add.not_given(changes)
            repository = first_add.complete_from_config(repository, wanted)
        elif not earlier:
            repository = first_add.complete(repository, changes, asks=asks)
    with registry.db.transaction():
        # Another command, or an answer that is remembered, may have come first.
        is_current = _registration(registered(), source, name) == earlier
        if is_current:
            _require_free_name(registered(), repository)
            if move:
                move.store(registry)
            if earlier:
                registry.remove_repository(earlier)
            registry.save_repository(repository)
    if not is_current:
        return _register(path, url, changes, name, remembered, asks=asks, unfound=unfound)
    if move:
        say(f"It has moved here from {move.old}, and keeps its options and its clones.")
    name_the_displaced(known, repository)
    done = "Updated" if earlier else "Added"
    where = repository.url or repository.place
    say(f"{done} {repository.name} ({where}), with the agent {worker.name}.")
    print_facts(options_in_force(repository))
    if earlier:
        name_the_replaced(earlier, repository)
        answer_waiting_clones()
    explain(repository, worker, obstacle, changes)
    return repository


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
