"""The schedules of a `list`: beside its first page of clones, or on pages of their own."""

import re
from collections.abc import Iterable

import attrs

from shadowclone_hub.base.text import folded
from shadowclone_hub.model.calls import SCHEDULED, ListClones
from shadowclone_hub.model.paging import bad_cursor
from shadowclone_hub.model.results import Listing
from shadowclone_hub.model.schedules import ScheduleInfo
from shadowclone_hub.model.sizes import RESULT_SIZE, leading

_CURSOR = re.compile(r"s_([0-9]{1,9})")


def for_clones(call: ListClones) -> ListClones:
    """Return the call by which clones are paged. With the state `scheduled`, it matches none."""
    return attrs.evolve(call, cursor=None) if call.state == SCHEDULED else call


def with_schedules(
    listing: Listing, call: ListClones, schedules: Iterable[ScheduleInfo], repository: str | None
) -> Listing:
    """Add the schedules that match the call and fit. `repository` is its whole name, casefolded."""
    if call.state != SCHEDULED and (call.state or call.cursor):
        return listing
    words = folded(call.search or "").split()
    if words or repository:
        schedules = (each for each in schedules if _matches(each, words, repository))
    skipped = _skipped_by(call.cursor)
    left = list(schedules)[skipped:]
    if not left:
        return listing
    room = RESULT_SIZE - sum(row.size for row in listing.clones + listing.nodes)
    shown = leading(left, room)
    more = len(left) - len(shown)
    cursor = f"s_{skipped + len(shown)}" if more and call.state == SCHEDULED else listing.cursor
    return attrs.evolve(listing, schedules=shown, more_schedules=more, cursor=cursor)


def _matches(schedule: ScheduleInfo, words: list[str], repository: str | None) -> bool:
    known = folded(f"{schedule.id} {schedule.title} {schedule.repository}")
    is_there = repository in (None, schedule.repository.casefold())
    return is_there and all(word in known for word in words)


def _skipped_by(cursor: str | None) -> int:
    if cursor is None:
        return 0
    if found := _CURSOR.fullmatch(cursor):
        return int(found[1])
    raise bad_cursor()
