"""A bad, slow or flooding node harms only its own link."""

import json
import tempfile

import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from trio.testing import MockClock

from shadowclone_hub.link.frames import MOST_CLONES, CloseCode
from shadowclone_hub.mcp.render import render
from shadowclone_hub.model.calls import ListClones
from shadowclone_hub.model.results import NodeStatus, Summary
from tests.support.fuzzing import spoilt
from tests.support.nodes import STATUS, question, state, summary
from tests.support.samples import sample_data
from tests.support.simulation import settle, simulation


async def test_unknown_types_fields_and_states_pass_and_a_bad_row_is_skipped(sim, autojump_clock):
    node = await sim.scripted_node("laptop")
    rows = [summary("../../id"), 5, summary("unusual1", state="dreaming", novel=1), {}]

    for frame in ({"type": "novel"}, [], "null", {"type": "result", "id": "unasked"}):
        await node.send(frame)
    await node.send(state(*rows, novel=1, node=STATUS | {"novel": 1}))
    await settle()

    [clone] = await sim.listed()
    assert clone["id"] == "unusual1"
    assert clone["state"] == "dreaming"
    assert clone["stale"] is False


async def test_a_node_may_report_so_many_clones_and_no_more(sim, autojump_clock, monkeypatch):
    monkeypatch.setattr("shadowclone_hub.fleet.contact._SHARE", 1000)  # however slow the machine
    node = await sim.scripted_node("laptop")

    for first in range(0, MOST_CLONES, 2500):
        await node.send(state(*(summary(f"{n:08}") for n in range(first, first + 2500))))
    await node.send(state(summary("00000000", state="done")))
    await settle()
    assert await sim.is_online("laptop")

    await node.send(state(summary("onemore1")))
    await settle()
    assert "10,000 clones" in sim.cables["laptop"].closing.reason
    assert len(sim.fleet.roster.clones_of("laptop")) == MOST_CLONES


async def test_a_snapshot_without_an_end_is_bounded_too(sim, autojump_clock, monkeypatch):
    monkeypatch.setattr("shadowclone_hub.link.frames.MOST_CLONES", 3)
    node = await sim.scripted_node("laptop")

    for number in range(4):
        await node.send(state(summary(f"{number:08}"), snapshot="part"))
    await settle()

    assert sim.cables["laptop"].closing.code == CloseCode.NOT_ALLOWED


async def test_a_flood_is_read_slowly_and_then_dropped(sim, autojump_clock, nursery):
    server = await sim.add_node("server")
    node = await sim.scripted_node("laptop")
    nursery.start_soon(node.close_code)
    megabyte = json.dumps({"type": "novel", "padding": " " * 1_000_000})
    for _ in range(1000):
        await node.send(megabyte)
    await node.send(state(summary("thetail1")))

    await trio.sleep(1)
    with trio.fail_after(0.01):
        await sim.call("start", task="A task", node="server")
    await trio.sleep(25)

    assert sim.cables["laptop"].closing.reason == "no answer to a ping"
    assert [clone["node"] for clone in await sim.listed()] == ["server"]
    assert len(server.effects) == 1
    assert sim.cables["server"].closing is None


async def test_a_node_that_takes_no_frame_holds_up_only_its_own_calls(sim, autojump_clock):
    await sim.add_node("server")
    await sim.scripted_node("laptop", summary("working1"))
    sim.cables["laptop"].hub_end.send = lambda _: trio.sleep_forever()

    stuck = [sim.begin("send", id="working1", text=f"Number {n}") for n in range(40)]
    await settle()

    with trio.fail_after(0.01):
        assert "clone" in await sim.call("start", task="A task", node="server")
        assert len(await sim.listed()) == 2
    with trio.fail_after(15):
        assert {(await result())["error"]["code"] for result in stuck} == {"unknown_outcome"}


_ASKING = summary("working1", state="waiting", questions=[question("qabc123")])
_DETAIL = _ASKING | {
    "report": "A report",
    "messages": [{"text": "Hello", "by": "me", "delivered": True}],
    "base": {"ref": "main", "commit": "abc"},
    "check": {"passed": True, "commit": "abc", "output": "ok"},
    "usage": {"input_tokens": 1, "output_tokens": 2, "cost_usd": 0.5},
}
_GOOD_FRAMES = [
    state(_ASKING, removed=["goneaway"]),
    state(_ASKING, snapshot="end"),
    state(sample_data(Summary) | {"id": "working1"}, node=sample_data(NodeStatus)),
    *(
        {"type": "result", "id": "1", "result": {"structuredContent": content}}
        for content in (
            {"clone": _DETAIL, "text": "A log", "cursor": "1"},
            {"error": {"code": "limit", "message": "No."}},
        )
    ),
]


@settings(max_examples=60)
@given(st.lists(spoilt(_GOOD_FRAMES) | st.text() | st.binary(), min_size=12, max_size=12))
def test_no_frame_ends_a_task_or_spoils_the_roster(frames):
    """An error in any task of the hub would leave `simulation` as an exception."""

    async def scenario(folder):
        async with simulation(folder) as sim:
            await sim.scripted_node("server", summary("innocent"))
            for frame in frames:
                node = await sim.scripted_node("laptop", summary("working1"))
                result = sim.begin("get", id="working1", node="laptop")
                await node.receive()
                await node.send(frame)
                await trio.sleep(0.01)
                sim.cables["laptop"].cut()
                assert len(json.dumps(await result(), allow_nan=False)) < 30_000
                assert render(await sim.fleet.call(ListClones(), "a test")).encode()
            assert [clone["id"] for clone in await sim.listed(node="server")] == ["innocent"]
            await settle()
            before = await sim.listed(node="laptop")
            await sim.restart_hub()
            assert await sim.listed(node="laptop") == before

    with tempfile.TemporaryDirectory() as folder:
        trio.run(scenario, folder, clock=MockClock(autojump_threshold=0))
