"""`start` with `from`: its defaults, its ticket, and the parcel's way through the hub."""

import base64
import contextlib
import json
import random
import tempfile
from datetime import timedelta

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from trio.testing import MockClock

from shadowclone_hub.fleet.link import MOST_PULLS
from shadowclone_hub.link.frames import Closing, decode
from shadowclone_hub.link.responder import Uplink
from shadowclone_hub.link.transfers import MOST_FAILURES, NOT_YET, Handover, hand_over
from shadowclone_hub.model.arguments import to_params
from shadowclone_hub.model.bundles import (
    MOST_HAVES,
    MOST_PARCEL_BYTES,
    PART_BYTES,
    Origin,
    Part,
    Wanted,
)
from tests.support.fuzzing import spoilt
from tests.support.machine import FullMachine
from tests.support.nodes import STATUS, state, summary
from tests.support.simulation import settle, simulation

PARCEL = random.Random(1).randbytes(3 * PART_BYTES + 5)
SOURCE = "original"
FROM = {"task": "Go on", "from": SOURCE}


@pytest.fixture
async def fleet(sim):
    for name in ("laptop", "server"):
        await sim.add_node(name)
    return sim


async def add_source(sim, name="laptop", state="done"):
    machine = sim.machines[name]
    machine.put(SOURCE, state=state, agent="codex")
    machine.parcels[SOURCE] = PARCEL
    await settle()
    return machine


async def move(sim, to="server", **more):
    result = await sim.call("start", **FROM | more, node=to)
    assert "error" not in result, result
    return result["clone"]["id"]


async def outcome(sim, id):
    """The clone once it is no longer queued."""
    with trio.fail_after(300):
        while True:
            clone = (await sim.call("get", id=id))["clone"]
            if clone["state"] != "queued":
                return clone
            await trio.sleep(1)


def count_gives(machine, before=None):
    offsets, give = [], machine.give

    async def counted(origin, wanted):
        offsets.append(wanted.offset)
        if before:
            await before(wanted)
        return await give(origin, wanted)

    machine.give = counted
    return offsets


async def test_by_default_it_runs_beside_its_source_and_nothing_travels(fleet, autojump_clock):
    laptop = await add_source(fleet)

    await move(fleet, to=None)

    [call] = laptop.effects
    assert (call.from_, call.repository, call.agent, laptop.origins) == (SOURCE, None, None, {})


@pytest.mark.parametrize(
    ("source", "target"), [("laptop", "server"), ("desk", "server"), ("laptop", "desk")]
)
async def test_the_parcel_reaches_another_node_with_the_sources_defaults(
    fleet, source, target, autojump_clock
):
    await add_source(fleet, source)

    id = await move(fleet, target)
    await settle()

    machine = fleet.machines[target]
    assert machine.parcel_of(id) == PARCEL
    assert [(call.repository, call.agent) for call in machine.effects] == [("project", "codex")]
    assert (machine.origins[id].node, machine.origins[id].id) == (source, SOURCE)
    assert fleet.db.value("SELECT count(*) FROM tickets WHERE open") == 0

    await move(fleet, target, agent="claude")
    await move(fleet, target, agents=["claude", "codex"])
    assert [call.agent for call in machine.effects[1:]] == ["claude", None]


@pytest.mark.parametrize("target", ["server", "desk"])
async def test_it_waits_quietly_for_an_unfinished_or_absent_source(fleet, target, autojump_clock):
    laptop = await add_source(fleet, state="working")
    gives = count_gives(laptop)
    first = await move(fleet, target)

    await trio.sleep(200)
    laptop.put(SOURCE, state="failed")
    await trio.sleep(100)
    assert len(gives) <= 7
    laptop.put(SOURCE, state="done")
    await settle()
    assert fleet.machines[target].parcel_of(first) == PARCEL

    await fleet.stop_node("laptop")
    second = await move(fleet, target, task="Again")
    await trio.sleep(100)
    fleet.start_node("laptop")
    await settle()
    assert fleet.machines[target].parcel_of(second) == PARCEL


