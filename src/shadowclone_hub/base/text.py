"""Decodes text from elsewhere, and keeps it harmless in a terminal, a page or a log line."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path

_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f"  # controls, which include the start of a terminal escape
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # bidi marks, which reorder what is shown
    r"\u200b\u2028\u2029\ufeff\U000e0000-\U000e007f"  # separators and characters that hide
    r"\ud800-\udfff]"  # halves of a pair, which no encoder takes
)
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff\u200b"
_MOST_CHOICES = 20
# For colours and the cursor, for titles and links, and for character sets.
_TERMINAL_CODES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)|[()][0-9A-B])")


def decode(data: bytes, errors: str = "replace") -> str:
    """Decode UTF-8, without the byte order mark that some editors put first."""
    return data.decode("utf-8-sig", errors)


def decode_utf8_or_16(data: bytes, errors: str = "replace") -> str:
    """Decode UTF-16 if its byte order mark comes first, as from PowerShell, and else UTF-8."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors)
    return decode(data, errors)


def read_text_file(path: Path, errors: str = "replace") -> str:
    """Read a UTF-8 file that a person may have edited, without a byte order mark or CRLF."""
    return path.read_text("utf-8-sig", errors)


def harmless(text: str) -> str:
    """Spell out each character that could act on a display or hide from a reader."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def without_terminal_codes(text: str) -> str:
    """Drop the codes by which a program colours its output or moves the cursor."""
    return _TERMINAL_CODES.sub("", text)


def one_line(text: str, limit: int = 200) -> str:
    """Make text one harmless line of at most `limit` characters."""
    words = text.split(maxsplit=limit)
    line = harmless(" ".join(words)[: limit + 1])
    return line if len(line) <= limit else line[: limit - 1] + "…"


def well_formed(text: str) -> str:
    """Replace the lone surrogates that JSON and file names can carry."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def trimmed(text: str) -> str:
    """Drop what copying and pasting adds around a value."""
    return text.strip(_PADDING)


def counted(count: int, noun: str) -> str:
    """Write a number with its noun, as in "1 file" or "2 files"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def choices(names: Iterable[str]) -> str:
    """List names for a message, in order and not too many."""
    known = sorted(set(names))
    listed = ", ".join(known[:_MOST_CHOICES]) or "none"
    more = len(known) - _MOST_CHOICES
    return f"{listed} and {more} more" if more > 0 else listed
