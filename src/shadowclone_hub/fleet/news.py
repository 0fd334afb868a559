"""Which changes to a node's clones and schedules the owner is told of."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.outbox import EventKind
from shadowclone_hub.model.calls import MOST_ENTRANTS
from shadowclone_hub.model.results import State, Summary
from shadowclone_hub.model.schedules import ScheduleInfo
from shadowclone_hub.model.warnings import Warn

_WORTH_A_PUSH = {State.WAITING, State.DONE, State.FAILED, State.LIMITED, State.INTERRUPTED}

Change = tuple[Summary | None, Summary]  # a clone before and after
News = tuple[EventKind, dict[str, str]]


def news_of(changes: Iterable[Change], clones: Iterable[Summary], *, gap: bool) -> Iterator[News]:
    """Yield the events that these changes to one node's clones are worth.

    `clones` are all of that node's, after the changes. `gap` means that its link was down.
    """
    races = set()
    for old, new in changes:
        is_news = _is_news(old, new, gap=gap)
        if old and _warns(new, Warn.CI_BLOCKED) and not _warns(old, Warn.CI_BLOCKED):
            yield EventKind.CI_BLOCKED, _clone_facts(new)
        if new.group and not new.goes_on:
            if is_news or (old and old.goes_on):
                races.add(new.group)
        elif is_news:
            yield EventKind.CLONE_CHANGED, _clone_facts(new)
    if not races:
        return
    members = defaultdict(list)
    for clone in clones:
        members[clone.group].append(clone)
    for group in sorted(races):
        race = members[group]
        if not any(each.goes_on for each in race) and any(map(_is_worth_a_push, race)):
            yield EventKind.RACE_ENDED, _race_facts(race)


def schedule_news(before: Iterable[ScheduleInfo], after: Iterable[ScheduleInfo]) -> Iterator[News]:
    """Yield an event for each schedule that was made or resumed, or is newly held up."""
    known = {each.id: each for each in before}
    for new in after:
        old = known.get(new.id)
        if old is None or (old.paused and not new.paused):
            verb = "resumed" if old else "made"
            yield EventKind.SCHEDULE_MADE, _schedule_facts(new) | {"verb": verb}
        is_known = old and (old.held_up, old.last_clone) == (new.held_up, new.last_clone)
        if new.held_up and not is_known:
            yield EventKind.SCHEDULE_HELD_UP, _schedule_facts(new)


def _warns(clone: Summary, code: Warn) -> bool:
    return any(each.code == code for each in clone.warnings)


def _is_worth_a_push(clone: Summary) -> bool:
    is_idle_night = clone.schedule and clone.state == State.DONE and _warns(clone, Warn.NO_CHANGE)
    return clone.state in _WORTH_A_PUSH and not is_idle_night


def _is_news(old: Summary | None, new: Summary, *, gap: bool) -> bool:
    """Return whether this change to one clone is worth a push."""
    # One that is being published is told of afterwards, with its pull request.
    if not _is_worth_a_push(new) or new.archived or new.publish_due:
        return False
    if old is None or old.state != new.state or old.publish_due:
        return True
    if new.state == State.WAITING:
        return not {q.id for q in new.questions} <= {q.id for q in old.questions}
    # It may have worked again and ended in the same way.
    return gap and old.updated_at != new.updated_at


def _clone_facts(clone: Summary) -> dict[str, str]:
    return {
        "id": clone.id,
        "node": clone.node,
        "state": clone.state,
        "title": clone.title,
        "question": clone.questions[-1].text if clone.questions else "",
        "pull_request": clone.pull_request or "",
        "no_change": "yes" if _warns(clone, Warn.NO_CHANGE) else "",
        "not_published": "yes" if _warns(clone, Warn.NOT_PUBLISHED) else "",
        "resume_at": format_time(clone.resume_at) if clone.resume_at else "",
    }


def _race_facts(race: list[Summary]) -> dict[str, str]:
    ranked = sorted(race, key=lambda clone: (clone.rank is None, clone.rank, clone.id))
    lines = []
    for clone in ranked[:MOST_ENTRANTS]:
        rank = f"{clone.rank}. " if clone.rank else ""
        lines.append(f"{rank}{clone.id}: {clone.state}")
    first = ranked[0]
    return {"id": first.id, "node": first.node, "title": first.title, "results": "\n".join(lines)}


def _schedule_facts(schedule: ScheduleInfo) -> dict[str, str]:
    return {
        "id": schedule.id,
        "node": schedule.node,
        "title": schedule.title,
        "by": schedule.by,
        "next_at": format_time(schedule.next_at) if schedule.next_at else "",
        "held_up": schedule.held_up or "",
        "last_clone": schedule.last_clone or "",
    }
