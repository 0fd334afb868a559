"""What a review found, and how that is read from its last message."""

import json
import re
from collections.abc import Callable

import attrs
from attrs.validators import in_

from shadowclone_hub.base.data import parsing
from shadowclone_hub.base.text import well_formed
from shadowclone_hub.model import bounded
from shadowclone_hub.model.sizes import clip

SEVERITIES = ("high", "medium", "low")
FORMAT = (
    'a fenced `json` block that holds a list of {"path", "line", "severity", "text"}: the path '
    "from the top of the repository, the line's number in that file as it is now, a severity of "
    "high, medium or low, and what is wrong and why. The list is empty if you found nothing."
)
_TEXT_SIZE = 2000
# A string of JSON has no line break, so no fence inside one begins a line.
_OPENING = re.compile(r"^[ \t]*(?:```+|~~~+)[ \t]*json[ \t\r]*$", re.IGNORECASE | re.MULTILINE)
_CLOSING = re.compile(r"^[ \t]*(?:```+|~~~+)[ \t\r]*$", re.MULTILINE)


def _text(text: str) -> str:
    return clip(text, _TEXT_SIZE)


@attrs.frozen(kw_only=True)
class Finding:
    """One fault that a review found. With no `line` it is about the whole file."""

    path: str = bounded.line(600)
    line: int | None = bounded.optional_count()
    severity: str = attrs.field(validator=in_(SEVERITIES))
    text: str = attrs.field(converter=_text)

    def __str__(self) -> str:
        line = f":{self.line}" if self.line else ""
        return f"[{self.severity}] {self.path}{line}: {self.text}"


def has_json_block(message: str) -> bool:
    """Say whether a message has a fenced `json` block, readable or not."""
    return bool(_OPENING.search(message))


def without_json_block(message: str) -> str:
    """Take the block of findings out of a message. One that was cut short runs to the end."""
    openings = list(_OPENING.finditer(message))
    if not openings:
        return message
    closing = _CLOSING.search(message, openings[-1].end())
    after = message[closing.end() :] if closing else ""
    return f"{message[: openings[-1].start()].rstrip()}{after}".strip()


@parsing()
def findings_in(message: str, workspace: str, mask: Callable[[str], str]) -> tuple[Finding, ...]:
    """Read a message's last `json` block, the gravest finding first, or raise `Malformed`."""
    *_, opening = _OPENING.finditer(message)
    try:
        data, _ = json.JSONDecoder().raw_decode(message[opening.end() :].lstrip())
    except RecursionError:
        raise ValueError("the findings are nested too deeply") from None
    entries = data["findings"] if isinstance(data, dict) else data
    if not isinstance(entries, list):
        raise ValueError("the findings must be a list")
    findings = [_finding(entry, workspace, mask) for entry in entries]
    return tuple(sorted(findings, key=lambda each: SEVERITIES.index(each.severity)))


def _finding(entry: dict[str, object], workspace: str, mask: Callable[[str], str]) -> Finding:
    path = _words(entry["path"]).removeprefix(f"{workspace}/").removeprefix("./")
    first_line = str(entry.get("line") or 0).partition("-")[0]
    return Finding(
        path=mask(path),
        line=int(first_line) or None,
        severity=_words(entry["severity"]).lower(),
        text=mask(_words(entry["text"])),
    )


def _words(value: object) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise ValueError("a finding needs its path, its severity and its text")
    return well_formed(value).strip()
