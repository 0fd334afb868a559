"""A schedule as results show it."""

import re
from datetime import datetime
from enum import StrEnum

import attrs
from attrs.validators import matches_re, optional

from shadowclone_hub.model import bounded
from shadowclone_hub.model.calls import Call, ListClones, Schedule, Sessions, Start, Stop

MOST_SCHEDULES = 50  # on one node
# One character longer than a clone's, so that `stop` can tell which it was given.
_ID = re.compile(r"s[a-z0-9]{8}")


def is_schedule_id(id: str) -> bool:
    """Say whether an id has the form of a schedule's."""
    return _ID.fullmatch(id) is not None


def is_about_schedule(call: Call) -> bool:
    """Say whether a call makes, resumes or removes a schedule."""
    return isinstance(call, Schedule) or (isinstance(call, Stop) and is_schedule_id(call.id))


def target_of(call: Call) -> str | None:
    """Return the id of the clone or schedule that a call is for, if that exists before it."""
    if isinstance(call, Schedule):
        return call.id
    return None if isinstance(call, Start | ListClones | Sessions) else call.id


class Pause(StrEnum):
    """Why a schedule starts nothing until the owner resumes it."""

    REVOKED = "revoked"
    LOCKED = "locked"
    RESTORED = "restored"


class HoldUp(StrEnum):
    """Why a firing that is due has not started. It starts by itself once the cause is gone."""

    UNFINISHED = "unfinished"
    DAILY_USD = "daily_usd"
    DAILY_CLONES = "daily_clones"
    QUOTA = "quota"
    FAILED = "failed"


@attrs.frozen(kw_only=True)
class ScheduleInfo:
    """One schedule. `next_at` is None while it is paused, and once it has ended."""

    id: str = attrs.field(validator=matches_re(_ID))
    node: str = bounded.line(40, default="")
    repository: str = bounded.line(200)
    title: str = bounded.line(300)
    when: str = bounded.line(210)
    timezone: str = bounded.line(60)
    next_at: datetime | None = None
    by: str = bounded.line(1100)  # whole, since the hub knows a revoked maker by it
    paused: str | None = bounded.optional_word()  # a `Pause`
    held_up: str | None = bounded.optional_word()  # a `HoldUp`
    reason: str | None = bounded.line(400, default=None)  # either of those, in words
    last_clone: str | None = attrs.field(default=None, validator=optional(bounded.IS_ID))
    stale: bool = False
