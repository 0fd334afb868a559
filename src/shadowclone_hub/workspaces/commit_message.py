"""The message of the commit that a save makes of uncommitted work."""

import re
import textwrap

import attrs

from shadowclone_hub.base.text import choices, harmless, one_line

_SUBJECT_LENGTH = 72
_BODY_LENGTH = 4000
_FEWEST_WORDS = 3  # "Done." and "Summary" say nothing
_MARKUP = re.compile(r"^[\s#>*-]+|\*\*")
_SENTENCE_END = re.compile(r"(?<=[.!])\s+")


@attrs.frozen
class Account:
    """What a turn was asked and what its agent last said, with their secrets masked."""

    request: str
    report: str | None = None
    is_complete: bool = True  # or else it was cut short, and its last words are no report


def commit_message(clone_id: str, account: Account | None, installed: list[str]) -> str:
    """Return a message that says what the turn did, and which folders were left out."""
    paragraphs = _about(account) if account else ["Save uncommitted work"]
    closing = f"Clone {clone_id} left this uncommitted in its workspace."
    if installed:
        closing += f" Left out as installed dependencies or caches: {choices(installed)}."
    paragraphs.append(textwrap.fill(closing, _SUBJECT_LENGTH, break_on_hyphens=False))
    return harmless("\n\n".join(paragraphs)) + "\n"


def _about(account: Account) -> list[str]:
    """Return a subject, and the paragraph that follows it if there is more to say."""
    request = account.request.strip().partition("\n")[0] or "Save uncommitted work"
    if not account.is_complete:
        return [one_line(f"Unfinished: {request}", _SUBJECT_LENGTH)]
    report = (account.report or "").replace("\r\n", "\n").strip()
    subject = one_line(_first_statement(report) or request, _SUBJECT_LENGTH)
    if report.rstrip(".") in ("", subject):
        return [subject]
    return [subject, report if len(report) <= _BODY_LENGTH else f"{report[:_BODY_LENGTH]}…"]


def _first_statement(report: str) -> str | None:
    """Return the first sentence that says something and asks nothing, if one comes early."""
    for line in report.split("\n")[:5]:
        for sentence in _SENTENCE_END.split(_MARKUP.sub("", line).strip()):
            if len(sentence.split()) >= _FEWEST_WORDS and not sentence.endswith(("?", ":")):
                return sentence.rstrip(".!")
    return None
