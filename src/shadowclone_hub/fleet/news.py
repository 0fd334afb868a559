"""Which changes to a node's clones the owner is told of."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.outbox import EventKind
from shadowclone_hub.model.calls import MOST_ENTRANTS
from shadowclone_hub.model.results import UNFINISHED, State, Summary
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
        if new.group and not goes_on(new):
            if is_news or (old and goes_on(old)):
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
        if not any(map(goes_on, race)) and any(each.state in _WORTH_A_PUSH for each in race):
            yield EventKind.RACE_ENDED, _race_facts(race)


def goes_on(clone: Summary) -> bool:
    """Return whether a clone is unfinished, or will resume by itself."""
    return clone.state in UNFINISHED or clone.resume_at is not None


def _is_news(old: Summary | None, new: Summary, *, gap: bool) -> bool:
    """Return whether this change to one clone is worth a push."""
    if new.state not in _WORTH_A_PUSH or new.archived:
        return False
    if old is None or old.state != new.state:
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
        "no_change": "yes" if any(each.code == Warn.NO_CHANGE for each in clone.warnings) else "",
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
