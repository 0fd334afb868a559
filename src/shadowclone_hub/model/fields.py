"""The forms that an argument can have. Each reads what a client sent, and gives its own schema.

Models are sloppy, so whatever loses nothing is converted, and an empty value is an absent one.
"""

import base64
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from shadowclone_hub.base.text import choices, one_line, trimmed, well_formed
from shadowclone_hub.model.refusal import Code, Refusal, invalid

_NAME_LENGTH = 200
_YES_OR_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@attrs.frozen
class Form:
    """The form of one argument. `help` says what it means, to a model and in --help."""

    help: str
    # It is in a call's params even when it has its default.
    always_sent: bool = attrs.field(default=False, kw_only=True)
    # An operation that does not take it is refused, since a notice would come too late.
    essential: bool = attrs.field(default=False, kw_only=True)

    def read(self, name: str, given: object) -> Any:
        """Return the value for the call, or None if the argument is absent. Refuse a bad one."""
        text = _string(name, given)
        return self._parse(name, text) if trimmed(text) else None

    def write(self, value: Any) -> object:
        """Return the JSON that `read` turns into this value again."""
        return value

    def schema(self) -> dict[str, Any]:
        """Return the argument's JSON Schema, without its description."""
        return {"type": "string"}

    def _parse(self, name: str, text: str) -> Any:
        raise NotImplementedError


@attrs.frozen
class Exact(Form):
    """Text whose case and padding count, such as a path."""

    limit: int = _NAME_LENGTH

    def _parse(self, name: str, text: str) -> str:
        if "\0" in text:
            raise invalid(f"`{name}` may not hold a NUL character.", name)
        return _bounded(name, text, self.limit)


class Name(Exact):
    """Text whose padding does not count, such as a branch."""

    def _parse(self, name: str, text: str) -> str:
        return super()._parse(name, trimmed(text))


class Caseless(Name):
    """Text whose case and padding do not count, such as an id."""

    def _parse(self, name: str, text: str) -> str:
        return super()._parse(name, text.lower())


class FileName(Name):
    """The name of a file, with no folder before it."""

    def _parse(self, name: str, text: str) -> str:
        text = super()._parse(name, text)
        if text in (".", "..") or re.search(r"[/\\\x00-\x1f\x7f]", text):
            raise invalid(f"`{name}` must be a plain file name, such as photo.jpg.", name)
        if len(text.encode()) > self.limit:
            raise Refusal(
                Code.LIMIT, f"`{name}` may have {self.limit} bytes. Shorten it.", arguments=[name]
            )
        return text


@attrs.frozen
class Prose(Form):
    """Free text, whose line ends become newlines."""

    limit: int

    def _parse(self, name: str, text: str) -> str:
        text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        return _bounded(name, text, self.limit)


class Script(Name):
    """A shell command, whose line ends become newlines."""

    def _parse(self, name: str, text: str) -> str:
        return super()._parse(name, text.replace("\r\n", "\n"))


@attrs.frozen
class Choice(Form):
    """One of a few words, in any case."""

    values: Sequence[str]

    def write(self, value: Any) -> str:
        return str(value)

    def schema(self) -> dict[str, Any]:
        return {"type": "string", "enum": [str(value) for value in self.values]}

    def _parse(self, name: str, text: str) -> str:
        known: Mapping[str, str] = {str(value): value for value in self.values}
        chosen = known.get(trimmed(text).lower())
        if chosen is None:
            raise invalid(f"`{name}` must be one of: {choices(known)}.", name)
        return chosen


class Flag(Form):
    """True or false, which may come as yes, no, 1 or 0."""

    def schema(self) -> dict[str, Any]:
        return {"type": "boolean"}

    def _parse(self, name: str, text: str) -> bool:
        value = _YES_OR_NO.get(trimmed(text).lower())
        if value is None:
            raise invalid(f"`{name}` must be true or false.", name)
        return value


