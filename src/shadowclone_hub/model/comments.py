"""The owner's comments on lines of a clone's work, as an argument of `send`."""

import json
import re
from typing import Any

import attrs

from shadowclone_hub.base.text import one_line, trimmed
from shadowclone_hub.model.fields import Count, Exact, Form, Prose
from shadowclone_hub.model.refusal import Code, Refusal, invalid

MOST_COMMENTS = 50
_PATH_LENGTH = 1000
# The first number between colons is the line, since a text has colons more often than a path.
_TYPED = re.compile(r"(.+?):\s*([0-9]+)\s*:(.*)", re.DOTALL)


@attrs.frozen
class Comment:
    """Words about one line of a file, or with no `line` about the whole file."""

    path: str
    line: int | None
    text: str


@attrs.frozen
class Comments(Form):
    """A list of `{path, line, text}` or of `PATH:LINE:TEXT`. It may come as a string of JSON."""

    limit: int  # for all their texts together

    def read(self, name: str, given: object) -> tuple[Comment, ...] | None:
        """Return the comments, or None if there is none. Other keys, as a finding has, may stay."""
        entries = _entries(given)
        if len(entries) > MOST_COMMENTS:
            message = f"`{name}` has {len(entries):,} entries, and the limit is {MOST_COMMENTS}."
            raise Refusal(Code.LIMIT, f"{message} Send them in parts.", arguments=[name])
        comments = tuple(self._comment(name, entry) for entry in entries if entry)
        Prose("", self.limit).read(name, "".join(comment.text for comment in comments))
        return comments or None

    def write(self, value: Any) -> list[dict[str, Any]]:
        return [attrs.asdict(comment) for comment in value]

    def schema(self) -> dict[str, Any]:
        types = {"path": "string", "line": "integer", "text": "string"}
        properties = {key: {"type": kind} for key, kind in types.items()}
        return {"type": "array", "items": {"type": "object", "properties": properties}}

    def _comment(self, name: str, entry: object) -> Comment:
        if isinstance(entry, str) and (found := _TYPED.match(entry[: 2 * self.limit])):
            entry = dict(zip(("path", "line", "text"), found.groups(), strict=True))
        if isinstance(entry, dict):
            path = Exact("", _PATH_LENGTH).read("path", entry.get("path"))
            text = Prose("", self.limit).read("text", entry.get("text"))
            line = Count("").read("line", entry.get("line"))
            if path and text:
                return Comment(trimmed(path), line or None, trimmed(text))
        raise invalid(
            f"Each of `{name}` is {{path, line, text}} or PATH:LINE:TEXT, but one is "
            f"{one_line(ascii(entry), 80)}.",
            name,
        )


def _entries(given: object) -> list[object]:
    if isinstance(given, str):
        try:
            given = json.loads(trimmed(given) or "[]")
        except (ValueError, RecursionError):
            return [given]
    return list(given) if isinstance(given, list | tuple) else [given]
