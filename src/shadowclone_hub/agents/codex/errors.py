"""What the error of a turn means."""

import re
from datetime import UTC, datetime, timedelta

from shadowclone_hub.agents.driver import Ended, Json, Outcome, failed, limited, logged_out

_PASSING = ("rateLimitExceeded", "serverOverloaded", "internalServerError", "flexUnavailable")
_PASSING_WORDS = re.compile(r"stream disconnected|timed out|error sending request")
_RESET = re.compile(r"again at (?:(\w{3}) (\d\d?)\w\w, (\d{4}) )?(\d\d?):(\d\d) ([AP])M")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def ending_of(error: Json, resets_at: datetime | None, login_remedy: str) -> Ended:
    """`resets_at` is that of the usage window which Codex last reported as spent."""
    message, kind, status = str(error["message"]), error.get("codexErrorInfo"), None
    if isinstance(kind, dict):
        [(kind, details)] = kind.items()
        status = details.get("httpStatusCode")
    if kind == "unauthorized" or status == 401:
        return logged_out("Codex", login_remedy)
    if kind == "contextWindowExceeded":
        return failed(message, Outcome.TOO_LONG)
    if kind == "usageLimitExceeded":
        return limited(resets_at or _reset_in(message), message)
    if kind not in _PASSING and str(kind).endswith("LimitExceeded"):
        return limited(None, message)  # a limit on spending, which only its owner can raise
    if status:
        passing = status in (408, 429) or status >= 500
    else:
        network = str(kind).startswith(("http", "response")) or _PASSING_WORDS.search(message)
        passing = kind in _PASSING or bool(network)
    return failed(message, Outcome.PASSING_ERROR if passing else Outcome.FAILED)


def _reset_in(message: str) -> datetime | None:
    """Codex gives it in this machine's time, cut to the minute, and with no date if it is today."""
    if not (found := _RESET.search(message)):
        return None
    month, day, year, hour, minute, half = found.groups()
    try:
        date = datetime(int(year), _MONTHS.index(month) + 1, int(day)) if year else datetime.now()
        hours = int(hour) % 12 + (12 if half == "P" else 0)
        local = date.replace(hour=hours, minute=int(minute), second=0, microsecond=0)
        return local.astimezone(UTC) + timedelta(minutes=1)
    except (ValueError, OverflowError):
        return None
