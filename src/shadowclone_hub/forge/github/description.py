"""A pull request's title and description, in which a clone's words are only text."""

import re

from shadowclone_hub.base.text import one_line
from shadowclone_hub.forge.github.quoting import Mask, beginning, ending
from shadowclone_hub.model.results import Check

# GitHub takes 65,536 characters, and a fence can be as long as what it holds.
_REPORT_LENGTH = 12_000
_OUTPUT_LENGTH = 4000
_BEGIN, _END = "<!-- shadowclone-hub: begin -->", "<!-- shadowclone-hub: end -->"


def section(commit: str, link: str, report: str | None, check: Check | None, mask: Mask) -> str:
    """Our part of the description."""
    parts = [_BEGIN, f"A coding agent wrote this branch, up to {commit}. {link}".rstrip()]
    if words := beginning(report, _REPORT_LENGTH, mask):
        parts += ["### Its report", _code_block(words)]
    if check:
        verdict = "passed" if check.passed else "failed"
        earlier = "" if check.commit == commit else ", which is not the last commit"
        parts.append(f"### The check {verdict} on {check.commit[:12]}{earlier}")
        if output := ending(check.output, _OUTPUT_LENGTH, mask):
            parts.append(_code_block(output))
    else:
        parts.append("### No check was run")
    return "\n\n".join([*parts, _END])


def with_section(body: str, section: str) -> str:
    """Keep whatever people wrote around our part of the description."""
    before, _, rest = body.partition(_BEGIN)
    _, end, after = rest.rpartition(_END)
    return f"{before}{section}{after}" if end else f"{body}\n\n{section}".lstrip()


def inert_title(title: str) -> str:
    """A title has no code blocks, so a space breaks up each mention and issue reference."""
    return re.sub(r"(?i)(@(?=\w)|(#|\bGH-|/issues/|/pull/)(?=\d))", r"\1 ", one_line(title))


def _code_block(text: str) -> str:
    """In a code block GitHub mentions nobody, closes no issue and loads no image."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
