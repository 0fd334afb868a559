"""What the error of a turn means."""

import re
from datetime import UTC, datetime, timedelta

from shadowclone_hub.agents.driver import (
    Ended,
    Json,
    Outcome,
    UnreadableMessage,
    failed,
    limited,
    logged_out,
)
from shadowclone_hub.agents.shapes import count, object_at, text_at

_PASSING = ("rateLimitExceeded", "serverOverloaded", "internalServerError", "flexUnavailable")
_PASSING_WORDS = re.compile(
    r"stream disconnected|timed out|error sending request"
    r"|Failed to refresh token"  # a refresh token that is refused for good is `unauthorized`
    r"|network policy is unavailable"  # seen right after a refresh in the middle of a turn
)
_RESET = re.compile(r"again at (?:(\w{3}) (\d\d?)\w\w, (\d{4}) )?(\d\d?):(\d\d) ([AP])M")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def ending_of(error: Json, resets_at: datetime | None, login_remedy: str) -> Ended:
    """Say how a turn ended that has this error.

    `resets_at` is that of the usage window which Codex last reported as spent.
    """
    message = text_at(error, "message")
    kind, status = _kind_and_status(error)
    if kind == "unauthorized" or status == 401:
        return logged_out("Codex", login_remedy)
    if kind == "contextWindowExceeded":
        return failed(message, Outcome.TOO_LONG)
    if kind == "usageLimitExceeded":
        return limited(resets_at or _reset_in(message), message)
    if kind not in _PASSING and kind.endswith("LimitExceeded"):
        return limited(None, message)  # a limit on spending, which only its owner can raise
    if status:
        passing = status in (408, 429) or status >= 500
    else:
        network = kind.startswith(("http", "response")) or _PASSING_WORDS.search(message)
        passing = kind in _PASSING or bool(network)
    return failed(message, Outcome.PASSING_ERROR if passing else Outcome.FAILED)


def _kind_and_status(error: Json) -> tuple[str, int]:
    """Read an error's kind and its HTTP status, which is 0 if there is none."""
    info = error.get("codexErrorInfo")
    if not isinstance(info, dict):
        return str(info), 0
    if len(info) != 1:
        raise UnreadableMessage("one kind of error", ["codexErrorInfo"])
    [kind] = info
    return kind, count(object_at(info, kind).get("httpStatusCode"))


def _reset_in(message: str) -> datetime | None:
    """Read from an error's words when the usage limit resets.

    Codex gives it in this machine's time, cut to the minute, and with no date if it is today.
    """
    found = _RESET.search(message)
    if found is None:
        return None
    month, day, year, hour, minute, half = found.groups()
    try:
        date = datetime(int(year), _MONTHS.index(month) + 1, int(day)) if year else datetime.now()
        hours = int(hour) % 12 + (12 if half == "P" else 0)
        local = date.replace(hour=hours, minute=int(minute), second=0, microsecond=0)
        return local.astimezone(UTC) + timedelta(minutes=1)
    except (ValueError, OverflowError):
        return None
