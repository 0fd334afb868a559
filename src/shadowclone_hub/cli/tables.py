"""Tables for a terminal: columns as wide as their cells, folded where the window is narrower."""

import itertools
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import click
from rich.cells import cell_len, chop_cells

from shadowclone_hub.base.text import harmless

_PIPED_WIDTH = 240
_GAP = "  "


class Styled(NamedTuple):
    """A cell's text, with the arguments of `click.style` that colour it."""

    text: str
    style: dict[str, Any]


def laid_out(headings: Sequence[str], rows: Iterable[Sequence[str | Styled]]) -> str:
    """Return rows under their headings, as harmless text for stdout."""
    table = [[Styled(heading, {"dim": True}) for heading in headings]]
    table += [[_as_cell(cell) for cell in row] for row in rows]
    widths = _widths(table)
    return "\n".join(line for row in table for line in _lines(row, widths))


def _as_cell(cell: str | Styled) -> Styled:
    text, style = (cell, {}) if isinstance(cell, str) else cell
    return Styled(harmless(text).expandtabs(), style)


def _widths(table: list[list[Styled]]) -> list[int]:
    """Give each column its widest line, and narrow the widest until all fit, down to a heading."""
    least = [len(heading.text) for heading in table[0]]
    widths = [
        max(cell_len(line) for cell in column for line in cell.text.split("\n"))
        for column in zip(*table, strict=True)
    ]
    window = shutil.get_terminal_size().columns if sys.stdout.isatty() else _PIPED_WIDTH
    for _ in range(sum(widths) + len(_GAP) * (len(widths) - 1) - window):
        narrowable = [index for index, width in enumerate(widths) if width > least[index]]
        if not narrowable:
            break
        widths[max(narrowable, key=widths.__getitem__)] -= 1
    return widths


def _lines(row: list[Styled], widths: list[int]) -> Iterator[str]:
    """Yield the lines of one row."""
    columns = [_folded(cell.text, width) for cell, width in zip(row, widths, strict=True)]
    for texts in itertools.zip_longest(*columns, fillvalue=""):
        parts = []
        for cell, text, width in zip(row, texts, widths, strict=True):
            shown = click.style(text, **cell.style) if text and cell.style else text
            parts.append(shown + " " * (width - cell_len(text)))
        yield _GAP.join(parts).rstrip()


def _folded(text: str, width: int) -> Iterator[str]:
    """Break text into lines of at most `width` cells, between words where it can."""
    for paragraph in text.split("\n"):
        line, *words = paragraph.split(" ")
        for word in words:
            if cell_len(line) + 1 + cell_len(word) <= width:
                line += f" {word}"
            else:
                yield from chop_cells(line, width)
                line = word
        yield from chop_cells(line, width) or [""]
