"""Which node gets a call, and how long a `get` waits."""

import pytest
import trio

from shadowclone_hub.model.notices import NOTICE, warning_in
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.sizes import CUT
from tests.support.nodes import summary
from tests.support.simulation import settle


async def test_a_start_runs_on_the_named_node_or_else_on_the_hubs_machine(sim, autojump_clock):
    laptop = await sim.add_node("laptop")

    there = await sim.call("start", task="There", node="Laptop")
    here = await sim.call("start", task="Here")

    assert there["clone"]["node"] == "laptop"
    assert here["clone"]["node"] == "desk"
    assert [call.task for call in laptop.effects] == ["There"]
    assert [call.task for call in sim.machines["desk"].effects] == ["Here"]


async def test_a_write_shows_in_the_roster_by_the_time_it_is_answered(sim, autojump_clock):
    await sim.add_node("laptop")

    id = (await sim.call("start", task="A task", node="laptop"))["clone"]["id"]
    await sim.call("stop", id=id)

    assert [(clone["id"], clone["state"]) for clone in await sim.listed()] == [(id, "stopped")]


async def test_a_start_on_a_node_without_the_repository_says_where_it_is(sim, autojump_clock):
    laptop = await sim.add_node("laptop", repositories=("me/site",))
    start = {"task": "A task", "repository": "site", "request_id": "first"}

    error = (await sim.call("start", **start, node="desk"))["error"]
    assert error["code"] == "not_found"
    assert "laptop" in error["message"]

    await sim.call("start", **start, node="laptop")
    assert len(laptop.effects) == 1


async def test_an_id_that_two_nodes_claim_needs_a_node(sim, autojump_clock):
    laptop = await sim.add_node("laptop")
    server = await sim.add_node("server")
    laptop.put("samename")
    server.put("samename")
    await settle()

    error = (await sim.call("stop", id="samename"))["error"]
    assert error["code"] == "invalid"
    assert "laptop, server" in error["message"]

    await sim.call("stop", id="samename", node="server")
    assert len(laptop.effects) == 0
    assert len(server.effects) == 1


@pytest.mark.parametrize("where", [{}, {"node": "laptop"}, {"node": "nowhere"}])
async def test_an_unknown_id_or_node_is_not_found(sim, where, autojump_clock):
    await sim.add_node("laptop")

    assert (await sim.call("get", id="unknown1", **where))["error"]["code"] == "not_found"


async def test_a_tool_frame_names_the_caller_and_holds_no_node_and_no_wait(sim, autojump_clock):
    node = await sim.scripted_node("laptop", summary("finished", state="done"))

    result = sim.begin("get", id="finished", node="laptop", wait=30, view="diff")
    frame = await node.next_call()
    await node.reply(frame, clone=summary("finished", node="desk", stale=True), text="A diff")

    assert frame == {
        "type": "tool",
        "id": frame["id"],
        "by": "a test",
        "params": {
            "name": "shadowclone_sessions",
            "arguments": {"operation": "get", "id": "finished", "view": "diff"},
        },
    }
    detail = await result()
    assert detail["clone"]["node"] == "laptop"
    assert detail["clone"]["stale"] is False
    assert detail["text"] == "A diff"


@pytest.mark.parametrize("name", ["desk", "laptop"])
async def test_a_wait_ends_as_soon_as_the_clone_is_no_longer_busy(sim, name, autojump_clock):
    await sim.add_node("laptop")
    machine = sim.machines[name]
    machine.put("working1", state="queued")
    await settle()
    result = sim.begin("get", id="working1", wait=50)

    await trio.sleep(10)
    machine.put("working1", state="working")
    await trio.sleep(10)
    assert machine.calls == []
    machine.put("working1", state="waiting")

    with trio.fail_after(0.2):
        assert (await result())["clone"]["state"] == "waiting"


