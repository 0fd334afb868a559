"""Where a `start` that names no node runs, and where its repeats go."""

from datetime import timedelta

import pytest
import trio

from shadowclone_hub.model.refusal import Code, Refusal
from tests.support.simulation import settle

SITE = {"task": "A task", "repository": "site"}


@pytest.fixture
async def nodes(sim):
    """The hub's machine lacks the repository. The server has most room."""
    made = [await sim.add_node(name, repositories=("me/site",)) for name in ("laptop", "server")]
    await with_slots(made[1], 5)
    return made


async def with_slots(machine, count):
    machine.set_status(free_slots=count)
    await settle()


async def placed(sim, **arguments):
    result = await sim.call("start", **SITE | arguments)
    return result["error"]["code"] if "error" in result else result["clone"]["node"]


async def test_the_hubs_machine_comes_first_unless_full_and_then_the_online_node_with_most_room(
    sim, nodes, autojump_clock
):
    assert await placed(sim, task="One", repository=" SITE ") == "server"
    await sim.stop_node("server")
    await with_slots(nodes[0], 0)
    assert await placed(sim, task="Two") == "laptop"
    await sim.stop_node("laptop")
    assert await placed(sim, task="Three") == "offline"

    sim.start_node("server")
    sim.machines["desk"].set_status(repositories=("me/site",), free_slots=0)
    await settle()
    assert await placed(sim, task="Four") == "server"
    await with_slots(sim.machines["desk"], 1)
    assert await placed(sim, task="Five") == "desk"


async def test_a_name_that_could_mean_two_repositories_runs_nothing(sim, nodes, autojump_clock):
    sim.machines["desk"].set_status(repositories=())
    assert await placed(sim, task="The only one", repository=None) == "server"

    await sim.add_node("garage", repositories=("you/site",))

    assert await placed(sim) == await placed(sim, repository=None) == "invalid"
    assert await placed(sim, repository="you/site") == "garage"
    assert await placed(sim, repository="unknown") == "not_found"


@pytest.mark.parametrize("first", [{}, {"request_id": "mine"}, {"node": "server"}])
async def test_the_same_words_go_to_the_same_node_for_a_while(sim, nodes, first, autojump_clock):
    assert await placed(sim, **first) == "server"
    await with_slots(nodes[0], 9)
    await sim.restart_hub(crash=True)
    await trio.sleep(170)

    assert await placed(sim) == "server"
    assert await placed(sim, request_id="on purpose") == "laptop"
    assert await placed(sim, node="server") == "server"
    await trio.sleep(181)
    assert await placed(sim) == "laptop"
    if "request_id" in first:
        assert await placed(sim, **first) == "server"


async def test_the_same_words_twice_at_once_go_to_one_node(sim, nodes, autojump_clock):
    laptop, server = nodes
    sim.cables["server"].silence()
    first = sim.begin("start", **SITE)
    await with_slots(laptop, 9)

    second = sim.begin("start", **SITE)

    assert (await first())["error"]["code"] == "unknown_outcome"
    await second()
    assert laptop.calls == []
    assert len(server.effects) <= 1


async def test_a_refused_repeat_keeps_the_route_and_a_refused_start_leaves_none(
    sim, nodes, autojump_clock
):
    assert await placed(sim) == "server"
    await sim.stop_node("server")

    assert [await placed(sim), await placed(sim)] == ["offline", "offline"]
    assert await placed(sim, task="Other words", node="server") == "offline"
    assert await placed(sim, task="Other words") == "laptop"


async def test_a_clock_that_steps_back_neither_loses_a_route_nor_keeps_it_for_hours(
    sim, nodes, autojump_clock
):
    assert await placed(sim, request_id="mine") == "server"
    await with_slots(nodes[0], 9)

    sim.clock_error = -timedelta(hours=3)
    assert await placed(sim) == "server"
    await sim.stop_node("server")
    assert await placed(sim) == "offline"
    await trio.sleep(181)

    assert await placed(sim) == "laptop"
    assert await placed(sim, request_id="mine") == "offline"


async def test_a_request_id_goes_to_its_node_though_the_words_differ(sim, nodes, autojump_clock):
    assert await placed(sim, request_id="mine") == "server"
    await with_slots(nodes[0], 9)
    await trio.sleep(3600)

    await placed(sim, request_id="mine", title="Once more")

    assert nodes[0].calls == []
    assert len(nodes[1].effects) == 1


async def test_a_route_lasts_24_hours(sim, nodes, autojump_clock):
    assert await placed(sim, request_id="mine") == "server"
    await with_slots(nodes[0], 9)

    for minutes, node in ((24 * 60 - 1, "server"), (24 * 60, "laptop")):
        sim.clock_error = timedelta(minutes=minutes)
        assert await placed(sim, request_id="mine") == node


async def test_a_refusal_leaves_the_route_that_another_start_made_meanwhile(
    sim, nodes, autojump_clock
):
    async def refuse(*_):
        await trio.sleep(5)
        raise Refusal(Code.LIMIT, "No.")

    nodes[1].call = refuse
    refused = sim.begin("start", **SITE, node="server")
    await settle()
    assert await placed(sim, node="laptop") == "laptop"
    await refused()

    assert await placed(sim) == "laptop"
