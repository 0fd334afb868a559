"""`list` with `since`, and its totals, from the roster."""

from datetime import UTC, datetime, timedelta

import attrs
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub.fleet.listing import list_clones
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.model.calls import ListClones
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.results import NodeStatus, Spent, Summary, Usage

NOW = datetime(2030, 1, 20, 8, tzinfo=UTC)


def ago(**amount):
    return NOW - timedelta(**amount)


def clone(number, state, updated_at, *turns, **more):
    spent = [Spent(at, Usage(input_tokens=cents, cost_usd=cents / 100)) for at, cents in turns]
    fields = {"repository": "site", "title": "A task", "agent": "claude", "mode": "ask"} | more
    return Summary(id=f"{number:08}", state=state, updated_at=updated_at, spent=spent, **fields)


def roster_of(*clones):
    roster = Roster(lambda: NOW)
    roster.set_members({"desk": "1"})
    roster.replace("desk", NodeStatus(repositories=("site", "api")), {c.id: c for c in clones})
    return roster


def listed(roster, **arguments):
    return trio.run(list_clones, roster, ListClones(**arguments), "desk")


def test_it_tells_what_happened_and_what_waits_and_counts_only_the_nights_turns():
    roster = roster_of(
        clone(1, "done", ago(days=2), (ago(days=2), 1000)),
        clone(2, "done", ago(hours=1), (ago(days=2), 1000), (ago(hours=1), 1)),
        clone(3, "done", ago(hours=2), (ago(hours=2), 2), archived=True),
        clone(4, "waiting", ago(days=3), (None, 1000)),
        clone(5, "working", ago(days=1), (None, 4)),
        clone(6, "done", ago(hours=3), (ago(days=2), 1000)),  # only a `run` or a merge since
    )
    morning = listed(roster, since="12h")
    assert [int(each.id) for each in morning.clones] == [4, 5, 2, 6]
    assert morning.totals.clones == 5
    assert morning.archived == 1
    assert morning.totals.cost_usd == 0.07
    assert listed(roster).totals.cost_usd == 40.05


def test_a_cost_that_nobody_reported_is_not_zero():
    tokens_only = clone(1, "done", NOW, usage=Usage(input_tokens=5))
    totals = listed(roster_of(tokens_only), since="1h").totals
    assert totals.input_tokens == 5
    assert totals.cost_usd is None


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("12h", ago(hours=12)),
        ("7D", ago(days=7)),
        ("12 Hours ago", ago(hours=12)),
        ("1h30m", ago(minutes=90)),
        ("1.5 days", ago(hours=36)),
        ("last 2 weeks", ago(days=14)),
        ("2030-01-19T22:00:00.000Z", ago(hours=10)),
        ("2030-01-19t23:00:00+01:00", ago(hours=10)),
        ("2030-01-19 22:00 UTC", ago(hours=10)),
        ("2030-01-19", datetime(2030, 1, 19).astimezone()),
    ],
)
def test_since_works_as_people_type_it(typed, meant):
    assert listed(roster_of(), since=typed).since == meant


@pytest.mark.parametrize("typed", ["today", "7:59", "8:01", "23:00"])
def test_a_time_of_day_is_its_last_coming(typed):
    assert ago(days=1) < listed(roster_of(), since=typed).since <= NOW


@pytest.mark.parametrize(
    "typed", ["12", "soon", "3 months", "25:00", "9" * 150 + "d", "1h" * 99 + "!"]
)
def test_what_is_no_time_is_refused(typed):
    with pytest.raises(Refusal) as refused:
        listed(roster_of(), since=typed)
    assert refused.value.code == "invalid"


# From the same millisecond to weeks apart, so that every size of span has its edges tried.
_TIMES = st.builds(lambda n, shift: ago(milliseconds=n << shift), *[st.integers(0, 26)] * 2)
_CLONES = st.builds(
    lambda number, state, at, turns, **more: clone(number, state, at, *turns, **more),
    st.integers(0, 12),
    st.sampled_from(["done", "done", "failed", "working", "waiting"]),
    _TIMES,
    st.lists(st.tuples(st.none() | _TIMES, st.integers(0, 999)), max_size=3),
    repository=st.sampled_from(["site", "api"]),
    archived=st.booleans(),
)


@settings(max_examples=60)
@given(
    reports=st.lists(_CLONES, max_size=25),
    since=st.none() | _TIMES.map(datetime.isoformat),
    state=st.sampled_from([None, None, "done", "archived"]),
    repository=st.sampled_from([None, "api"]),
)
def test_the_running_sums_are_those_of_reading_every_clone(reports, **arguments):
    roster = roster_of()
    for each in reports:
        report = attrs.evolve(each, archived=each.archived and each.state == "done")
        roster.update("desk", None, [report], ["00000000"])
    assert listed(roster, **arguments).totals == listed(roster, node="desk", **arguments).totals