@attrs.frozen
class Seconds(Form):
    """A time to wait. More than `most` counts as `most`, and so does true."""

    most: float

    def schema(self) -> dict[str, Any]:
        return {"type": "number"}

    def _parse(self, name: str, text: str) -> float:
        text = _bounded(name, trimmed(text).lower(), _NAME_LENGTH)
        if text in ("true", "false"):
            return float(self.most if text == "true" else 0)
        try:
            wanted = float(text.removesuffix("s"))
        except ValueError:
            wanted = math.nan
        if math.isnan(wanted):
            raise invalid(f"`{name}` must be seconds, from 0 to {self.most}.", name)
        return float(min(max(wanted, 0), self.most))


class Count(Form):
    """A whole number that is not negative."""

    def schema(self) -> dict[str, Any]:
        return {"type": "integer"}

    def _parse(self, name: str, text: str) -> int | None:
        if found := re.fullmatch(r"([0-9]{1,15})(\.0)?", trimmed(text)):
            return int(found[1])
        raise invalid(f"`{name}` must be a whole number, such as 12.", name)


class Ordinal(Count):
    """A number as GitHub writes it. Some models fill a number that they do not need with 0."""

    def _parse(self, name: str, text: str) -> int | None:
        return super()._parse(name, trimmed(text).removeprefix("#")) or None


class Entrants(Form):
    """A list of `AGENT` or `AGENT:MODEL`. It may come as one string, with commas or as JSON."""

    def read(self, name: str, given: object) -> tuple[str, ...] | None:
        """Return the entries, or None if there is none."""
        if not isinstance(given, list | tuple):
            text = trimmed(_string(name, given))
            if text.startswith("[") and text.endswith("]"):
                text = text[1:-1].replace('"', "")
            given = text.split(",")
        entries = (Name("").read(name, entry) for entry in given)
        return tuple(self._parse(name, entry) for entry in entries if entry) or None

    def write(self, value: Any) -> list[str]:
        return list(value)

    def schema(self) -> dict[str, Any]:
        return {"type": "array", "items": {"type": "string"}}

    def _parse(self, name: str, text: str) -> str:
        agent, _, model = map(trimmed, text.partition(":"))
        if not agent:
            message = f"Each of `{name}` is AGENT or AGENT:MODEL, but one is {one_line(text)}."
            raise invalid(message, name)
        entrant = f"{agent.lower()}:{model}" if model else agent.lower()
        return _bounded(name, entrant, _NAME_LENGTH)


@attrs.frozen
class Base64(Form):
    """Bytes, as either kind of base64 or as a data: URL."""

    most_bytes: int

    def write(self, value: Any) -> str:
        return base64.b64encode(value).decode()

    def _parse(self, name: str, text: str) -> bytes | None:
        text = re.sub(r"^data:[^,]{0,100};base64,", "", trimmed(text))
        text = "".join(text.split()).rstrip("=")
        padded = text.ljust(math.ceil(len(text) / 4) * 4, "=")
        try:
            data = base64.b64decode(padded, altchars="-_", validate=True)
        except ValueError:
            raise invalid(f"`{name}` must be base64.", name) from None
        if len(data) > self.most_bytes:
            raise Refusal(
                Code.LIMIT,
                f"`{name}` holds {len(data):,} bytes, and the limit is {self.most_bytes:,}. "
                "Send the file in parts, each with its `offset`.",
                arguments=[name],
            )
        return data or None


def _string(name: str, given: object) -> str:
    """Return a JSON value as text, or refuse a list or an object."""
    match given:
        case None:
            return ""
        case bool() | int() | float():
            return str(given).lower()
        case str():
            return well_formed(given)
        case _:
            raise invalid(f"`{name}` must be a string, not a list or an object.", name)


def _bounded(name: str, text: str, limit: int) -> str:
    """Return the text, or refuse it if it is longer than `limit`."""
    if len(text) > limit:
        raise Refusal(
            Code.LIMIT,
            f"`{name}` has {len(text):,} characters, and the limit is {limit:,}. Shorten it.",
            arguments=[name],
        )
    return text
