"""Schedules as text for a model."""

from collections.abc import Iterator

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.model.calls import SCHEDULED
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.results import Listing, Scheduled
from shadowclone_hub.model.schedules import ScheduleInfo

_RESUMING = "schedule with only its id resumes a paused one, if the owner asks."


def listed_schedules(listing: Listing) -> Iterator[str]:
    """Write the schedules of a `list`."""
    if listing.schedules:
        yield "Schedules:\n" + quote_data("\n".join(map(_line, listing.schedules)))
    if listing.more_schedules:
        yield f"{listing.more_schedules} more schedules; list with state {SCHEDULED} pages them."
    if any(each.paused for each in listing.schedules):
        yield _RESUMING


def written_schedule(result: Scheduled) -> Iterator[str]:
    """Write the result of a write to a schedule."""
    yield "Schedule:\n" + quote_data(_line(result.schedule))
    if result.schedule.paused:
        yield f"Next: {_RESUMING}"
    elif result.schedule.next_at:
        yield "Next: tell the owner when it runs. stop with its id removes it."


def _line(schedule: ScheduleInfo) -> str:
    parts = (
        f"{schedule.id} on {schedule.node}{' (offline)' if schedule.stale else ''}",
        schedule.repository,
        f"{schedule.when} ({schedule.timezone})",
        f"next {format_time(schedule.next_at)}" if schedule.next_at else None,
        schedule.paused and f"paused: {schedule.paused}",
        schedule.held_up and f"held up: {schedule.held_up}",
        schedule.reason,
        schedule.last_clone and f"last clone {schedule.last_clone}",
        f"by {schedule.by}",
        f"title: {schedule.title}",
    )
    return "; ".join(filter(None, parts))
