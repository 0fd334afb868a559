"""`repo`: the repositories that clones may work on."""

import functools
import os
from pathlib import Path
from typing import Any

import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import json_option, print_json, say, warn
from shadowclone_hub.cli.work.adding import add_repository, give_up_if_unregistered
from shadowclone_hub.cli.work.local import try_
from shadowclone_hub.cli.work.remembered import print_remembered
from shadowclone_hub.cli.work.repo_options import parse_changes, repository_options
from shadowclone_hub.cli.work.repo_output import print_repositories, warn_of_the_held_back
from shadowclone_hub.cli.work.typed import real_path, typed_url
from shadowclone_hub.clones.registry import Registry, Repository
from shadowclone_hub.clones.schedules import Schedules
from shadowclone_hub.clones.store import Store
from shadowclone_hub.git.own_copy import OwnCopy


@click.group(invoke_without_command=True)
@click.pass_context
def repo(context: click.Context) -> None:
    """Add, try, list or remove the repositories that clones may work on."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


repo.add_command(try_)


@repo.command()
@click.argument("sources", metavar="PATH|URL...", nargs=-1, required=True)
@repository_options
def add(sources: tuple[str, ...], name: str | None, **options: Any) -> None:
    """Let clones work on git repositories. Of a URL, this machine keeps a copy of its own.

    The first time, in mode sandboxed, it finds a setup, a check and a preview in your commit, and
    at a terminal asks about package registries, publishing and merging.

    Adding it again changes only the options given, and shows them all; "" clears one. Options that
    repeat replace their whole list.

    \b
      shadowclone-hub repo add ~/code/app ~/code/api
      shadowclone-hub repo add https://github.com/acme/app
      shadowclone-hub repo add ~/code/app --setup "npm ci" --check "npm test"
      shadowclone-hub repo add ~/code/shop/apps/web --name web
    """
    if name and len(sources) > 1:
        raise OwnerError("--name is for one repository. Add them one at a time.")
    changes = parse_changes(options)
    add_one = functools.partial(
        add_repository, changes=changes, name=name, remembered=options, asks=True
    )
    if len(sources) == 1:
        add_one(sources[0])
        return
    failed = []
    for number, source in enumerate(sources, 1):
        say(f"\nRepository {number} of {len(sources)}")
        try:
            add_one(source)
        except OwnerError as error:
            warn(str(error))
            failed.append(str(number))
    if failed:
        raise OwnerError(
            f"Of {len(sources)} repositories, these were not added: number {choices(failed)}. "
            "The cause of each is above."
        )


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
    repository = _find(registry, name)
    registry.remove_repository(repository)
    say(f"Removed {repository.name}.")
    _name_the_stranded(registry, repository)
    path = Path(repository.path)
    if repository.url and path.is_relative_to(resources.home().own_copies):
        if give_up_if_unregistered(path):
            say("Its copy held no work, and is deleted.")
        else:
            say(f"Its copy stays in {path}, with its clones' work, for a later `repo add`.")


def _name_the_stranded(registry: Registry, removed: Repository) -> None:
    """Warn of the clones and schedules that would have gone on in a removed repository."""
    store = Store(registry.db)
    clones = [
        clone.id
        for clone in map(store.clone, store.may_go_on())
        if clone.repository.path == removed.path and not registry.find_successor(clone.repository)
    ]
    if clones:
        warn(
            f"These clones have more to do: {choices(clones)}. A turn that is under way goes on, "
            "unless you `clone stop` it. One that is queued, or that a waiting message needs, "
            "fails. After a new `repo add`, `clone send` lets such a clone go on."
        )
    standing = Schedules(registry.db, store.clock).standing()
    if schedules := [each.id for each in standing if removed.is_named(each.repository)]:
        warn(f"These schedules start nothing until you add it again: {choices(schedules)}.")


def _find(registry: Registry, typed: str) -> Repository:
    """Find a repository by its path, its URL or its name."""
    known = registry.repositories()
    name = trimmed(typed).rstrip("/")
    place = real_path(typed)
    if not any(each.is_named(name) for each in known) and (url := typed_url(typed)):
        name = url.text
        place = OwnCopy.of(url, resources.home().own_copies, os.environ).path
    return next((each for each in known if each.place == place), None) or registry.repository(name)