@pytest.mark.parametrize("fault", ["cut source", "cut target", "silent", "hub", "target"])
async def test_it_goes_on_from_where_it_was(fleet, fault, autojump_clock):
    halfway = trio.Event()

    async def stall_once(wanted):
        if wanted.offset == 2 * PART_BYTES and not halfway.is_set():
            halfway.set()
            await trio.sleep(1)

    gives = count_gives(await add_source(fleet), stall_once)
    id = await move(fleet)
    await halfway.wait()

    match fault:
        case "cut source" | "cut target":
            fleet.cables["laptop" if "source" in fault else "server"].cut()
        case "silent":
            fleet.cables["laptop"].silence()
        case "hub":
            await fleet.restart_hub(crash=True)
        case "target":
            await fleet.stop_node("server")
            fleet.start_node("server")
    await trio.sleep(60)

    assert fleet.machines["server"].parcel_of(id) == PARCEL
    assert gives == [part * PART_BYTES for part in (0, 1, 2, 2, 3)]


async def test_a_source_that_takes_minutes_holds_up_no_call(fleet, autojump_clock):
    ready_at = trio.current_time() + 200
    count_gives(await add_source(fleet), lambda _: trio.sleep_until(ready_at))
    ids = [await move(fleet, task=f"Task {number}") for number in range(5)]
    await trio.sleep(150)

    with trio.fail_after(0.01):
        for node in ("laptop", "server"):
            assert "clone" in await fleet.call("start", task="Meanwhile", node=node)
    await trio.sleep(120)

    assert {fleet.machines["server"].parcel_of(id) for id in ids} == {PARCEL}


async def test_a_desk_session_is_found_by_its_id_or_as_the_last(fleet, autojump_clock):
    laptop, server = fleet.machines["laptop"], fleet.machines["server"]
    for machine, id in ((server, "older-chat"), (laptop, "newer-chat")):
        await trio.sleep(1)
        machine.add_session(id)
        machine.parcels[id] = id.encode()

    await move(fleet, None, **{"from": "OLDER-chat"})
    moved = await move(fleet, request_id="mine", **{"from": "last"})
    await settle()
    assert [call.from_ for call in server.effects] == ["older-chat", "last"]
    assert server.parcel_of(moved) == b"newer-chat"
    first, _ = server.calls[-1]

    await trio.sleep(1)
    server.add_session("newest-chat", agent="claude")
    await fleet.restart_hub(crash=True)
    await trio.sleep(5)
    assert await move(fleet, None, request_id="mine", **{"from": "last"}) == moved
    assert server.calls[-1][0] == first


async def test_the_target_gets_the_same_words_though_the_source_has_changed(fleet, autojump_clock):
    laptop = await add_source(fleet)
    await move(fleet)
    laptop.put(SOURCE, agent="claude")
    await settle()

    await move(fleet)

    first, again = (to_params(call, ["request_id"]) for call, _ in fleet.machines["server"].calls)
    assert first == again


async def test_a_transfer_that_can_never_work_fails_its_clone_with_the_cause(fleet, autojump_clock):
    laptop = await add_source(fleet, state="working")
    left = await move(fleet)
    del laptop.parcels[SOURCE]
    assert "has nothing to send" in (await outcome(fleet, left))["reason"]

    await add_source(fleet, state="working")
    left = await move(fleet, task="Another")
    fleet.authority.nodes.remove("laptop")
    fleet.join("laptop")
    assert "has left the hub" in (await outcome(fleet, left))["reason"]


@pytest.mark.parametrize(("faults", "state"), [(-1, "working"), (0, "failed")])
async def test_a_fault_is_tried_again_five_times(fleet, faults, state, autojump_clock):
    async def fail(_):
        if len(gives) <= MOST_FAILURES + faults:
            raise ZeroDivisionError

    gives = count_gives(await add_source(fleet), fail)

    assert (await outcome(fleet, await move(fleet)))["state"] == state


async def test_a_parcel_that_never_ends_is_given_up(fleet, autojump_clock, monkeypatch):
    async def ever_changing(*_):
        return Part(offset=0, data=b"x", size=2, digest=random.randbytes(8).hex())

    monkeypatch.setattr("shadowclone_hub.link.transfers.MOST_PARTS", 4)  # as many as PARCEL has
    laptop = await add_source(fleet)
    assert (await outcome(fleet, await move(fleet, task="It fits")))["state"] == "working"
    laptop.give = ever_changing

    assert "kept changing" in (await outcome(fleet, await move(fleet)))["reason"]


async def ticket_of(sim, node, **answer):
    result = sim.begin("start", **FROM, node="target")
    frame = await node.next_call()
    await node.reply(frame, **answer or {"clone": summary("newclone", state="queued")})
    await result()
    return frame["origin"]["ticket"]


def pull(ticket, id="p", **wanted):
    return {
        "type": "pull",
        "id": id,
        "wanted": {"ticket": ticket, "offset": 0, "haves": []} | wanted,
    }


