"""Lets a clone's Markdown render on GitHub, where it must act on nothing.

Code is kept letter for letter, since GitHub finds no mention or reference in it. That is safe only
if GitHub takes for code just what we do, so whatever could make it disagree is escaped.
"""

import re
from collections.abc import Iterator

# What comes just before a mentioned name, or before the number of an issue.
BEFORE_REFERENCE = re.compile(r"(?i)@(?=[\w\\])|(#|(?<![a-z])GH\\?-|/(issues|pull)\\?/)(?=\d)")

_ZERO_WIDTH_SPACE = "&#8203;"
_FENCE = re.compile(r"(?P<indent>[ \t]*)(?P<marks>`{3,}(?=[^`]*$)|~{3,})\s*(?P<language>[\w+-]*)")
_PIECE = re.compile(
    r"""
    \\[!-/:-@\[-`{-~]  # an escape
    | (?i:://|www\.)[^\s`]*`\S*  # an address, which would swallow the backtick
    | (?<!`)(?P<ticks>``?)(?!`)(?P<code>.+?)(?<!`)(?P=ticks)(?!`)
    | \]\([^\s()`<>"'\\]*\)  # a link's plain target, which can hide no backtick
    | \](?=[(:]) | !(?=\[) | [`<] | ~{3,} | &(?=\#?\w+;)
    """,
    re.VERBOSE,
)


def inert(text: str) -> str:
    """Return Markdown that mentions nobody, closes no issue, and has no image or HTML."""
    return "\n".join(_blocks(iter(text.split("\n"))))


def code_block(text: str, language: str = "text") -> str:
    """Wrap text in a code block that nothing in it can close."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    backticks = "`" * max(3, longest_run + 1)
    return f"{backticks}{language}\n{text}\n{backticks}"


def _blocks(lines: Iterator[str]) -> Iterator[str]:
    """Yield each line of prose, and each code block at the margin, where it is one for certain."""
    for line in lines:
        fence = _FENCE.match(line)
        if fence is None:
            yield _prose(line)
            continue
        code = []
        for inner in lines:
            marks = inner.strip()
            if marks.startswith(fence["marks"]) and len(set(marks)) == 1:
                break
            code.append(inner.removeprefix(fence["indent"]))
        yield code_block("\n".join(code), fence["language"])


def _prose(line: str) -> str:
    parts = []
    words = ""
    position = 0
    for piece in _PIECE.finditer(line):
        words += line[position : piece.start()]
        position = piece.end()
        # In a table, a bar would end the cell, and leave a backtick to pair with a later one.
        if piece["code"] and "|" not in piece["code"]:
            parts += [_without_references(words), piece[0]]
            words = ""
        else:
            words += _escaped(piece[0])
    return "".join([*parts, _without_references(words + line[position:])])


def _escaped(piece: str) -> str:
    if piece.startswith("\\"):
        return piece
    if piece.startswith("]("):
        return piece.replace("&", "&amp;")
    return re.sub(r"[\\`<&!~\]]", r"\\\g<0>", piece)


def _without_references(words: str) -> str:
    return BEFORE_REFERENCE.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", words)
