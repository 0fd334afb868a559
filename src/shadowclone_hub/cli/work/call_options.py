"""The options of a command, made from the arguments of its call."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from shadowclone_hub.cli.output import json_option
from shadowclone_hub.cli.work.typed import typed_repository
from shadowclone_hub.model.arguments import ARGUMENTS, Argument
from shadowclone_hub.model.comments import Comments
from shadowclone_hub.model.fields import Choice, Count, Entrants, Flag

F = TypeVar("F", bound=Callable[..., Any])

# A call's help speaks to a model about its user. These speak to the person at the terminal.
_MEANINGS = {
    "commit": "The clone's commit as you saw it; other work is refused.",
    "confirm": "The token that a refusal gave, to go ahead with what it named.",
    "note": "Your own words beside the answer.",
}


def options_of(operation: str, *, but: tuple[str, ...] = ()) -> Callable[[F], F]:
    """Give a command --json, and an option for each optional argument of an operation."""

    def decorate(command: F) -> F:
        """Add the options, in the order that --help shows."""
        command = json_option(command)
        in_help_order = sorted(ARGUMENTS[operation], key=_is_common)
        for argument in reversed(in_help_order):
            if not argument.required and argument.name not in but:
                command = _option(argument)(command)
        return command

    return decorate


def _is_common(argument: Argument) -> bool:
    """Say whether most commands have this argument. --help shows those last."""
    return argument.name in ("node", "request_id", "cursor")


def _option(argument: Argument) -> Callable[[F], F]:
    """Make the click option for one argument of a call."""
    name = argument.name
    form = argument.form
    spellings = (f"--{name.replace('_', '-')}", name)
    meaning = _MEANINGS.get(name, f"{form.help[0].upper()}{form.help[1:]}.")
    if name == "repository":
        return click.option(
            "--repo",
            *spellings,
            callback=lambda _context, _option, typed: typed_repository(typed),
            help=f"{meaning} At a terminal, a folder of it, such as `.`, works too.",
        )
    match form:
        case Flag():
            return click.option(*spellings, is_flag=True, help=meaning)
        case Choice(values=values):
            return click.option(*spellings, metavar=f"[{'|'.join(values)}]", help=meaning)
        case Count():
            return click.option(*spellings, metavar="N", help=meaning)
        case Comments():
            meaning = "A comment on one line, which the agent gets with it. May repeat."
            return click.option(
                "--comment", name, multiple=True, metavar="PATH:LINE:TEXT", help=meaning
            )
        case Entrants():
            return click.option(*spellings, metavar="A,B", help=meaning)
    return click.option(*spellings, help=meaning)
