"""The options by which `repo add` and `agent add` give a clone more."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices, one_line, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import warn
from shadowclone_hub.cli.work.typed import typed_path
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.sandbox import parse_host, parse_port, refuse_writable_programs

F = TypeVar("F", bound=Callable[..., Any])

# The lists of a `Repository`, each with the option that replaces it.
LISTS = {
    "allow_hosts": "--allow-host",
    "ports": "--port",
    "readable": "--readable",
    "writable": "--writable",
    "env": "--env",
    "mcp": "--mcp",
    "services": "--service",
    "remembered_hosts": "--remember-host",
    "remembered_commands": "--remember-command",
}


def grant_options(command: F) -> F:
    """Add --env, --readable and --writable to a command."""
    for name, metavar, meaning in (
        ("--writable", "PATH", "Let the sandbox write this."),
        ("--readable", "PATH", "Let the sandbox read this."),
        ("--env", "VAR", "Pass this variable of the hub's environment on."),
    ):
        command = click.option(name, multiple=True, metavar=metavar, help=meaning)(command)
    return command


def parse_grants(typed: Mapping[str, tuple[str, ...]]) -> dict[str, Any]:
    """Parse the lists that were given, by their fields' names.

    An empty value gives an empty list.
    """
    grants = {
        name: tuple(dict.fromkeys(_PARSERS[name](filter(trimmed, values))))
        for name, values in typed.items()
        if values
    }
    refuse_writable_programs(grants.get("writable", ()), os.environ.get("PATH", ""))
    return grants


def command_that_keeps(repository: Repository) -> str:
    """Return the `repo add` that changes nothing. One more option then extends a list."""
    words = ["shadowclone-hub", "repo", "add", str(repository.place)]
    for field, option in LISTS.items():
        for value in getattr(repository, field):
            words += option, str(value)
    return shlex.join(words)


def warn_of_lost_values(
    option: str, before: Sequence[object], now: Sequence[object]
) -> list[object]:
    """Warn of the values that an option took out of its list, and return them.

    Whoever grants one more host seldom means to lose the others. Clearing a list is no mistake.
    """
    lost = [value for value in before if value not in now] if now else []
    if lost:
        warn(f"{option} replaces its whole list, so this took out {choices(map(str, lost))}.")
    return lost


def _words(typed: Iterable[str]) -> list[str]:
    """Split typed values at commas and spaces."""
    return " ".join(map(trimmed, typed)).replace(",", " ").split()


def _hosts(typed: Iterable[str]) -> Iterable[str]:
    return map(parse_host, _words(typed))


def _ports(typed: Iterable[str]) -> Iterable[int]:
    return map(_port, _words(typed))


def _port(word: str) -> int:
    digits = word.lower().removeprefix("localhost").removeprefix("127.0.0.1").removeprefix(":")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 10):
        raise OwnerError(f"{one_line(word)} is not a port. Give --port a number, such as 5432.")
    return parse_port(int(digits))


def _variables(typed: Iterable[str]) -> Iterable[str]:
    """Parse the names of --env, and warn of those that are not set here."""
    for text in typed:
        if "=" in text:  # never shown, since its value may be a secret
            raise OwnerError("--env takes a name, without its value. Export the value instead.")
        for name in trimmed(text).replace(",", " ").replace("$", "").split():
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise OwnerError("--env takes a variable's name, such as NPM_TOKEN.")
            if name not in os.environ:
                warn(f"{name} is not set here. It must be set where the hub or the link runs.")
            yield name


def _paths(typed: Iterable[str]) -> Iterable[str]:
    """Parse paths to show to a sandbox, and refuse those that it must never see."""
    for spelled in map(typed_path, typed):
        path = spelled.resolve()
        home = resources.home()
        if any(map(path.is_relative_to, (home.root, home.work))) or path == Path("/"):
            raise OwnerError(f"{path} is never shown to a sandbox. Name what the clone needs.")
        if Path.home().resolve().is_relative_to(path):
            warn(f"{path} holds your whole home, with its keys and logins.")
        yield from (str(spelled), str(path))  # a symlink, and where it leads


_PARSERS: dict[str, Callable[[Iterable[str]], Iterable[Any]]] = {
    "env": _variables,
    "readable": _paths,
    "writable": _paths,
    "allow_hosts": _hosts,
    "ports": _ports,
}
