"""A pull request's title and description, in which a clone's words are only text."""

import re

from shadowclone_hub.base.text import one_line
from shadowclone_hub.forge.github.quoting import beginning, ending
from shadowclone_hub.forge.unattended import Mask
from shadowclone_hub.model.results import Check

# GitHub takes 65,536 characters, and a block's backticks can be as long as what it holds.
_REPORT_LENGTH = 12_000
_OUTPUT_LENGTH = 4000
_BEGIN = "<!-- shadowclone-hub: begin -->"
_END = "<!-- shadowclone-hub: end -->"


def section(commit: str, link: str, report: str | None, check: Check | None, mask: Mask) -> str:
    """Write our part of the description: the clone's report, and its check."""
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
    """Put our part into a description, and keep whatever people wrote around it."""
    before, _, rest = body.partition(_BEGIN)
    _, end, after = rest.rpartition(_END)
    return f"{before}{section}{after}" if end else f"{body}\n\n{section}".lstrip()


def inert_title(title: str) -> str:
    """Break up each mention and issue reference with a space, since a title has no code blocks."""
    return re.sub(r"(?i)(@(?=\w)|(#|\bGH-|/issues/|/pull/)(?=\d))", r"\1 ", one_line(title))


def _code_block(text: str) -> str:
    """Wrap text in a code block, where it mentions nobody, closes no issue and loads no image."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    backticks = "`" * max(3, longest_run + 1)
    return f"{backticks}text\n{text}\n{backticks}"
