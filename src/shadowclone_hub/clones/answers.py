"""What the owner's answers mean. Words that do not clearly allow never do. No I/O."""

import re

from shadowclone_hub.base.text import folded, trimmed
from shadowclone_hub.clones.records import OpenQuestion
from shadowclone_hub.model.results import QuestionKind

ALLOW = "allow"
ALWAYS = "always"
REMEMBER = "remember"
DENY = "deny"
ALLOWING = (ALLOW, ALWAYS, REMEMBER)  # from the narrowest to the widest
PERMISSION_OPTIONS = (*ALLOWING, DENY)
APPROVE = "approve"

_YES = ("yes", "y", "yeah", "yep", "ok", "okay", "approve", "approved", "allow", "allowed")
_NO = ("no", "n", DENY)
_FILLERS = ("and", "it", "please", "thanks")
_PAUSE = r"[\s,;:.!\u2013\u2014-]+"
_PRAISE = (
    r"approved?|i approve|lgtm|go ahead|go for it|(?:looks|sounds) (?:good|great|fine)(?: to me)?"
)
_APPROVAL = re.compile(
    rf"(?:(?:{'|'.join(_YES)}){_PAUSE})?(?:{_PRAISE})"
    r"(?:\Z|\s*[,;:.!\n\u2013\u2014]|\s+(?:-|but|and)\s)(?P<rest>.*)",
    re.DOTALL,
)
# Phrases that say no more than "yes".
_GO_ON = re.compile(r"\b(?:go ahead|go for it|go on|do it|of course|sure|proceed)\b")
# After praise, only an instruction is a note. "I disagree" is none.
_INSTRUCTION = re.compile(
    r"(?:(?:but|and|also|just|please|do)[\s,]+)*(?:add|avoid|call|change|document|drop|fix|include"
    r"|keep|leave|make|mention|move|name|prefer|put|remove|rename|run|set|skip|test|update|use"
    r"|write|thanks|thank you)\b"
)
# Even in an instruction, any of these may mean "but do not begin".
_RESERVATION = re.compile(
    r"\?|n['\u2019]t\b|\b(?:no|not|nope|dont|cannot|never|nothing|wait\w*|hold|pause|stop|cancel"
    r"|abort|scrap|first|before|after|until|once|when|yet|later|tomorrow|tonight|if|unless|think"
    r"|\w*plan\w*|propos\w+|revis\w+|rethink|reconsider|redo|rework|again|another|instead|rather"
    r"|show|explain|tell|ask|let me|why|what|how|wrong|reject\w*|den(?:y|ied)|kidding)\b"
)


def option_meant(answer: str, question: OpenQuestion) -> str:
    """Return the option that an answer spells, however a phone typed it, or else the answer."""
    if question.kind == QuestionKind.PERMISSION:
        return _verdict(answer) or answer
    if question.kind == QuestionKind.PLAN:
        return APPROVE if _verdict(answer) == ALLOW or _after_praise(answer) == "" else answer
    if option := _option(answer, question):
        return option
    parts = answer.splitlines() if "\n" in trimmed(answer) else answer.split(",")
    chosen = [_option(part, question) for part in parts if trimmed(part)]
    if question.multiple and chosen and all(chosen):
        return ", ".join(dict.fromkeys(map(str, chosen)))  # as Claude Code joins them
    return answer


def approves_with_a_remark(answer: str) -> bool:
    """Say whether words clearly approve a plan and go on, as in "Looks good, but call it x"."""
    rest = _after_praise(answer)
    return bool(rest and _INSTRUCTION.match(rest) and not _RESERVATION.search(rest))


def _verdict(answer: str) -> str | None:
    """Return the widest of words that all allow, or `DENY` for words that all deny."""
    words = set(re.split(_PAUSE, _GO_ON.sub("yes", _plain(answer)))) - {"", *_FILLERS}
    if not words:
        return None
    if words <= {*_NO}:
        return DENY
    if words <= {*_YES, *ALLOWING} or words - {*_YES} == {"once"}:
        return next((each for each in reversed(ALLOWING) if each in words), ALLOW)
    return None


def _after_praise(answer: str) -> str | None:
    found = _APPROVAL.fullmatch(_plain(answer))
    return found["rest"].strip() if found else None


def _option(words: str, question: OpenQuestion) -> str | None:
    matches = [option for option in question.options if _plain(option) == _plain(words)]
    matches = matches or [o for o in question.options if folded(_plain(o)) == folded(_plain(words))]
    return matches[0] if len(matches) == 1 else None


def _plain(words: str) -> str:
    return trimmed(trimmed(words).rstrip(".!")).casefold()
