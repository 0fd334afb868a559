"""Writes the parts of the reference that the code defines. Run it with `nox -s docs`.

A page's generated part stands between two marks, and the rest of the page is written by hand.
"""

from pathlib import Path

from manual import commands, settings, tools

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
PARTS = {"commands.md": commands.part, "tools.md": tools.part, "settings.md": settings.part}

BEGIN = "<!-- `nox -s docs` writes what follows from the code. Do not edit it here. -->"
END = "<!-- The generated part ends here. -->"


def fresh(name: str) -> str:
    """Return a page as it should be, with its generated part made from today's code."""
    page = (FOLDER / name).read_text(encoding="utf-8")
    before, after = page[: page.index(BEGIN)], page[page.index(END) :]
    return before + "\n\n".join([BEGIN, *PARTS[name](), after])
