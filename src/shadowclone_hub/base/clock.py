"""Wall-clock time. Rules take a `Clock`, so that tests can move it; deadlines use trio's."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Clock = Callable[[], datetime]
# A stored time that is further ahead than this shows that the clock has stepped back.
LEAST_STEP_BACK = timedelta(seconds=10)


def utc_now() -> datetime:
    """Return the real time, cut to the milliseconds that are stored."""
    now = datetime.now(UTC)
    return now.replace(microsecond=now.microsecond // 1000 * 1000)


def format_time(moment: datetime) -> str:
    """Write a time as RFC 3339 in UTC, at one width, so that the text sorts as times do."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(text: str) -> datetime:
    """Read an RFC 3339 time as UTC. Raises `ValueError` if it has no zone or no such year."""
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError("a time needs its zone")
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise ValueError("a time's year is out of range") from None
