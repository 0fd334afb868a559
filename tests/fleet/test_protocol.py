"""A node of another protocol is refused, and calls reach any other node whole."""

import base64

import pytest

from shadowclone_hub.model.calls import Get, Start, View
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.results import Detail, Picture, Quota, Written
from tests.support.nodes import state, summary
from tests.support.simulation import settle

CALLS = [
    ("start", {"task": "A task", "kind": "question"}),
    ("start", {"task": "A task", "agents": ["claude", "codex"]}),
    ("start", {"issue": 7}),
    ("send", {"id": "working1", "text": "More", "effort": "low"}),
    ("archive", {"id": "working1"}),
    ("attach", {"id": "working1", "name": "a.txt", "data": "YQ==", "size": 1}),
    ("get", {"id": "working1", "view": "changes", "wait": 50}),
    ("get", {"id": "working1", "brief": True}),
    ("sessions", {}),
]


async def test_each_kind_of_call_reaches_a_node(sim, autojump_clock):
    laptop = await sim.add_node("laptop")
    laptop.put("working1")
    await settle()

    for operation, arguments in CALLS:
        assert "error" not in await sim.call(operation, node="laptop", **arguments)

    assert laptop.effects[-1].data == b"a"


@pytest.mark.parametrize(("protocol", "upgrade"), [(1, "laptop"), (3, "the hub's machine")])
async def test_a_node_of_another_protocol_is_refused_until_it_is_upgraded(
    sim, autojump_clock, protocol, upgrade
):
    advice = f"Upgrade shadowclone-hub on {upgrade}"
    node = await sim.scripted_node("laptop")
    await node.send(state(summary("working1")))
    await node.send(state(snapshot="end", protocol=protocol))
    await settle()
    assert sim.cables["laptop"].closing.code == 4400
    await sim.restart_hub()

    assert advice in (await sim.call("list"))["notice"]
    assert advice not in (await sim.call("list", node="desk"))["notice"]
    assert advice in (await sim.call("get", id="working1"))["notice"]
    error = (await sim.call("stop", id="working1"))["error"]
    assert error["code"] == "offline"
    assert advice in error["message"]

    await sim.add_node("laptop")
    assert advice not in (await sim.call("list"))["notice"]


async def test_a_picture_a_race_and_a_quota_cross_the_link(sim, autojump_clock):
    async def answer(call, by):
        if isinstance(call, Get):
            return Detail(clone=race[0], image=picture)
        return Written(clone=race[0], clones=race, warning="Mind this.")

    laptop = await sim.add_node("laptop")
    race = [laptop.put(group="therace", node="a lie") for _ in range(2)]
    picture = Picture("image/png", 2, 1, base64.b64encode(bytes(75_000)).decode())
    laptop.call = answer
    laptop.set_status(quota=[Quota("codex", 40)])
    await settle()

    detail = await sim.fleet.call(Get(id=race[0].id, view=View.FILE, path="a.png"), "me")
    written = await sim.fleet.call(Start(task="Go", node="laptop", agents=("a", "b")), "me")

    assert detail.image == picture
    assert [clone.node for clone in written.clones] == ["laptop", "laptop"]
    assert written.warning == f"The node laptop says:\n{quote_data('Mind this.')}"
    [node] = (await sim.call("list", node="laptop"))["nodes"]
    assert node["quota"] == [{"agent": "codex", "used_percent": 40, "resets_at": None}]
