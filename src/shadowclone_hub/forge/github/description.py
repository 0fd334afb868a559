"""A pull request's title and description, in which a clone's words act on nothing."""

from collections.abc import Mapping

from shadowclone_hub.base.text import counted, one_line
from shadowclone_hub.forge.github.markdown import BEFORE_REFERENCE, code_block, inert
from shadowclone_hub.forge.github.quoting import beginning, ending
from shadowclone_hub.forge.unattended import Mask
from shadowclone_hub.model.results import Check

# GitHub takes 65,536 characters, and a block's backticks can be as long as what it holds.
_REPORT_LENGTH = 12_000
_ESCAPED_LENGTH = 20_000  # of one report
_ALL_REPORTS_LENGTH = 42_000
_OUTPUT_LENGTH = 4000
_BEGIN = "<!-- shadowclone-hub: begin -->"
_END = "<!-- shadowclone-hub: end -->"


def section(
    commit: str, link: str, reports: Mapping[int, str], check: Check | None, mask: Mask
) -> str:
    """Write our part of the description: the reports of the clone's turns, and its check."""
    parts = [_BEGIN, f"A coding agent wrote this branch, up to {commit}. {link}".rstrip()]
    if reports:
        parts += _story(reports, mask)
    if check:
        verdict = "passed" if check.passed else "failed"
        earlier = "" if check.commit == commit else ", which is not the last commit"
        parts.append(f"### The check {verdict} on {check.commit[:12]}{earlier}")
        if output := ending(check.output, _OUTPUT_LENGTH, mask):
            parts.append(code_block(output))
    else:
        parts.append("### No check was run")
    return "\n\n".join([*parts, _END])


def with_section(body: str, section: str) -> str:
    """Put our part into a description, and keep whatever people wrote around it."""
    before, _, rest = body.partition(_BEGIN)
    _, end, after = rest.rpartition(_END)
    if end:
        return f"{before}{section}{after}"
    # A beginning that has lost its end would pair with the new one, around what people wrote.
    return f"{body.replace(_BEGIN, '')}\n\n{section}".lstrip()


def inert_title(title: str) -> str:
    """Break up each mention and issue reference with a space, since a title has no code blocks."""
    return BEFORE_REFERENCE.sub(r"\g<0> ", one_line(title))


def _story(reports: Mapping[int, str], mask: Mask) -> list[str]:
    """Return the first report, and below it the newest of the later ones that fit."""
    first, *later = sorted(reports)
    opening = f"### Its report\n\n{_rendered(reports[first], mask)}"
    room = _ALL_REPORTS_LENGTH - len(opening)
    turns: list[str] = []
    for number in reversed(later):
        turn = f"### Turn {number}\n\n{_rendered(reports[number], mask)}"
        room -= len(f"\n\n{turn}")
        if room < 0:
            turns.append(f"### {counted(len(later) - len(turns), 'turn')} did not fit here")
            break
        turns.append(turn)
    return [opening, *reversed(turns)]


def _rendered(report: str, mask: Mask) -> str:
    """Return as much of a report as fits once it is escaped."""
    length = _REPORT_LENGTH
    while len(text := inert(beginning(report, length, mask))) > _ESCAPED_LENGTH:
        length //= 2
    return text
