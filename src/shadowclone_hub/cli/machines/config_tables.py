"""Reads a TOML file as people save it, and its tables with errors that name the key."""

import contextlib
import difflib
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from shadowclone_hub.base.causes import explain_os_error
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import NOT_TEXT, exact_text, one_line, trimmed

_MOST_BYTES = 1024 * 1024


def read_toml(file: Path) -> dict[str, Any]:
    """Parse a file in UTF-8 or UTF-16, or raise `OwnerError`."""
    try:
        with file.open("rb") as stream:
            data = stream.read(_MOST_BYTES + 1)
    except OSError as error:
        raise OwnerError(f"It cannot be read: {error.strerror}.") from None
    if len(data) > _MOST_BYTES:
        raise OwnerError("It is over 1 MiB, which is the limit for a config.")
    text = exact_text(data)
    if text is None:
        raise OwnerError(f"It is {NOT_TEXT}")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise OwnerError(f"It is not TOML: {one_line(str(error))}.") from None


@contextlib.contextmanager
def at(place: object) -> Iterator[None]:
    """Put a place in front of an error of the block, such as the file or the key."""
    try:
        yield
    except OwnerError as error:
        raise OwnerError(f"{place}: {error}") from None
    except OSError as error:  # from a path that the file names
        raise OwnerError(f"{place}: {explain_os_error(error)}") from None


class Table:
    """One table of a config. In its keys, case, spaces around them, and - for _ do not matter."""

    def __init__(self, values: object, known: Collection[str]) -> None:
        if not isinstance(values, Mapping):
            raise OwnerError("It must be a table of keys and values.")
        self._values: dict[str, object] = {}
        for typed, value in values.items():
            key = trimmed(typed).lower().replace("-", "_")
            if key not in known:
                close = difflib.get_close_matches(key[:40], known, 1)
                guess = f" Did you mean {close[0]}?" if close else ""
                keys = ", ".join(sorted(known))
                raise OwnerError(f"No key is named {one_line(typed)}.{guess} The keys: {keys}.")
            if key in self._values:
                raise OwnerError(f"{key} is given twice. Take one out.")
            self._values[key] = value

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def value(self, key: str, default: object = None) -> object:
        """Return a value as TOML gave it."""
        return self._values.get(key, default)

    def text(self, key: str) -> str:
        """Return a string without the spaces around it, which is empty if the key is missing."""
        value = self._values.get(key, "")
        if not isinstance(value, str) or "\0" in value:
            raise OwnerError(f"{key} must be text, in quotes.")
        return trimmed(value)

    def flag(self, key: str) -> bool:
        """Return a value that is true or false."""
        value = self._values[key]
        if not isinstance(value, bool):
            raise OwnerError(f"{key} must be true or false, without quotes.")
        return value

    def words(self, key: str) -> tuple[str, ...]:
        """Return a list of strings or whole numbers as text. A lone one counts as a list."""
        value = self._values.get(key, [])
        items = value if isinstance(value, list) else [value]
        if not all(type(item) in (str, int) and "\0" not in str(item) for item in items):
            raise OwnerError(f'{key} must be a list, such as ["one", "two"].')
        return tuple(map(str, items))

    def entries(self, key: str) -> list[object]:
        """Return the tables that `[[key]]` began."""
        value = self._values.get(key, [])
        if not isinstance(value, list):
            raise OwnerError(f"Begin each of the {key} with [[{key}]], in double brackets.")
        return value
