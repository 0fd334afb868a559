"""The `since` of `list`: a time, or how long ago, as people type them."""

import re
from datetime import UTC, datetime, time, timedelta

from shadowclone_hub.base.text import one_line
from shadowclone_hub.model.refusal import invalid

_UNITS = {
    r"s|secs?|seconds?": timedelta(seconds=1),
    r"m|mins?|minutes?": timedelta(minutes=1),
    r"h|hrs?|hours?": timedelta(hours=1),
    r"d|days?": timedelta(days=1),
    r"w|wks?|weeks?": timedelta(weeks=1),
}
_PART = rf"([0-9]+(?:\.[0-9]+)?) ?({'|'.join(_UNITS)})(?![a-z]) ?"
_DAYS_BACK = {"today": 0, "yesterday": 1}


def parse_since(typed: str, now: datetime) -> datetime:
    """Return the moment that was meant, or raise `Refusal`. With no zone, it is this machine's."""
    try:
        return _moment(" ".join(typed.lower().split()), now).astimezone(UTC)
    except (ValueError, OverflowError):
        raise invalid(
            f"`since` is {one_line(typed, 40)}, which is no time. Give one such as 12h, 7d, "
            "yesterday, 22:00 or 2030-01-31T22:00:00Z.",
            "since",
        ) from None


def _moment(text: str, now: datetime) -> datetime:
    span = text.removeprefix("last ").removeprefix("-").removesuffix(" ago")
    if re.fullmatch(f"(?:{_PART})+", span):
        parts = (float(amount) * _length_of(unit) for amount, unit in re.findall(_PART, span))
        return now - sum(parts, timedelta())
    today = now.astimezone().date()
    if text in _DAYS_BACK:
        return datetime.combine(today - timedelta(days=_DAYS_BACK[text]), time())
    if found := re.fullmatch(r"([0-9]{1,2}):([0-9]{2})", text):
        moment = datetime.combine(today, time(int(found[1]), int(found[2])))
        return moment if moment.astimezone() <= now else moment - timedelta(days=1)
    return datetime.fromisoformat(re.sub(r" ?(utc|z)$", "z", text).upper())


def _length_of(unit: str) -> timedelta:
    return next(length for names, length in _UNITS.items() if re.fullmatch(names, unit))
