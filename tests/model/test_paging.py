import contextlib
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowclone_hub.model.paging import page, parse_cursor, position
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.results import NodeInfo, State
from tests.support.machine import FakeMachine
from tests.support.texts import any_text

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


def page_of(machine, cursor=None):
    clones = sorted(machine.report().clones.values(), key=position)
    return page((c for c in clones if position(c) > parse_cursor(cursor)), lambda _: [], 0)


def pages_of(machine):
    pages = [page_of(machine)]
    while pages[-1].cursor:
        pages.append(page_of(machine, pages[-1].cursor))
    return [each.clones for each in pages]


def test_waiting_comes_first_then_busy_then_the_rest_and_the_newest_first_in_each():
    machine = FakeMachine()
    for minute, state in enumerate(["waiting", "working", "queued", "done", "from-the-future"]):
        machine.put(state=state, updated_at=NOON + timedelta(minutes=minute))
    shown = [clone.state for clone in page_of(machine).clones]
    assert shown == ["waiting", "queued", "working", "from-the-future", "done"]


@pytest.mark.parametrize(("count", "sizes"), [(0, [0]), (20, [20]), (21, [20, 1]), (40, [20, 20])])
def test_a_page_has_twenty_clones_and_the_last_has_no_cursor(count, sizes):
    machine = FakeMachine()
    for _ in range(count):
        machine.put(updated_at=NOON)
    assert [len(clones) for clones in pages_of(machine)] == sizes


def test_changes_before_the_cursor_shift_no_page():
    machine = FakeMachine()
    clones = [machine.put(updated_at=NOON - timedelta(seconds=age)) for age in range(25)]
    cursor = page_of(machine).cursor
    machine.remove(clones[19].id)
    machine.remove(clones[0].id)
    machine.put(state="waiting")
    assert list(page_of(machine, cursor).clones) == clones[20:]


def test_nodes_past_twenty_are_counted():
    nodes = [NodeInfo(name=f"node-{n}", online=True, last_seen=NOON) for n in range(23)]
    listing = page([], lambda _: nodes, len(nodes))
    assert len(listing.nodes) == 20
    assert listing.more_nodes == 3


@given(
    st.lists(
        st.tuples(st.sampled_from(State), st.datetimes(timezones=st.just(UTC)), st.integers(1, 9)),
        max_size=8,
    )
)
def test_the_pages_hold_each_clone_once_whatever_their_times_and_sizes(groups):
    machine = FakeMachine()
    for state, moment, count in groups:
        for _ in range(count):
            machine.put(state=state, updated_at=moment, reason="x" * 300 * count)
    shown = [clone.id for clones in pages_of(machine) for clone in clones]
    assert sorted(shown) == sorted(machine.report().clones)


@given(any_text | st.from_regex(r"\d_-?\d+_[a-z-]*_\w{8}\n?", fullmatch=True))
def test_any_cursor_gives_a_page_or_a_refusal(cursor):
    machine = FakeMachine()
    clone = machine.put()
    with contextlib.suppress(Refusal):
        assert page_of(machine, cursor).clones in [(), (clone,)]


def test_a_cursor_of_another_kind_says_how_to_start_again():
    with pytest.raises(Refusal, match="Leave it out"):
        parse_cursor("latest")
