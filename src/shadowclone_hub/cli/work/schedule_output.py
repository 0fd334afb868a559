"""Schedules at a terminal."""

from collections.abc import Sequence

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.cli.output import ahead, print_facts, print_table, say
from shadowclone_hub.cli.work.next_steps import REPEATED
from shadowclone_hub.model.quoting import without_data_tags
from shadowclone_hub.model.results import Scheduled
from shadowclone_hub.model.schedules import ScheduleInfo


def print_scheduled(result: Scheduled) -> None:
    """Print the result of a write to a schedule."""
    schedule = result.schedule
    if result.repeated:
        say(REPEATED)
    print_facts(
        [
            ("Schedule", f"{schedule.id} on {schedule.node}"),
            ("Title", schedule.title),
            ("Repository", schedule.repository),
            ("When", f"{schedule.when} ({schedule.timezone})"),
            ("Reason", schedule.reason),
        ]
    )
    if result.warning:
        say(f"\n{without_data_tags(result.warning)}")


def print_schedules(schedules: Sequence[ScheduleInfo]) -> None:
    """Print schedules as a table, and below it why any of them starts nothing."""
    print_table(
        ("SCHEDULE", "NODE", "REPOSITORY", "WHEN", "NEXT", "BY", "TITLE"),
        (
            (s.id, s.node, s.repository, f"{s.when} ({s.timezone})", _next(s), s.by, s.title)
            for s in schedules
        ),
    )
    for each in schedules:
        if each.reason:
            step = f" Resume it: shadowclone-hub schedule resume {each.id}" if each.paused else ""
            say(f"{each.id}: {each.reason}{step}")


def _next(schedule: ScheduleInfo) -> str:
    if schedule.next_at is None:
        words = "paused"
    elif schedule.held_up:
        words = "held up"
    else:
        words = ahead(schedule.next_at) if schedule.next_at > utc_now() else "due"
    return f"{words} (offline)" if schedule.stale else words