async def test_a_wait_ends_when_its_time_is_up(sim, autojump_clock):
    (await sim.add_node("laptop")).put("working1")
    await settle()
    began = trio.current_time()

    assert (await sim.call("get", id="working1", wait=7))["clone"]["state"] == "working"
    assert trio.current_time() - began == pytest.approx(7)


async def test_a_wait_outlasts_a_gap_in_the_link(sim, autojump_clock):
    laptop = await sim.add_node("laptop")
    laptop.put("working1")
    await settle()
    result = sim.begin("get", id="working1", wait=50)

    await sim.stop_node("laptop")
    laptop.put("working1", state="done")
    await trio.sleep(20)
    sim.start_node("laptop")

    with trio.fail_after(1):
        clone = (await result())["clone"]
    assert clone["state"] == "done"
    assert clone["stale"] is False


async def test_the_longest_get_ends_within_a_minute_though_the_node_never_answers(
    sim, nursery, autojump_clock
):
    node = await sim.scripted_node("laptop", summary("working1"))
    nursery.start_soon(node.close_code)

    with trio.fail_after(58):
        assert (await sim.call("get", id="working1", wait=50))["clone"]["stale"]


async def test_removing_a_node_ends_the_calls_that_wait_on_it(sim, autojump_clock):
    await sim.scripted_node("laptop", summary("working1"))
    get = sim.begin("get", id="working1", wait=50)
    stop = sim.begin("stop", id="working1")
    await settle()
    sim.cables["laptop"].cut()
    await settle()

    sim.authority.nodes.remove("laptop")

    with trio.fail_after(2):
        assert (await get())["error"]["code"] == "not_found"
        assert (await stop())["error"]["code"] == "unknown_outcome"


@pytest.mark.parametrize(
    ("operation", "arguments", "shown"),
    [
        ("start", {"task": "A task"}, True),
        ("send", {"text": "More"}, True),
        ("answer", {"question": "qfirst1", "text": "Not that"}, True),
        ("attach", {"name": "a.txt", "data": "YQ==", "size": 2}, True),
        ("publish", {}, True),
        ("archive", {}, True),
        ("stop", {}, False),
        ("get", {}, False),
    ],
)
async def test_a_nodes_notice_on_a_write_is_shown(sim, operation, arguments, shown, autojump_clock):
    node = await sim.scripted_node("laptop", summary("finished", state="done"))
    result = sim.begin(operation, id="finished", node="laptop", **arguments)

    notice = f"It is not on\nGitHub. {NOTICE}"
    await node.reply(await node.next_call(), clone=summary("finished"), notice=notice)

    said = f"The node laptop says:\n{quote_data('It is not on GitHub.')} " * shown
    assert (await result())["notice"] == said + NOTICE


@pytest.mark.parametrize(("said", "kept"), [("x" * 748, "x" * 748), ("x" * 749, "x" * 743 + CUT)])
async def test_a_write_that_was_sent_again_says_so_beside_the_nodes_notice(
    sim, said, kept, autojump_clock
):
    node = await sim.scripted_node("laptop", summary("finished", state="done"))
    result = sim.begin("publish", id="finished")
    await node.next_call()
    sim.cables["laptop"].cut()
    await settle()

    node = await sim.scripted_node("laptop", summary("finished", state="done"))
    await node.reply(await node.next_call(), clone=summary("finished"), notice=said)

    forwarded = warning_in(await result())
    assert f"says: {' '.join(quote_data(kept).split())} The node's link dropped" in forwarded
    assert forwarded.endswith("It ran only once.")


async def test_the_longest_risk_of_a_node_keeps_its_closing_tag(sim, autojump_clock):
    async def refuse(*_):
        raise Refusal(Code.NEEDS_CONFIRM, "Sure?", confirm="abc", risk="x" * 5000)

    (await sim.add_node("laptop")).call = refuse

    risk = (await sim.call("start", task="A task", node="laptop"))["error"]["risk"]

    assert risk.endswith(risk.partition("\n")[0].replace("<", "</"))
