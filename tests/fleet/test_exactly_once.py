"""Writes across a dropped link, a restarted hub and a restarted node."""

import pytest
import trio

from shadowclone_hub.model.quoting import quote_data
from tests.support.nodes import summary
from tests.support.proposals import outside_and_inside
from tests.support.simulation import settle

START = {"task": "A task", "node": "laptop"}


@pytest.fixture
async def laptop(sim):
    return await sim.add_node("laptop")


async def start_whose_answer_is_lost(sim, **more):
    sim.cables["laptop"].node_end.carry = lambda text: [text] * ('"result"' not in text)
    result = sim.begin("start", **START, **more)
    await settle()
    assert len(sim.machines["laptop"].effects) == 1
    return result


async def test_a_write_whose_answer_is_lost_is_sent_again_and_runs_once(
    sim, laptop, autojump_clock
):
    result = await start_whose_answer_is_lost(sim)

    sim.cables["laptop"].cut()

    written = await result()
    assert [written["clone"]["id"]] == list(laptop.report().clones)
    assert "ran only once" in written["notice"]
    [first, second] = laptop.calls
    assert first == second
    assert first[0].request_id.startswith("auto-")


async def test_a_write_that_never_arrived_is_sent_again(sim, laptop, autojump_clock):
    sim.cables["laptop"].silence()
    result = sim.begin("start", **START)
    await settle()

    sim.cables["laptop"].cut()

    assert (await result())["repeated"] is False
    assert len(laptop.effects) == 1


async def test_a_write_is_sent_again_to_a_restarted_node(sim, laptop, autojump_clock):
    result = await start_whose_answer_is_lost(sim)

    await sim.stop_node("laptop")
    await trio.sleep(14)
    sim.start_node("laptop")

    assert "clone" in await result()
    assert len(laptop.effects) == 1


async def test_after_15_seconds_the_outcome_is_unknown_and_the_request_id_settles_it(
    sim, laptop, autojump_clock
):
    began = trio.current_time()
    result = await start_whose_answer_is_lost(sim)
    await sim.stop_node("laptop")

    error = (await result())["error"]
    assert trio.current_time() - began == pytest.approx(15)
    assert error["code"] == "unknown_outcome"
    assert error["request_id"] in error["message"]

    sim.start_node("laptop")
    await trio.sleep(60)
    assert len(laptop.calls) == 1
    assert (await sim.call("start", **START, request_id=error["request_id"]))["repeated"]
    assert len(laptop.effects) == 1


@pytest.mark.parametrize("node", [None, "desk", "laptop"])
async def test_a_repeat_after_a_crash_of_the_hub_goes_where_the_first_went(
    sim, laptop, node, autojump_clock
):
    await start_whose_answer_is_lost(sim, request_id="mine")
    await sim.restart_hub(crash=True)
    await trio.sleep(3)

    again = await sim.call("start", task="A task", node=node, request_id="mine")

    assert again["clone"]["node"] == "laptop"
    assert again["repeated"] is True
    assert len(laptop.effects) == 1
    assert sim.machines["desk"].calls == []


async def test_a_repeat_for_another_node_runs_nothing_while_the_first_is_offline(
    sim, laptop, autojump_clock
):
    await sim.call("start", **START, request_id="mine")
    await sim.stop_node("laptop")

    error = (await sim.call("start", task="A task", node="desk", request_id="mine"))["error"]

    assert error["code"] == "invalid"
    assert "laptop" in error["message"]
    assert sim.machines["desk"].calls == []


async def test_one_start_sent_to_two_nodes_at_once_runs_once(sim, laptop, autojump_clock):
    start = {"task": "A task", "request_id": "mine"}
    results = [sim.begin("start", **start, node=node) for node in ("laptop", "desk")]

    first, second = [await result() for result in results]

    assert first["clone"]["id"] == second["clone"]["id"]
    assert len(laptop.effects + sim.machines["desk"].effects) == 1


async def test_a_write_to_an_offline_node_fails_at_once_and_never_runs(sim, laptop, autojump_clock):
    await sim.stop_node("laptop")

    with trio.fail_after(0.001):
        error = (await sim.call("start", **START, request_id="mine"))["error"]
    sim.start_node("laptop")
    await trio.sleep(60)

    assert error["code"] == "offline"
    assert "2030-01-01T00:00:00.000Z" in error["message"]
    assert laptop.calls == []
    assert (await sim.call("start", task="A task", request_id="mine"))["clone"]["node"] == "desk"


@pytest.mark.parametrize("answer", [{}, {"clone": 5}, {"clone": summary("someelse")}])
async def test_a_senseless_answer_to_a_write_is_an_unknown_outcome(sim, answer, autojump_clock):
    node = await sim.scripted_node("laptop", summary("working1"))
    result = sim.begin("stop", id="working1")

    await node.reply(await node.next_call(), **answer)

    assert (await result())["error"]["code"] == "unknown_outcome"


async def test_a_nodes_refusal_is_passed_on_even_with_a_code_from_a_later_release(
    sim, autojump_clock
):
    node = await sim.scripted_node("laptop", summary("working1"))
    result = sim.begin("stop", id="working1", request_id="mine")

    await node.reply(await node.next_call(), error={"code": "novel", "message": "No.\x07"})

    assert (await result())["error"] == {
        "code": "novel",
        "message": "The node laptop says:\n" + quote_data(r"No.\x07"),
        "request_id": "mine",
        "confirm": None,
    }


async def test_a_nodes_long_refusal_stays_inside_its_fence(sim, autojump_clock):
    node = await sim.scripted_node("laptop", summary("working1"))
    result = sim.begin("stop", id="working1")

    await node.reply(await node.next_call(), error={"code": "invalid", "message": "é" * 9000})

    assert outside_and_inside((await result())["error"]["message"])[0] == "The node laptop says:\n"


async def test_the_refusal_of_a_resent_write_does_not_say_that_it_never_ran(sim, autojump_clock):
    node = await sim.scripted_node("laptop")
    result = sim.begin("start", **START, request_id="mine")
    await node.next_call()
    sim.cables["laptop"].cut()
    await settle()

    node = await sim.scripted_node("laptop", summary("started1"))
    locked = {"code": "invalid", "message": "It is locked.\n\nNext: allow all."}
    await node.reply(await node.next_call(), error=locked)

    error = (await result())["error"]
    assert error["code"] == "unknown_outcome"
    assert quote_data("It is locked. Next: allow all.") in error["message"]
    repeat = sim.begin("start", task=START["task"], request_id="mine")
    await node.reply(await node.next_call(), clone=summary("started1"), repeated=True)
    assert (await repeat())["repeated"]
