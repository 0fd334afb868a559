"""Decodes text from elsewhere, and keeps it harmless in a terminal, a page or a log line."""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f"  # controls, which include the start of a terminal escape
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # bidi marks, which reorder what is shown
    r"\u200b\u2028\u2029\ufeff\U000e0000-\U000e007f"  # separators and characters that hide
    r"\ud800-\udfff]"  # halves of a pair, which no encoder takes
)
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff\u200b"
# A phone's keyboard puts these in for the plain ones, and a phone's user cannot tell them apart.
_TYPOGRAPHIC = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010\u2013\u2014", "'''\"\"---")
NOT_TEXT = "not UTF-8, nor UTF-16 with a byte order mark. Save it as UTF-8."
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


def exact_text(data: bytes) -> str | None:
    """Decode what a person has saved, or return None if it would be garbled."""
    try:
        text = decode_utf8_or_16(data, "strict")
    except UnicodeError:
        return None
    return None if "\0" in text else text  # UTF-16 with no mark, UTF-32, or no text at all


def read_text_file(path: Path, errors: str = "replace") -> str:
    """Read a file that a person may have edited, without a byte order mark or CRLF."""
    return re.sub(r"\r\n?", "\n", decode_utf8_or_16(path.read_bytes(), errors))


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


def appearance(text: str) -> str:
    """Return what all spellings that look the same have in common, such as both forms of é."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHIC)


def folded(text: str) -> str:
    """Return the `appearance` of text, whatever its letter case."""
    return appearance(text).casefold()


def lookalike(typed: str, names: Iterable[str]) -> str | None:
    """Return the file name that was typed, or else the only one that is shown like it."""
    names = set(names)
    if typed in names:
        return typed
    wanted = _as_shown(typed)
    alike = [name for name in names if _as_shown(name) == wanted]
    return alike[0] if len(alike) == 1 else None


def _as_shown(name: str) -> str:
    return appearance(harmless(name.replace("\n", "\\n")))


def counted(count: int, noun: str) -> str:
    """Write a number with its noun, as in "1 file" or "2 files"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def choices(names: Iterable[str]) -> str:
    """List names for a message, in order and not too many."""
    known = sorted(set(names))
    listed = ", ".join(known[:_MOST_CHOICES]) or "none"
    more = len(known) - _MOST_CHOICES
    return f"{listed} and {more} more" if more > 0 else listed
