"""Which changes to schedules and their clones are pushed."""

import attrs
import pytest

from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.model.results import CloneWarning, NodeStatus, Summary
from shadowclone_hub.model.schedules import ScheduleInfo
from shadowclone_hub.notify.wording import compose
from tests.support.clock import FakeClock

CLOCK = FakeClock()
SCHEDULE = ScheduleInfo(
    id="saaaaaaaa", repository="app", title="Secret {x}", when="@daily", timezone="UTC", by="{y}"
)
CLONE = Summary(
    id="aaaaaaaa",
    repository="app",
    title="Secret",
    agent="claude",
    mode="ask",
    state="done",
    updated_at=CLOCK(),
)


@pytest.fixture
def roster():
    roster = Roster(CLOCK)
    roster.set_members({"desk": "hub"})
    roster.replace("desk", NodeStatus(), {})
    return roster


def pushed(roster):
    for event in roster.unsaved.events:
        assert "Secret" not in repr(compose(event, text=False))
    return [event.kind for event in roster.unsaved.events]


def test_making_a_schedule_and_each_hold_up_are_pushed_once(roster):
    held = attrs.evolve(SCHEDULE, held_up="unfinished", last_clone=CLONE.id)
    for slots, schedule in enumerate([SCHEDULE, SCHEDULE, held, held]):
        roster.update("desk", NodeStatus(free_slots=slots, schedules=[schedule]), [], [])
    restarted = Roster(CLOCK, roster.nodes.values())
    restarted.replace("desk", NodeStatus(schedules=[held]), {})
    assert pushed(roster) == ["schedule_made", "schedule_held_up"]
    assert pushed(restarted) == []


def test_blocked_ci_is_pushed_once(roster):
    blocked = attrs.evolve(CLONE, warnings=[CloneWarning("ci_blocked", "It needs approval.")])
    for clone in (CLONE, blocked, attrs.evolve(blocked, reason="Another change")):
        roster.update("desk", None, [clone], [])
    assert pushed(roster) == ["clone_changed", "ci_blocked"]
