"""Turns the words of a help text into Markdown."""

import re
import textwrap
from collections.abc import Iterable, Sequence

# Code that is marked already, or else an option or a variable, which help texts leave bare.
_CODE = re.compile(r"`[^`]*`|(?<![\w-])--[a-z][a-z-]*|\$[A-Z_]+|'\*[^']*'|\b[A-Z]+(?:_[A-Z]+)+")


def prose(text: str) -> str:
    """Put a text on one line, with its options and variables marked as code."""
    return _CODE.sub(lambda found: f"`{found[0].strip('`')}`", " ".join(text.split()))


def paragraph(text: str) -> str:
    """Wrap a text as the pages that are written by hand are."""
    return textwrap.fill(prose(text), 100, break_on_hyphens=False, break_long_words=False)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Make a table, in whose cells a bar stays text."""
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )
