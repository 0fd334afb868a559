"""What the owner's answers mean. No I/O."""

from shadowclone_hub.base.text import trimmed
from shadowclone_hub.clones.records import OpenQuestion
from shadowclone_hub.model.results import QuestionKind

ALLOW = "allow"
ALWAYS = "always"
DENY = "deny"
PERMISSION_OPTIONS = (ALLOW, ALWAYS, DENY)
APPROVE = "approve"

_YES = ("yes", "y", "ok", "approve", "allow")
_SYNONYMS = {
    QuestionKind.PERMISSION: {**dict.fromkeys(_YES, ALLOW), "no": DENY, "n": DENY},
    QuestionKind.PLAN: dict.fromkeys((*_YES, "approved"), APPROVE),
}


def option_meant(answer: str, question: OpenQuestion) -> str:
    """The option that an answer spells, however a phone capitalised it; else the answer."""
    spelled = _plain(answer)
    matches = [option for option in question.options if _plain(option) == spelled]
    if len(matches) == 1:
        return matches[0]
    return _SYNONYMS.get(question.kind, {}).get(spelled, answer)


def _plain(words: str) -> str:
    return trimmed(trimmed(words).rstrip(".!")).casefold()
