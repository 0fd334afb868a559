"""Which changes to a node's schedules the owner is told of."""

from collections.abc import Iterable, Iterator

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.outbox import EventKind
from shadowclone_hub.fleet.news import News
from shadowclone_hub.model.schedules import ScheduleInfo


def schedule_news(before: Iterable[ScheduleInfo], after: Iterable[ScheduleInfo]) -> Iterator[News]:
    """Yield an event for each schedule that was made or resumed, or is newly held up."""
    known = {each.id: each for each in before}
    for new in after:
        old = known.get(new.id)
        if old is None or (old.paused and not new.paused):
            verb = "resumed" if old else "made"
            yield EventKind.SCHEDULE_MADE, _facts(new) | {"verb": verb}
        is_known = old and (old.held_up, old.last_clone) == (new.held_up, new.last_clone)
        if new.held_up and not is_known:
            yield EventKind.SCHEDULE_HELD_UP, _facts(new)


def _facts(schedule: ScheduleInfo) -> dict[str, str]:
    return {
        "id": schedule.id,
        "node": schedule.node,
        "title": schedule.title,
        "by": schedule.by,
        "next_at": format_time(schedule.next_at) if schedule.next_at else "",
        "held_up": schedule.held_up or "",
        "last_clone": schedule.last_clone or "",
    }
