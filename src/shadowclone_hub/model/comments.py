"""The owner's comments on lines of a clone's work, as an argument of `send`."""

import json
import re
from typing import Any, Literal

import attrs

from shadowclone_hub.base.text import one_line, trimmed
from shadowclone_hub.model.fields import Count, Exact, Form, Prose
from shadowclone_hub.model.refusal import Code, Refusal, invalid

MOST_COMMENTS = 50
_PATH_LENGTH = 1000
# The first number between colons is the line, since a text has colons more often than a path.
_TYPED = re.compile(r"(.+?):\s*([0-9]+(?:\s*-\s*[0-9]+)?)\s*:(.*)", re.DOTALL)
_RANGE = re.compile(r"\s*([0-9]+)\s*-\s*([0-9]+)\s*")
_OLD_SIDES = ("left", "old")  # the first is GitHub's word


@attrs.frozen
class Comment:
    """Words about lines of a file, or with no `line` about the whole file."""

    path: str
    line: int | None  # the last, of a range
    text: str
    start_line: int | None = None
    side: Literal["old", "new"] = "new"  # "old" numbers the lines as they were before the change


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
            first, last = _range_of(entry)
            is_old = trimmed(str(entry.get("side"))).lower() in _OLD_SIDES
            if path and text:
                return Comment(
                    trimmed(path), last, trimmed(text), first, "old" if is_old else "new"
                )
        raise invalid(
            f"Each of `{name}` is {{path, line, text}} or PATH:LINE:TEXT, but one is "
            f"{one_line(ascii(entry), 80)}.",
            name,
        )


def _range_of(entry: dict[str, Any]) -> tuple[int | None, int | None]:
    """Read a comment's first line, if it has several, and its last."""
    given = {key: entry.get(key) for key in ("start_line", "line", "end_line")}
    if isinstance(given["line"], str) and (found := _RANGE.fullmatch(given["line"])):
        given = {"start_line": found[1], "line": found[2]}
    numbers = sorted({n for key, value in given.items() if (n := Count("").read(key, value))})
    return numbers[0] if len(numbers) > 1 else None, numbers[-1] if numbers else None


def _entries(given: object) -> list[object]:
    if isinstance(given, str):
        try:
            given = json.loads(trimmed(given) or "[]")
        except (ValueError, RecursionError):
            return [given]
    return list(given) if isinstance(given, list | tuple) else [given]
