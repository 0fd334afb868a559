"""A repository's first `repo add`: finding its commands, and the three questions."""

import contextlib
import os
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import attrs
import click
import trio

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.text import choices
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import say, warn
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.forge.origin import remotes
from shadowclone_hub.git.bases import Bases
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.workspaces.finding import FoundCommands, find_commands

FINDABLE = ("setup", "check", "preview")
_QUESTIONS = {
    "publish": "Let clients push clones' branches? Their code then runs in your CI.",
    "merge": "Let clients merge clones' work? That lets any client run code as you.",
}


def not_given(given: Collection[str]) -> list[str]:
    """List the options of the commands that are left to be found."""
    return [option for option in FINDABLE if option not in given]


def complete(repository: Repository, given: Mapping[str, Any], *, asks: bool) -> Repository:
    """Fill in the options of a new repository that were not given, by finding and by asking."""
    findings = _findings(repository)
    retry = "`repo remove` and `repo add` the repository again"
    repository = _with_found(repository, findings, not_given(given), retry)
    answers = _ask(repository, findings, given) if asks and _is_at_a_terminal() else {}
    return attrs.evolve(repository, **answers)


def complete_from_config(repository: Repository, unfound: Collection[str]) -> Repository:
    """Look for those of these commands that it still lacks, as each `link --config` does."""
    wanted = [option for option in unfound if getattr(repository, option) is None]
    if not wanted:
        return repository
    return _with_found(repository, _findings(repository), wanted, "start this node again")


def still_found(repository: Repository, given: Mapping[str, Any]) -> Repository:
    """Take the mark from the commands that were now given, and outside the sandbox drop the rest.

    The owner never agreed to run those with their own rights.
    """
    found = tuple(option for option in repository.found if option not in given)
    if repository.mode == Mode.SANDBOXED or not found:
        return attrs.evolve(repository, found=found)
    for option in found:
        warn(f"A found command runs only in the sandbox, so --{option} is off unless you give it.")
        say(f"  It was: {getattr(repository, option)}")
    cleared: dict[str, Any] = dict.fromkeys(found)
    return attrs.evolve(repository, found=(), **cleared)


def _findings(repository: Repository) -> FoundCommands:
    try:
        return trio.run(_find, repository)
    except Refusal as refusal:  # it can still be added, for clones on another base
        warn(f"No setup, check or preview was looked for. {refusal.message}")
        return FoundCommands()


def _with_found(
    repository: Repository, findings: FoundCommands, wanted: Collection[str], retry: str
) -> Repository:
    """Take the `wanted` commands that were found. `retry` says how to have the rest looked for."""
    if "setup" in wanted or "check" in wanted:
        _name_the_obstacles(findings, retry)
    found: dict[str, Any] = {
        option: command for option, command in findings.commands.items() if option in wanted
    }
    return attrs.evolve(repository, found=(*repository.found, *found), **found)


async def _find(repository: Repository) -> FoundCommands:
    path = Path(repository.path)
    bases = Bases(path, os.environ, resources.home().lock_file("fetch").parent)
    chosen = await bases.default(repository.base, prefers_origin=repository.publish, fetches=False)
    return await find_commands(path, chosen.base.commit, repository.folder, os.environ)


def _name_the_obstacles(findings: FoundCommands, retry: str) -> None:
    for path in findings.unreadable:
        warn(f"{path} cannot be parsed, so it gave no command. Give --setup and --check.")
    for stack, program in findings.missing.items():
        warn(
            f"This project uses {stack}, but {program} is not installed, so its commands are left "
            f"out. Install it, then {retry}."
        )


def _is_at_a_terminal() -> bool:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    # A shell's background job would be stopped by reading. Only its own terminal does that.
    with contextlib.suppress(OSError):
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    return True


def _ask(
    repository: Repository, findings: FoundCommands, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Ask about whatever no option has settled, and return the fields that the answers set."""
    answers: dict[str, Any] = {}
    registries = dict.fromkeys(host for stack in findings.stacks for host in stack.registries)
    hosts = [host for host in registries if host not in repository.allow_hosts]
    if hosts and given.get("allow_hosts") != ():
        question = (
            f"Let clones reach {choices(hosts)} unasked, to add packages? "
            "A clone could also send your code there."
        )
        if click.confirm(question):
            answers["allow_hosts"] = (*repository.allow_hosts, *hosts)
    has_origin = "origin" in trio.run(remotes, Path(repository.path), os.environ)
    for option, question in _QUESTIONS.items():
        if option not in given and (has_origin or option != "publish"):
            answers[option] = click.confirm(question)
    return answers