async def pulled(node, ticket, **wanted):
    await node.send(pull(ticket, **wanted))
    return (await node.next_call())["result"]


async def test_rule_8_work_travels_only_to_the_target_of_an_accepted_start(fleet, autojump_clock):
    gives = count_gives(await add_source(fleet))
    target, other = await fleet.scripted_node("target"), await fleet.scripted_node("other")
    refused = await ticket_of(fleet, target, error={"code": "limit", "message": "No."})
    ticket = await ticket_of(fleet, target)

    for node, shown in ((other, ticket), (target, refused), (target, "f" * 32)):
        assert (await pulled(node, shown))["final"]
    assert gives == []

    assert base64.b64decode((await pulled(target, ticket))["part"]["data"]) == PARCEL[:PART_BYTES]
    await other.send({"type": "delivered", "ticket": ticket})
    await settle()
    assert (await pulled(target, ticket))["part"]
    await target.send({"type": "delivered", "ticket": ticket})
    await settle()
    assert (await pulled(target, ticket))["final"]


async def test_a_ticket_lasts_30_days_from_its_last_use(fleet, autojump_clock):
    await add_source(fleet)
    target = await fleet.scripted_node("target")
    ticket = await ticket_of(fleet, target)

    for days, final in ((29.9, False), (29.9, False), (30, True)):
        fleet.clock_error += timedelta(days=days)
        assert (await pulled(target, ticket))["final"] is final


async def test_requests_for_parts_are_limited(fleet, autojump_clock):
    laptop = await add_source(fleet, state="working")
    gives = count_gives(laptop)
    target = await fleet.scripted_node("target")
    ticket = await ticket_of(fleet, target)

    for bad in (
        {"offset": -1},
        {"offset": MOST_PARCEL_BYTES + 1},
        {"haves": ["--all"]},
        {"haves": ["a" * 40] * (MOST_HAVES + 1)},
    ):
        await target.send(pull(ticket, **bad))
    await settle()
    assert gives == []

    for number in range(MOST_PULLS + 1):
        await target.send(pull(ticket, str(number), haves=["a" * 64] * MOST_HAVES))
    await settle()
    assert len(gives) == MOST_PULLS


async def test_notices_of_delivery_are_limited_too(sim, autojump_clock, monkeypatch):
    async def delivered(_, membership, ticket):
        taken.append(ticket)
        await trio.sleep_forever()

    monkeypatch.setattr("shadowclone_hub.fleet.relay.Relay.delivered", delivered)
    taken, target = [], await sim.scripted_node("target")

    for number in range(2 * MOST_PULLS + 1):
        await target.send({"type": "delivered", "ticket": str(number)})
    await settle()

    assert len(taken) == 2 * MOST_PULLS


async def test_a_not_yet_is_held_back_for_45_seconds(fleet, autojump_clock):
    await add_source(fleet, state="working")
    target = await fleet.scripted_node("target")
    ticket, began = await ticket_of(fleet, target), trio.current_time()

    assert await pulled(target, ticket) == NOT_YET.to_data()
    assert trio.current_time() - began == pytest.approx(45)


@pytest.mark.parametrize(("seconds", "has_part"), [(44.9, True), (45.1, False)])
async def test_the_hub_waits_45_seconds_for_a_part(fleet, seconds, has_part, autojump_clock):
    count_gives(await add_source(fleet), lambda _: trio.sleep(seconds))
    target = await fleet.scripted_node("target")

    assert bool((await pulled(target, await ticket_of(fleet, target)))["part"]) is has_part


@pytest.mark.parametrize("targets", [["a", "a", "a"], ["a", "b", "c"]])
async def test_two_parts_at_once_go_to_one_node_and_come_from_one(fleet, targets, autojump_clock):
    sources = ["laptop", "laptop", "server"] if len(set(targets)) == 1 else ["laptop"] * 3
    gives = [count_gives(fleet.machines[name], lambda _: trio.sleep(9)) for name in {*sources}]
    for name in set(targets):
        await fleet.add_node(name)
    for number, (source, target) in enumerate(zip(sources, targets, strict=True)):
        id = fleet.machines[source].put(f"source0{number}", state="done").id
        await settle()
        await move(fleet, target, **{"from": id})
    await settle()

    assert sum(map(len, gives)) == 2


@pytest.mark.parametrize(("seconds", "failure"), [(599, None), (601, "in 10 minutes")])
async def test_a_source_has_10_minutes_to_pack(seconds, failure, autojump_clock):
    source = FullMachine()
    source.give = lambda *_: trio.sleep(seconds)
    origin = Origin(ticket="t", node="laptop", id=SOURCE, unfinished=False)

    handover = await hand_over(source, origin, Wanted(ticket="t", offset=0, haves=()))

    assert failure in handover.failure if failure else handover == NOT_YET


