"""`list` with `state`, `search` and `wait`."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.fleet.listing import list_clones
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.model.calls import ListClones
from shadowclone_hub.model.paging import matches, position
from shadowclone_hub.model.results import NodeStatus, Summary
from tests.support.simulation import settle

_WORDS = st.lists(st.sampled_from(["fix", "Login", "STRAẞE", "ss", "é", "0001"]), max_size=3)
_CLONES = st.builds(
    Summary,
    id=st.integers(0, 30).map("{:08}".format),
    node=st.sampled_from(["desk", "laptop"]),
    repository=st.sampled_from(["site", "me/Site two"]),
    title=_WORDS.map(" ".join),
    agent=st.just("claude"),
    mode=st.just("ask"),
    state=st.sampled_from(["done", "done", "done", "working", "waiting", "novel"]),
    archived=st.sampled_from([False, False, False, True]),
    group=st.sampled_from([None, "fixrace"]),
    updated_at=st.integers(0, 9).map(lambda n: datetime(2030, 1, 1, tzinfo=UTC) + timedelta(n)),
)
_CALLS = st.fixed_dictionaries(
    {
        "state": st.sampled_from([None, None, "done", "working", "failed", "archived"]),
        "search": _WORDS.map(lambda words: " ".join(words).swapcase() or None)
        | st.text(max_size=2),
        "node": st.sampled_from([None, None, "laptop"]),
        "repository": st.sampled_from([None, None, "site", "me/site two"]),
    }
)


@settings(max_examples=40)
@given(st.lists(_CLONES, min_size=60, max_size=90), st.lists(_CALLS, min_size=6, max_size=6))
def test_the_index_gives_what_a_plain_filter_would(clones, calls):
    async def pages(roster, arguments):
        found = []
        cursor = None
        while True:
            page = await list_clones(roster, ListClones(cursor=cursor, **arguments), "desk")
            found += page.clones
            if (cursor := page.cursor) is None:
                return found

    roster = Roster(utc_now)
    truth = {}
    roster.set_members({"desk": "a", "laptop": "b"})
    for name in roster.nodes:
        roster.replace(name, NodeStatus(repositories=("site", "me/Site two")), {})
    for some in (clones[:50], clones[50:]):
        for clone in some:
            roster.update(clone.node, None, [clone], [])
            truth[clone.node, clone.id] = clone
        for arguments in [*calls, {}, {"search": "0"}]:
            call = ListClones(**arguments)
            expected = [
                clone
                for clone in sorted(truth.values(), key=position)
                if matches(call, clone)
                and call.node in (None, clone.node)
                and call.repository in (None, clone.repository.lower())
            ]
            assert trio.run(pages, roster, arguments) == expected


@pytest.mark.parametrize("name", ["desk", "laptop"])
async def test_an_archived_clone_leaves_the_list_and_is_still_reached(sim, name, autojump_clock):
    await sim.add_node("laptop")
    sim.machines[name].put("finished", state="done")
    await settle()

    await sim.call("archive", id="finished")
    for _ in range(2):
        assert await sim.listed() == await sim.listed(state="done") == []
        assert [clone["id"] for clone in await sim.listed(state="archived")] == ["finished"]
        await sim.restart_hub()
        await trio.sleep(5)

    await sim.call("send", id="finished", text="More")
    assert [clone["state"] for clone in await sim.listed()] == ["working"]
    assert len(await sim.events()) == 1


@pytest.mark.parametrize(
    ("name", "state"), list(itertools.product(["desk", "laptop"], [None, "queued"]))
)
async def test_a_wait_ends_when_a_clone_that_matched_and_was_busy_rests(
    sim, name, state, autojump_clock
):
    await sim.add_node("laptop")
    machine = sim.machines[name]
    machine.put("awaited1", title="Login", state="queued")
    machine.put("notmatch", title="Other")
    machine.put("notbusy1", title="Login", state="waiting")
    await settle()
    began = trio.current_time()
    result = sim.begin("list", search="login", state=state, wait=50)

    for id, now in [
        ("awaited1", "working"),
        ("notmatch", "done"),
        ("notbusy1", "queued"),
        ("notbusy1", "done"),
        ("awaited1", "failed"),
    ]:
        await trio.sleep(1)
        machine.put(id, state=now)

    assert len((await result())["clones"]) == (0 if state else 2)
    assert trio.current_time() - began == pytest.approx(5)


async def test_a_wait_ends_at_once_with_nothing_busy_and_else_when_its_time_is_up(
    sim, autojump_clock
):
    (await sim.add_node("laptop")).put("working1")
    await settle()
    began = trio.current_time()

    for narrowed in ({"state": "done"}, {"node": "desk"}, {"search": "nothing"}):
        assert (await sim.call("list", wait=50, **narrowed))["clones"] == []
    assert trio.current_time() == began
    await sim.call("list", wait=7)
    assert trio.current_time() - began == pytest.approx(7)

    result = sim.begin("list", wait=50)
    await settle()
    sim.authority.nodes.remove("laptop")
    with trio.fail_after(0.01):
        assert (await result())["clones"] == []
