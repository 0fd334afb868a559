"""What a terminal does with a refusal: it asks for the confirmation, or says what to type."""

import contextlib
import sys
from collections.abc import Iterator

import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import harmless
from shadowclone_hub.cli.output import print_json
from shadowclone_hub.cli.work.next_steps import advice_for
from shadowclone_hub.model.quoting import without_data_tags
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.structured import to_structured


def owner_confirms(refusal: Refusal, as_json: bool) -> bool:
    """Ask whether to go ahead, if the refusal has a token and someone is there to ask.

    A no ends the command.
    """
    if not refusal.confirm or as_json or not sys.stdin.isatty():
        return False
    click.echo(harmless(without_data_tags(refusal.risk or refusal.message)), err=True)
    return click.confirm("Go ahead?", err=True, abort=True)


@contextlib.contextmanager
def showing_refusals(as_json: bool) -> Iterator[None]:
    """Print an error as JSON if that was asked for, and add what to type to a refusal."""
    try:
        yield
    except Refusal as refusal:
        if as_json:
            print_json(to_structured(refusal))
        lines = [without_data_tags(refusal.message), *advice_for(refusal)]
        raise OwnerError("\n".join(lines)) from None
    except OwnerError as error:
        from shadowclone_hub.model.node import refusal_for  # which imports trio

        if as_json:
            print_json(to_structured(refusal_for(error)))
        raise