async def test_a_target_asks_again_after_2_minutes_without_an_answer(autojump_clock):
    began = trio.current_time()

    assert await Uplink().fetch(Wanted(ticket="t", offset=0, haves=())) == NOT_YET
    assert trio.current_time() - began == pytest.approx(120)


def test_a_failure_has_1000_characters_and_a_ticket_or_a_digest_128():
    def read(failure=None, digest="d"):
        part = Part(offset=0, data=b"x", size=1, digest=digest)
        return Handover.from_data(Handover(part, failure).to_data())

    assert read("x" * 1000).failure == "x" * 1000
    assert read("x" * 1001).failure == "x" * 999 + "…"
    assert read(digest="d" * 128).part
    assert read(digest="d" * 129).failure
    assert decode(json.dumps(pull("t" * 128)))
    assert decode(json.dumps(pull("t" * 129))) is None


@pytest.mark.parametrize(
    ("offset", "length", "size", "taken"),
    [
        (MOST_PARCEL_BYTES - PART_BYTES, PART_BYTES, MOST_PARCEL_BYTES, True),
        (0, 1, MOST_PARCEL_BYTES + 1, False),
        (0, PART_BYTES + 1, MOST_PARCEL_BYTES, False),
        (1, 2, 2, False),
        (-1, 1, 2, False),
    ],
)
def test_a_part_past_a_limit_is_a_failure(offset, length, size, taken):
    sent = Handover(Part(offset=offset, data=bytes(length), size=size, digest="d"))

    read = Handover.from_data(json.loads(json.dumps(sent.to_data())))

    assert read == sent if taken else "200 MiB" in read.failure


_WANTED = {"ticket": "TICKET", "offset": 0, "haves": ["a" * 40]}
_ORIGIN = {"ticket": "TICKET", "node": "laptop", "id": SOURCE, "unfinished": False}
_START = {"name": "shadowclone_clone", "arguments": {"operation": "start", **FROM}}
_FRAMES = [
    {"type": "pull", "id": "p", "wanted": _WANTED},
    {"type": "give", "id": "g", "origin": _ORIGIN, "wanted": _WANTED},
    {"type": "delivered", "ticket": "TICKET"},
    {"type": "tool", "id": "t", "by": "me", "params": _START, "origin": _ORIGIN},
    state(
        summary("archived", state="done", archived=True, group="g", rank=1),
        node=STATUS | {"quota": [{"agent": "codex", "used_percent": 5}]},
    ),
]
_HANDOVERS = [
    Handover(Part(offset=0, data=b"x", size=1, digest="d")).to_data(),
    Handover(failure="No.", final=True).to_data(),
]


@settings(max_examples=15)
@given(st.lists(spoilt(_FRAMES), min_size=25, max_size=25))
def test_no_frame_of_a_transfer_ends_a_task_at_either_end(frames):
    async def scenario(folder):
        async with simulation(folder) as sim:
            for name in ("laptop", "server"):
                await sim.add_node(name)
            laptop = await add_source(sim, state="working")
            id = await move(sim)
            ticket = sim.machines["server"].origins[id].ticket
            for frame in frames:
                cable = sim.cables["laptop"]
                await cable.hub_end.send(frame.replace("TICKET", "other"))
                with contextlib.suppress(Closing):  # either end may hang up on such a frame
                    await cable.node_end.send(frame.replace("TICKET", ticket))
                await trio.sleep(0.01)
                if cable.closing:
                    await sim.stop_node("laptop")
                    sim.start_node("laptop")
                    await settle()
            laptop.put(SOURCE, state="done")
            await trio.sleep(60)
            assert sim.machines["server"].parcel_of(id) == PARCEL
            assert json.dumps(await sim.call("list"), allow_nan=False)

    with tempfile.TemporaryDirectory() as folder:
        trio.run(scenario, folder, clock=MockClock(autojump_threshold=0))


@settings(max_examples=200)
@given(spoilt(_HANDOVERS))
def test_any_answer_is_a_valid_part_a_failure_or_not_yet(text):
    read = Handover.from_data(json.loads(text))

    assert Handover.from_data(json.loads(json.dumps(read.to_data()))) == read
    assert read.part is None or 0 <= read.part.offset <= read.part.size <= MOST_PARCEL_BYTES
