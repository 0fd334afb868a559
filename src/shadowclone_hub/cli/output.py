"""What commands print. Text from elsewhere goes through here, and stays text."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import click

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.data import converter
from shadowclone_hub.base.text import harmless

if TYPE_CHECKING:
    from shadowclone_hub.cli.tables import Styled

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def say(text: str = "") -> None:
    """Print a line, with whatever could act on a terminal spelled out."""
    click.echo(harmless(text))


def warn(text: str) -> None:
    """Print a warning to stderr."""
    click.secho(harmless(f"Warning: {text}"), err=True, fg="yellow")


def print_json(data: object) -> None:
    """Print a value as indented JSON."""
    click.echo(json.dumps(converter.unstructure(data), indent=2))


def print_facts(facts: Iterable[tuple[str, object]]) -> None:
    """Print labels and values in two columns. A fact with no value is left out."""
    rows = [(label, harmless(str(value))) for label, value in facts if value not in (None, "")]
    width = max((len(label) for label, _ in rows), default=0) + 2
    for label, value in rows:
        indented = value.replace("\n", "\n".ljust(1 + width))
        click.echo(click.style(label.ljust(width), dim=True) + indented)


def print_table(headings: Sequence[str], rows: Iterable[Sequence["str | Styled"]]) -> None:
    """Print rows under their headings, with long cells folded."""
    from shadowclone_hub.cli.tables import laid_out

    click.echo(laid_out(headings, rows))


@contextlib.contextmanager
def spinner(text: str, *, wanted: bool = True) -> Iterator[Callable[[str], None]]:
    """Show a spinner if stderr is a terminal, and yield the function that changes its words."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(text)) as status:
        yield lambda words: status.update(Text(words))


def ago(moment: datetime | None) -> str:
    """Word a past moment, such as "5 min ago"."""
    if moment is None:
        return "never"
    span = _span((utc_now() - moment).total_seconds())
    return f"{span} ago" if span else "just now"


def ahead(moment: datetime) -> str:
    """Word a coming moment, such as "in 2 h"."""
    return f"in {_span((moment - utc_now()).total_seconds()) or 'a moment'}"


def _span(seconds: float) -> str | None:
    """Word a time span in its largest whole unit, or return None if it is under a minute."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit}"
    return None
