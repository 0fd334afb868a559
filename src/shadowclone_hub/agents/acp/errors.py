"""What an agent's error means. The protocol has a code for a missing login only, so the rest is
read from the error's words."""

import re

from shadowclone_hub.agents.driver import Ended, Json, Outcome, failed, limited
from shadowclone_hub.agents.shapes import shown

_AUTH_REQUIRED = -32000
# Gemini CLI gives the model's HTTP status as the code.
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504, 529)
_LIMITED = re.compile(r"(?i)usage limit|quota")
_TOO_LONG = re.compile(r"(?i)context.?(window|length|overflow)|prompt is too long")
_PASSING = re.compile(
    r"(?i)rate.?limit|too many requests|overloaded|service unavailable|bad gateway"
    r"|internal server error|timed out|fetch failed|network error|socket hang up"
    r"|connection (error|refused|reset)|(unable to|cannot) connect"
    r"|\b(ECONN[A-Z]+|ETIMEDOUT|ENOTFOUND|EAI_AGAIN)\b"
)


def needs_login(error: Json) -> bool:
    """Whether an error says that the agent is not logged in."""
    return error.get("code") == _AUTH_REQUIRED


def words_of(error: Json) -> str:
    """Join an error's message and its data.

    The message is often just "Internal error", with the cause in `data`.
    """
    data = error.get("data")
    details = data if not data or isinstance(data, str) else shown(data)
    return f"{error.get('message')} {details or ''}"[:2000].strip()


def ending_of(error: Json) -> Ended:
    """Say how a turn ended that has this error."""
    words = words_of(error)
    if _LIMITED.search(words):
        return limited(None, words)
    if _TOO_LONG.search(words):
        return failed(words, Outcome.TOO_LONG)
    if error.get("code") in _PASSING_STATUSES or _PASSING.search(words):
        return failed(words, Outcome.PASSING_ERROR)
    return failed(words)
