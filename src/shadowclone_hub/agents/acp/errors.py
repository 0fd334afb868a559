"""What an agent's error means.

The protocol has a code for a missing login only, so the rest is read from the error's words.
"""

import re
from datetime import timedelta

from shadowclone_hub.agents.driver import Ended, Json, Outcome, failed, limited
from shadowclone_hub.agents.shapes import shown
from shadowclone_hub.base.clock import utc_now

_AUTH_REQUIRED = -32000
# Gemini CLI gives the model's HTTP status as the code.
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504, 529)
_LIMITED = re.compile(r"(?i)usage limit|quota")
_BY_THE_MINUTE = re.compile(r"(?i)per[ _-]?(minute|second)")
_BY_THE_DAY = re.compile(r"(?i)per[ _-]?day|daily")
_SPAN = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(ms|[dhms])(?:ay|our|in|inute|ec|econd)?s?(?![a-z])")
_WAIT = re.compile(rf"(?:retry|try again|resets?) (?:in|after) (?:{_SPAN.pattern},? ?)+")
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SHORT_WAIT = timedelta(minutes=1)  # a passing error is first resumed after that long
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
        return _ending_at_limit(words)
    if _TOO_LONG.search(words):
        return failed(words, Outcome.TOO_LONG)
    if error.get("code") in _PASSING_STATUSES or _PASSING.search(words):
        return failed(words, Outcome.PASSING_ERROR)
    return failed(words)


def _ending_at_limit(words: str) -> Ended:
    """Tell a rate limit, which some providers also call a quota, from a limit that lasts."""
    wait = _wait_in(words)
    if wait is not None and wait > _SHORT_WAIT:
        return limited(utc_now() + wait, words)
    # Google asks for a wait of seconds even when the day's quota is spent.
    if (wait is not None or _BY_THE_MINUTE.search(words)) and not _BY_THE_DAY.search(words):
        return failed(words, Outcome.PASSING_ERROR)
    return limited(None, words)


def _wait_in(words: str) -> timedelta | None:
    """Read a wait such as "retry in 2.5s" or "reset after 3h12m5s"."""
    found = _WAIT.search(words.lower())
    if found is None:
        return None
    spans = {unit: float(number) for number, unit in _SPAN.findall(found[0])}
    return timedelta(seconds=sum(number * _SECONDS_IN[unit] for unit, number in spans.items()))
