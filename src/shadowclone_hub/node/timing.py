"""When a schedule fires: a cron expression in a time zone, or one time. No records."""

import functools
import itertools
import re
import time
import zoneinfo
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import attrs
import tzlocal
from cronsim import CronSim, CronSimError

from shadowclone_hub.base.text import one_line
from shadowclone_hub.model.refusal import Refusal, invalid

LEAST_MINUTES = 10
_DAY_MINUTES = 24 * 60
_ONE_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d.*")
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_ZONE_EXAMPLE = "Pass a `timezone` such as Europe/Berlin, America/New_York or UTC."


@attrs.frozen
class Timing:
    """A `when` and a `timezone`, as `read_timing` has cleaned them."""

    when: str
    timezone: str

    @property
    def is_once(self) -> bool:
        return _ONE_TIME.fullmatch(self.when) is not None

    def after(self, moment: datetime) -> Iterator[datetime]:
        """Yield the times later than `moment`, in UTC."""
        zone = zoneinfo.ZoneInfo(self.timezone)
        times: Iterator[datetime]
        if self.is_once:
            once = datetime.fromisoformat(self.when)
            times = iter([once if once.tzinfo else once.replace(tzinfo=zone)])
        else:
            times = CronSim(self.when, moment.astimezone(zone))
        # In the hour that autumn repeats, cronsim may name a time of that hour's first pass.
        return (each.astimezone(UTC) for each in times if each.astimezone(UTC) > moment)

    def in_words(self, next_at: datetime) -> str:
        """Say when it runs, and when it next does, by the clock of its zone."""
        local = next_at.astimezone(zoneinfo.ZoneInfo(self.timezone))
        day = f"{local:%A} {local.day} {local:%B %Y at %H:%M} ({self.timezone})"
        if self.is_once:
            return f"It runs once, on {day}."
        rule = CronSim(self.when, local).explain()
        return f"It runs {rule[0].lower()}{rule[1:]}, next on {day}."


def read_timing(
    when: str, timezone: str | None, environ: Mapping[str, str], now: datetime
) -> Timing:
    """Check a schedule's times, or raise `Refusal`. The zone is by default this machine's."""
    when = " ".join(when.strip("\"'`").split())
    zone = _zone_named(timezone) if timezone else _own_zone(environ)
    timing = Timing(_NICKNAMES.get(when.lower(), when.upper()), zone)
    try:
        if not timing.is_once:
            _check_cron(timing.when, now)
        first = next(timing.after(now), None)
        if first:
            timing.in_words(first)  # in its zone it may be past the last year
    except (CronSimError, ValueError, OverflowError) as error:
        raise _bad_when(f"{one_line(when)} cannot be read ({one_line(str(error))})", now) from None
    if first is None:
        raise _bad_when(f"{when} {'is past' if timing.is_once else 'never comes'}", now)
    return timing


def _check_cron(expression: str, now: datetime) -> None:
    if len(expression.split()) != 5:
        raise ValueError("it needs five fields")
    cron = CronSim(expression, now)
    minutes = sorted(hour * 60 + minute for hour in cron.hours for minute in cron.minutes)
    pairs = itertools.pairwise([*minutes, minutes[0] + _DAY_MINUTES])
    if min(later - earlier for earlier, later in pairs) < LEAST_MINUTES:
        raise invalid(
            f"`when` may fire at most every {LEAST_MINUTES} minutes, as "
            f'"*/{LEAST_MINUTES} * * * *" does. "0 3 * * *" is each night at 03:00.',
            "when",
        )


def _bad_when(fault: str, now: datetime) -> Refusal:
    return invalid(
        f"{fault}. `when` is a cron expression (minute, hour, day, month, weekday), such as "
        f'"0 3 * * 1-5" for 03:00 on weekdays, or one time, as in {now.year + 1}-01-31T03:00:00Z.',
        "when",
    )


@functools.cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime"}}


def _zone_named(typed: str) -> str:
    if zone := _zones().get(typed.lower().replace(" ", "_")):
        return zone
    raise invalid(f"No time zone is named {one_line(typed)}. {_ZONE_EXAMPLE}", "timezone")


def _own_zone(environ: Mapping[str, str]) -> str:
    try:
        name = environ.get("TZ", "").removeprefix(":") or tzlocal.get_localzone_name()
    except (LookupError, ValueError):  # its files name several zones, or an unknown one
        name = None
    # A container often has no zone's name, and runs in UTC.
    if zone := _zones().get((name or "").lower()) or ("UTC" if time.tzname[1] == "UTC" else None):
        return zone
    raise invalid(f"This node's own time zone has no name. {_ZONE_EXAMPLE}", "timezone")
