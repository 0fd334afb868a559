"""How starts spread over nodes and pools."""

from collections import Counter

import pytest
import trio

from shadowclone_hub.model.results import SessionDetail
from tests.support.simulation import settle

SITE = ("me/site",)


def with_real_slots(machine, delays=(0, 0)):
    """Have each start take a slot or queue, with a pause before its report and one after."""
    call = machine.call

    async def slowly(*arguments):
        await trio.sleep(delays[0])
        written = await call(*arguments)
        free = machine.report().status.free_slots
        machine.put(written.clone.id, state="working" if free else "queued")
        machine.set_status(free_slots=max(free - 1, 0))
        await trio.sleep(delays[1])
        return written

    machine.call = slowly
    return machine


async def add_member(sim, name, repositories=SITE):
    pools = sim.authority.pools
    _, secret = pools.open(name.rpartition("-")[0], None, "desk")
    sim.authority.nodes.join(pools.mint_code(secret, name)[0], name, "desk", "127.0.0.1")
    return await sim.add_node(name, repositories=repositories)


async def placed(sim, task="A task", **arguments):
    result = await sim.call("start", **{"task": task, "repository": "site", **arguments})
    return result["error"]["code"] if "error" in result else result["clone"]["node"]


async def spread(sim, count, apart=0, **arguments):
    results = []
    for number in range(count):
        results.append(sim.begin("start", task=f"Task {number}", repository="site", **arguments))
        await trio.sleep(apart)
    return Counter([(await result())["clone"]["node"] for result in results])


@pytest.mark.parametrize("apart", [0, 0.7, 5])
@pytest.mark.parametrize("count", [4, 10])
async def test_starts_spread_evenly_however_they_overlap(sim, count, apart, autojump_clock):
    with_real_slots(await sim.add_node("laptop", repositories=SITE), (1, 0))
    with_real_slots(await sim.add_node("server", repositories=SITE), (0, 2))

    assert await spread(sim, count, apart) == {"laptop": count / 2, "server": count / 2}


async def test_a_full_hub_spills_over(sim, autojump_clock):
    with_real_slots(sim.machines["desk"], (1, 0)).set_status(repositories=SITE)
    with_real_slots(await sim.add_node("server", repositories=SITE), (1, 0))

    assert await spread(sim, 4) == {"desk": 2, "server": 2}


async def test_a_full_hub_keeps_what_no_other_node_can_do(sim, autojump_clock):
    sim.machines["desk"].set_status(repositories=SITE, free_slots=0, agents=("claude", "codex"))
    await sim.add_node("garage", repositories=("you/site",))
    assert await placed(sim, "One") == "desk"

    await sim.add_node("server", repositories=SITE)
    assert await placed(sim, "Two", agent="codex") == "desk"
    assert await placed(sim, "Three", agent="claude") == "server"


async def test_rule_11_a_pool_gets_a_start_by_name_or_when_no_other_node_has_the_repository(
    sim, autojump_clock
):
    await add_member(sim, "pods-0", ("me/site", "other/site"))
    await add_member(sim, "pods-1", ("me/docs",))
    (await sim.add_node("laptop", repositories=SITE)).set_status(free_slots=0)
    await settle()

    assert await placed(sim, "One") == "laptop"
    assert await placed(sim, "Two", node="pods", repository="me/site") == "pods-0"
    assert await placed(sim, "Three", repository="docs") == "pods-1"
    await sim.stop_node("laptop")
    assert await placed(sim, "Four") == "offline"


async def test_a_member_that_is_ending_or_offline_gets_no_start(sim, autojump_clock):
    machines = [await add_member(sim, f"pods-{number}") for number in range(3)]
    machines[0].set_status(is_ending=True)
    machines[2].set_status(free_slots=0)
    await sim.stop_node("pods-1")

    assert await placed(sim, node="pods") == "pods-2"


async def test_an_empty_pool_is_offline(sim, autojump_clock):
    sim.authority.pools.open("pods", None, "desk")

    assert await placed(sim, node="pods") == "offline"
    assert (await sim.call("list", node="pods"))["clones"] == []


