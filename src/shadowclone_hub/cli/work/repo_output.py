"""What `repo add` and `repo list` print."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs

from shadowclone_hub.agents.kind import Agent, Mode
from shadowclone_hub.cli.output import print_facts, print_table, say, warn
from shadowclone_hub.cli.work.grants import LISTS, command_that_keeps, warn_of_lost_values
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.system.protected import protected_folder_warning

_MODES = {
    Mode.SANDBOXED: "clones are confined to their own copy, and ask only about the network",
    Mode.ASK: (
        "clones change and delete files in their own copy, and otherwise ask you what the agent "
        "would ask at a terminal. That catches mistakes, but is no guard against a hostile agent"
    ),
    Mode.UNRESTRICTED: "clones are not confined and ask nothing",
}


def print_repositories(repositories: list[Repository]) -> None:
    """Print a row for each repository."""
    headings = ("NAME", "MODE", "AGENT", "PUBLISH", "MERGE", "CHECK", "PATH")
    print_table(headings, map(_row, repositories))
    for repository in repositories:
        if others := [option for option in repository.found if option != "check"]:
            say(f"\n{repository.name} also has:")
            print_facts((f"  --{option}", _marked(repository, option)) for option in others)


def warn_of_the_held_back(repositories: Iterable[Repository]) -> None:
    """Warn of each repository whose check or MCP servers are off for want of consent."""
    for repository in repositories:
        if repository.held_back:
            warn(repository.held_back)


def _row(repository: Repository) -> list[str]:
    check = None if repository.lacks_consent else _marked(repository, "check")
    return [
        repository.name,
        repository.mode,
        repository.agent or "(first)",
        "on" if repository.publish else "off",
        "on" if repository.merge else "off",
        check or "",
        repository.url or str(repository.place),
    ]


def _marked(repository: Repository, option: str) -> str | None:
    """Return an option's value, and say so if it was found."""
    value: str | None = getattr(repository, option)
    return f"{value}  (found)" if option in repository.found else value


def options_in_force(repository: Repository) -> Iterable[tuple[str, object]]:
    """Yield each option of `repo add` with the value that this repository has."""
    for option in ("base", "setup", "check", "preview", "fallback"):
        yield f"  --{option}", _marked(repository, option)
    if repository.reuse_setup is not None:
        yield "  --reuse-setup", "on" if repository.reuse_setup else "off"
    for option in ("publish", "merge", "follow", "sessions"):
        yield f"  --{option}", "on" if getattr(repository, option) else None
    for field, option in LISTS.items():
        separator = "\n" if field in ("services", "remembered_commands") else ", "
        yield f"  {option}", separator.join(map(str, getattr(repository, field)))


def name_the_displaced(known: list[Repository], repository: Repository) -> None:
    """Warn if a registration whose folder is gone has lost its name to another repository."""
    for other in known:
        if other.is_named(repository.name) and other.place != repository.place:
            options = [f"{option.strip()} {on}" for option, on in options_in_force(other) if on]
            warn(
                f"This takes the name of {other.place}, which is gone and seems to be another "
                f"repository. Its options do not carry over: {'; '.join(options) or 'none'}."
            )


def name_the_replaced(earlier: Repository, repository: Repository) -> None:
    """Warn of the values that a replaced list lost, and give the command that keeps them."""
    both: dict[str, Any] = {}
    for field, option in LISTS.items():
        now = getattr(repository, field)
        lost = warn_of_lost_values(option, getattr(earlier, field), now)
        if lost:
            both[field] = (*lost, *now)
    if both:
        say(f"To have them all: {command_that_keeps(attrs.evolve(repository, **both))}")


def explain(
    repository: Repository, agent: Agent, obstacle: str | None, changes: dict[str, Any]
) -> None:
    """Say what the repository's mode means, and warn of whatever is risky or cannot work."""
    say(f"Mode {repository.mode}: {_MODES[repository.mode]}.")
    if obstacle and repository.mode == Mode.ASK:
        say(f"It is not sandboxed. {obstacle}")
    elif obstacle:
        warn(f"No clone will start on it until the sandbox works. {obstacle}")
    if repository.found:
        say("To change a found command, add the repository again with that option.")
    elif repository.mode == Mode.SANDBOXED and not repository.check and "check" not in changes:
        say("It has no check, so nothing tests a clone's work. Give one with --check CMD.")
    warn_of_the_held_back([repository])
    if agent.program(os.environ) is None:
        warn(f"{agent.command[0]} is not on PATH. Install it, or see `shadowclone-hub agent add`.")
    if repository.mode == Mode.UNRESTRICTED:
        warn("Any client or joined node can now run anything on this machine, as you.")
    if changes.get("publish"):
        warn("Publishing pushes a clone's code, which then runs in this repository's CI.")
    if changes.get("merge"):
        warn("Merged work is yours, and your next setup runs it: any client can run code as you.")
    if repository.url and not repository.publish:
        say("Without --publish, clones' work stays in this machine's copy, even once merged.")
    if changes.get("sessions"):
        warn("Any client can now go on from your own conversations and uncommitted changes here.")
    if repository.follow and not repository.publish:
        warn("--follow does nothing until publishing is on. Add --publish.")
    if changes.get("reuse_setup") and not repository.reuses_setup:
        warn("--reuse-setup does nothing outside the mode sandboxed.")
    if repository.fallback == agent.name:
        warn(f"{agent.name} is its agent already, so --fallback does nothing. Name another.")
    if protected := protected_folder_warning(Path(repository.path)):
        warn(protected)
    say(f"Try it, with no quota spent: shadowclone-hub repo try {shlex.quote(repository.name)}")
