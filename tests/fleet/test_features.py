"""No call runs with an argument dropped, and the new ones reach their node whole."""

import base64

import pytest
import trio

from shadowclone_hub.tools.calls import Get, Start, View
from shadowclone_hub.tools.render import fence
from shadowclone_hub.tools.results import Detail, Picture, Quota, Written
from tests.support.nodes import STATUS, state
from tests.support.simulation import settle

NEW_CALLS = [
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


@pytest.mark.parametrize("name", ["desk", "laptop"])
async def test_a_node_is_refused_what_it_lacks_until_it_is_upgraded(sim, name, autojump_clock):
    await sim.add_node("laptop")
    machine = sim.machines[name]
    features = machine.report().status.features
    machine.put("working1")
    machine.set_status(features=())
    await settle()

    with trio.fail_after(0.01):
        for operation, arguments in NEW_CALLS:
            error = (await sim.call(operation, node=name, **arguments))["error"]
            assert error["code"] == "invalid"
            assert f"The node {name}" in error["message"]
            assert "Upgrade" in error["message"]
    assert machine.calls == []
    assert len(await sim.listed(node=name, state="working", search="task", wait=1)) == 1

    machine.set_status(features=features)
    await settle()
    for operation, arguments in NEW_CALLS:
        assert "error" not in await sim.call(operation, node=name, **arguments)
    assert machine.effects[-1].data == b"a"


async def test_a_write_is_not_sent_again_to_a_node_that_came_back_older(sim, autojump_clock):
    node = await sim.scripted_node("laptop")
    await node.send(state(node=STATUS | {"features": ["kind"]}))
    await settle()
    result = sim.begin("start", task="A task", kind="plan", node="laptop")
    await node.next_call()
    sim.cables["laptop"].cut()
    await settle()

    node = await sim.scripted_node("laptop")

    assert (await result())["error"]["code"] == "unknown_outcome"
    assert (await node.receive())["type"] == "ping"


async def test_a_picture_a_race_and_a_quota_cross_the_link(sim, autojump_clock):
    async def answer(call, by):
        if isinstance(call, Get):
            return Detail(clone=race[0], image=picture)
        return Written(clone=race[0], clones=race, caveat="Mind this.")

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
    assert written.caveat == f"The node laptop says:\n{fence('Mind this.')}"
    [node] = (await sim.call("list", node="laptop"))["nodes"]
    assert node["quota"] == [{"agent": "codex", "used_percent": 40, "resets_at": None}]