async def test_a_repeat_to_a_pool_goes_to_the_first_ones_member(sim, autojump_clock):
    for name in ("pods-0", "pods-1"):
        with_real_slots(await add_member(sim, name))

    assert await placed(sim, node="pods", request_id="mine") == "pods-0"
    assert await placed(sim, node="pods", request_id="mine") == "pods-0"
    assert await placed(sim, node="pods") == "pods-0"


async def test_the_same_words_go_to_one_member_of_each_pool(sim, autojump_clock):
    for name in ("pods-0", "pods-1", "gpu-0"):
        with_real_slots(await add_member(sim, name), (1, 0))

    results = [sim.begin("start", task="A task", node=pool) for pool in ("pods", "gpu", "pods")]

    nodes = [(await result())["clone"]["node"] for result in results]
    assert nodes[0] == nodes[2]
    assert nodes[1] == "gpu-0"


async def test_a_pools_name_stands_for_its_members_in_any_call(sim, autojump_clock):
    sim.machines["desk"].put("desk1234")
    for number in range(2):
        machine = await add_member(sim, f"pods-{number}")
        machine.put(f"clone00{number}")
        machine.add_session(f"session-{number}")
    await settle()

    assert {clone["id"] for clone in await sim.listed(node="pods")} == {"clone000", "clone001"}
    assert len((await sim.call("sessions", node="pods"))["sessions"]) == 2
    assert (await sim.call("stop", id="clone001", node="pods"))["clone"]["node"] == "pods-1"
    assert (await sim.call("get", id="desk1234", node="pods"))["error"]["code"] == "not_found"


async def test_a_client_may_send_another_nodes_work_to_a_pool(sim, autojump_clock):
    desk = sim.machines["desk"]
    desk.put("desk1234", state="done", repository="me/site")
    desk.bundles["desk1234"] = b"The work"
    await add_member(sim, "pods-0", ("me/docs",))
    member = await add_member(sim, "pods-1")

    started = await sim.call("start", task="Go on", node="pods", **{"from": "desk1234"})
    await trio.sleep(5)

    assert member.bundle_of(started["clone"]["id"]) == b"The work"


async def test_rule_11_a_replacement_gets_no_earlier_write(sim, autojump_clock):
    await add_member(sim, "pods-0")
    start = {"task": "A task", "repository": "site", "request_id": "start"}
    id = (await sim.call("start", **start))["clone"]["id"]
    send = {"id": id, "node": "pods-0", "text": "More", "request_id": "send"}
    sim.cables["pods-0"].silence()
    unanswered = sim.begin("send", **send)
    await settle()
    await sim.stop_node("pods-0")

    replacement = await add_member(sim, "pods-0")

    assert (await unanswered())["error"]["code"] == "unknown_outcome"
    await sim.restart_hub()
    await trio.sleep(60)
    assert (await sim.call("start", **start))["error"]["code"] == "not_found"
    assert (await sim.call("send", **send))["error"]["code"] == "not_found"
    assert replacement.calls == []
    assert await placed(sim, request_id="new") == "pods-0"


async def test_a_node_that_has_the_agent_comes_before_an_idle_hub_that_lacks_it(
    sim, autojump_clock
):
    sim.machines["desk"].set_status(repositories=SITE, free_slots=5, agents=("claude",))
    (await sim.add_node("server", repositories=SITE)).set_status(agents=("claude", "codex"))
    await settle()

    assert await placed(sim, agent="claude") == "desk"
    assert await placed(sim, agent="codex") == "server"


async def test_a_desk_session_is_read_by_the_name_of_its_nodes_pool(sim, autojump_clock):
    id = "0" * 8 + "-0000" * 3 + "-" + "0" * 12
    await add_member(sim, "pods-0")
    member = await add_member(sim, "pods-1")
    member.add_session(id)
    call = member.call

    async def with_sessions(asked, by):
        if asked.operation == "get":
            return SessionDetail(session=member.sessions[0])
        return await call(asked, by)

    member.call = with_sessions

    assert (await sim.call("get", id=id, node="pods"))["session"]["node"] == "pods-1"
