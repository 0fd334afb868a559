"""`start` with `from`: its defaults, its ticket, and the bundle's way through the hub."""

import contextlib
import json
import random
import tempfile
from datetime import timedelta
from unittest import mock

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from trio.testing import MockClock

from shadowclone_hub.base.data import Malformed, converter, structure, structure_json
from shadowclone_hub.fleet.relay import STALL_SECONDS, TRANSFERS_AT_ONCE
from shadowclone_hub.link.frames import Closing, decode
from shadowclone_hub.link.messages import MOST_MESSAGE_BYTES, receive_message, send_message
from shadowclone_hub.link.streams import MESSAGE_BYTES, Purpose
from shadowclone_hub.link.transfers import (
    MOST_FAILURES,
    MOST_PACKING,
    MOST_RESTARTS,
    BundleOrder,
    DeliveryNotice,
    Handover,
    Receipt,
    transfer_handlers,
)
from shadowclone_hub.model.arguments import to_params
from shadowclone_hub.model.bundles import (
    MOST_AWAITED,
    MOST_BUNDLE_BYTES,
    MOST_HAVES,
    Offer,
    Origin,
    Wanted,
)
from shadowclone_hub.model.refusal import Code, Refusal
from tests.support.fuzzing import spoilt
from tests.support.nodes import STATUS, state, summary
from tests.support.simulation import settle, simulation

BUNDLE = random.Random(1).randbytes(12 * MESSAGE_BYTES + 5)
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
    machine.bundles[SOURCE] = BUNDLE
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
    offsets = []
    give = machine.give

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
    assert call.from_ == SOURCE
    assert call.repository is None
    assert call.agent is None
    assert laptop.origins == {}


@pytest.mark.parametrize(
    ("source", "target"), [("laptop", "server"), ("desk", "server"), ("laptop", "desk")]
)
async def test_the_bundle_reaches_another_node_with_the_sources_defaults(
    fleet, source, target, autojump_clock
):
    await add_source(fleet, source)

    id = await move(fleet, target)
    await settle()

    machine = fleet.machines[target]
    assert machine.bundle_of(id) == BUNDLE
    assert [(call.repository, call.agent) for call in machine.effects] == [("project", "codex")]
    assert machine.origins[id].node == source
    assert machine.origins[id].id == SOURCE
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
    assert gives == []
    laptop.put(SOURCE, state="done")
    await settle()
    assert fleet.machines[target].bundle_of(first) == BUNDLE

    await fleet.stop_node("laptop")
    second = await move(fleet, target, task="Again")
    await trio.sleep(100)
    fleet.start_node("laptop")
    await settle()
    assert fleet.machines[target].bundle_of(second) == BUNDLE


@pytest.mark.parametrize("node", ["laptop", "server"])
@pytest.mark.parametrize("fault", ["cut link", "cut stream", "silent", "hub", "restart", "lock"])
async def test_it_goes_on_from_where_it_was(fleet, fault, node, autojump_clock):
    gives = count_gives(await add_source(fleet))
    server = fleet.machines["server"]
    server.seconds_per_read = 1
    id = await move(fleet)
    await trio.sleep(1.5)

    match fault:
        case "cut link":
            fleet.cables[node].cut()
        case "cut stream":
            fleet.channels[node][-1].cut()
        case "silent":
            fleet.channels[node][-1].silence()
        case "hub":
            await fleet.restart_hub(crash=True)
        case "restart":
            await fleet.stop_node(node)
            fleet.start_node(node)
        case "lock":
            fleet.authority.settings.change(locked=True)
            await trio.sleep(20)
            assert server.awaited()
            fleet.authority.settings.change(locked=False)
    await trio.sleep(90)

    assert server.bundle_of(id) == BUNDLE
    assert gives[0] == 0
    assert len(gives) == 2
    assert gives[1] >= 2 * MESSAGE_BYTES


async def test_a_source_that_takes_minutes_holds_up_no_call(fleet, autojump_clock):
    ready_at = trio.current_time() + 200
    count_gives(await add_source(fleet), lambda _: trio.sleep_until(ready_at))
    ids = [await move(fleet, task=f"Task {number}") for number in range(5)]
    await trio.sleep(150)

    with trio.fail_after(0.01):
        for node in ("laptop", "server"):
            assert "clone" in await fleet.call("start", task="Meanwhile", node=node)
    await trio.sleep(120)

    assert {fleet.machines["server"].bundle_of(id) for id in ids} == {BUNDLE}


async def test_a_local_session_is_found_by_its_id_or_as_the_last(fleet, autojump_clock):
    laptop = fleet.machines["laptop"]
    server = fleet.machines["server"]
    for machine, id in ((server, "older-chat"), (laptop, "newer-chat")):
        await trio.sleep(1)
        machine.add_session(id)
        machine.bundles[id] = id.encode()

    await move(fleet, None, **{"from": "OLDER-chat"})
    moved = await move(fleet, request_id="mine", **{"from": "last"})
    await settle()
    assert [call.from_ for call in server.effects] == ["older-chat", "last"]
    assert server.bundle_of(moved) == b"newer-chat"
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
    del laptop.bundles[SOURCE]
    laptop.remove(SOURCE)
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


@pytest.mark.parametrize(
    ("changes", "state"), [(MOST_RESTARTS, "working"), (MOST_RESTARTS + 1, "failed")]
)
async def test_a_bundle_that_keeps_changing_is_given_up(fleet, changes, state, autojump_clock):
    laptop = await add_source(fleet)
    server = fleet.machines["server"]
    server.seconds_per_read = 1
    gives = count_gives(laptop)
    id = await move(fleet)

    for change in range(changes):
        while len(gives) <= change:
            await trio.sleep(0.1)
        await trio.sleep(1.5)
        laptop.bundles[SOURCE] += b"more"
        fleet.channels["server"][-1].cut()

    assert (await outcome(fleet, id))["state"] == state
    assert (server.bundle_of(id) == laptop.bundles[SOURCE]) is (state == "working")


@pytest.fixture
def handlers(monkeypatch):
    """By a node's name, the stream handlers that it gets in place of the real ones."""
    scripted = {}

    def handlers_of(machine):
        return transfer_handlers(machine) | scripted.get(machine.report().name, {})

    monkeypatch.setattr("shadowclone_hub.link.dialler.transfer_handlers", handlers_of)
    return scripted


class Claimant:
    """A node that asks for whichever ticket the test names."""

    @classmethod
    async def add(cls, sim, handlers, name):
        self = cls()
        handlers[name] = {Purpose.RECEIVE_BUNDLE: self._receive}
        self._answers, self._answer = trio.open_memory_channel(1)
        self._sim = sim
        self._name = name
        self._awaited = []
        self.machine = await sim.add_node(name)
        self.machine.awaited = lambda: self._awaited
        return self

    async def start(self, **more):
        """The ticket of a new `start` that this node accepts."""
        return self.machine.origins[await move(self._sim, self._name, **more)].ticket

    async def claim(self, ticket, *, delivered=False):
        """The hub's `Handover`, and the bytes after it."""
        self._delivered = delivered
        self._awaited = [ticket]
        self.machine.set_status()
        answer = await self._answer.receive()
        self._awaited = []
        self.machine.set_status()
        await settle()
        return answer

    async def _receive(self, stream):
        await receive_message(stream, DeliveryNotice)
        await send_message(stream, Wanted())
        handover = await receive_message(stream, Handover)
        await send_message(stream, Receipt(self._delivered))
        await self._answers.send((handover, b"".join([data async for data in stream])))


async def test_rule_8_work_travels_only_to_the_target_of_an_accepted_start(
    fleet, handlers, autojump_clock
):
    gives = count_gives(await add_source(fleet))
    target = await Claimant.add(fleet, handlers, "target")
    other = await Claimant.add(fleet, handlers, "other")
    ticket = await target.start()
    with mock.patch.object(target.machine, "start_from") as start_from:
        start_from.side_effect = Refusal(Code.LIMIT, "No.")
        await fleet.call("start", **FROM | {"task": "Refused"}, node="target")
    refused = start_from.call_args.args[2].ticket

    for node, shown in ((other, ticket), (target, refused), (target, "f" * 32)):
        handover, _ = await node.claim(shown, delivered=True)
        assert handover.final
    assert gives == []

    for delivered in (False, True):
        _, content = await target.claim(ticket, delivered=delivered)
        assert content == BUNDLE
    handover, _ = await target.claim(ticket)
    assert handover.final


async def test_a_ticket_lasts_30_days_from_its_last_use(fleet, handlers, autojump_clock):
    await add_source(fleet)
    target = await Claimant.add(fleet, handlers, "target")
    ticket = await target.start()

    for days, final in ((29.9, False), (29.9, False), (30, True)):
        fleet.clock_error += timedelta(days=days)
        handover, _ = await target.claim(ticket)
        assert handover.final is final


async def test_the_hub_passes_on_no_more_than_was_offered(sim, handlers, autojump_clock):
    async def send_too_much(stream):
        await receive_message(stream, BundleOrder)
        await send_message(stream, Handover(Offer(offset=0, size=3, digest="d")))
        await stream.send_all(b"123456")

    handlers["laptop"] = {Purpose.SEND_BUNDLE: send_too_much}
    await sim.add_node("laptop")
    await add_source(sim)
    target = await Claimant.add(sim, handlers, "target")

    _, content = await target.claim(await target.start())

    assert content == b"123"


@pytest.mark.parametrize("answer", [b"\0\0\0\2[]", (MOST_MESSAGE_BYTES + 1).to_bytes(4)])
async def test_a_source_that_talks_nonsense_fails_the_clone(sim, handlers, answer, autojump_clock):
    handlers["laptop"] = {Purpose.SEND_BUNDLE: lambda stream: stream.send_all(answer)}
    for name in ("laptop", "server"):
        await sim.add_node(name)
    await add_source(sim)

    assert "made no sense" in (await outcome(sim, await move(sim)))["reason"]


async def test_a_transfer_that_stalls_is_begun_again(sim, handlers, autojump_clock):
    async def stall(stream):
        orders.append(await receive_message(stream, BundleOrder))
        await send_message(stream, Handover(Offer(offset=0, size=3, digest="d")))
        await stream.send_all(b"1")
        await trio.sleep_forever()

    orders = []
    handlers["laptop"] = {Purpose.SEND_BUNDLE: stall}
    for name in ("laptop", "server"):
        await sim.add_node(name)
    await add_source(sim)

    await move(sim)
    await trio.sleep(STALL_SECONDS + 5)

    assert [order.wanted.offset for order in orders] == [0, 1]


@pytest.mark.parametrize("many", ["sources", "targets"])
async def test_four_transfers_at_once_go_to_one_node_and_come_from_one(fleet, many, autojump_clock):
    others = [f"other{number}" for number in range(TRANSFERS_AT_ONCE + 1)]
    for name in others:
        await fleet.add_node(name)
    gives = [count_gives(each, lambda _: trio.sleep(9)) for each in fleet.machines.values()]
    for name in others:
        source, target = (name, "server") if many == "sources" else ("laptop", name)
        id = fleet.machines[source].put(f"{name}id", state="done").id
        await settle()
        await move(fleet, target, **{"from": id})
    await settle()

    assert sum(map(len, gives)) == TRANSFERS_AT_ONCE


@pytest.mark.parametrize(("seconds", "state"), [(599, "working"), (601, "failed")])
async def test_a_source_has_10_minutes_to_pack(fleet, seconds, state, monkeypatch, autojump_clock):
    monkeypatch.setattr("shadowclone_hub.link.transfers.MOST_FAILURES", 1)
    count_gives(await add_source(fleet), lambda _: trio.sleep(seconds))
    id = await move(fleet)

    await trio.sleep(602)

    assert (await outcome(fleet, id))["state"] == state


async def test_a_drop_does_not_interrupt_the_packing(fleet, autojump_clock):
    async def pack(_):
        await trio.sleep(10)
        finished.append(trio.current_time() - began)

    finished = []
    count_gives(await add_source(fleet), pack)
    began = trio.current_time()
    await move(fleet)
    await trio.sleep(5)

    fleet.cables["laptop"].cut()
    await trio.sleep(6)

    assert finished == [pytest.approx(10, abs=0.1)]


async def test_a_source_packs_for_so_many_streams_and_has_the_next_wait(fleet, autojump_clock):
    gives = count_gives(await add_source(fleet), lambda _: trio.sleep_forever())
    origin = Origin(ticket="t", node="laptop", id=SOURCE, unfinished=False)

    for _ in range(MOST_PACKING + 1):
        async with fleet.fleet.open_stream("laptop", Purpose.SEND_BUNDLE) as stream:
            await send_message(stream, BundleOrder(origin, Wanted()))

    assert len(gives) == MOST_PACKING


def awaiting(*tickets):
    return json.dumps({"type": "awaiting", "tickets": tickets})


def test_a_failure_has_1000_characters_and_a_ticket_128():
    assert structure({"failure": "x" * 1000}, Handover).failure == "x" * 1000
    assert structure({"failure": "x" * 1001}, Handover).failure == "x" * 999 + "…"
    assert decode(awaiting("t" * 128))
    assert decode(awaiting("t" * 129)) is None


def test_a_node_awaits_at_most_1000_tickets():
    assert decode(awaiting(*map(str, range(MOST_AWAITED))))
    assert decode(awaiting(*map(str, range(MOST_AWAITED + 1)))) is None


@pytest.mark.parametrize(
    ("kind", "most", "past"),
    [
        (Wanted, {"offset": 0}, {"offset": -1}),
        (Wanted, {"offset": MOST_BUNDLE_BYTES}, {"offset": MOST_BUNDLE_BYTES + 1}),
        (Wanted, {"haves": ["a" * 40]}, {"haves": ["--all"]}),
        (Wanted, {"haves": ["a" * 64] * MOST_HAVES}, {"haves": ["a" * 40] * (MOST_HAVES + 1)}),
        (Offer, {"size": MOST_BUNDLE_BYTES}, {"size": MOST_BUNDLE_BYTES + 1}),
        (Offer, {"offset": 2}, {"offset": 3}),
        (Offer, {"offset": 0}, {"offset": -1}),
        (Offer, {"digest": "d" * 128}, {"digest": "d" * 129}),
    ],
)
def test_a_message_may_reach_its_limits_and_not_pass_them(kind, most, past):
    usual = {"offset": 0, "size": 2, "digest": "d"}

    assert structure(usual | most, kind)
    with pytest.raises(Malformed):
        structure(usual | past, kind)


_ORIGIN = {"ticket": "TICKET", "node": "laptop", "id": SOURCE, "unfinished": False}
_START = {"name": "shadowclone_clone", "arguments": {"operation": "start", **FROM}}
_FRAMES = [
    {"type": "awaiting", "tickets": ["TICKET"]},
    {"type": "dial", "ticket": "TICKET"},
    {"type": "tool", "id": "t", "by": "me", "params": _START, "origin": _ORIGIN},
    state(
        summary("archived", state="done", archived=True, group="g", rank=1),
        node=STATUS | {"quota": [{"agent": "codex", "used_percent": 5}]},
    ),
]
_HANDOVERS = [
    converter.unstructure(Handover(Offer(offset=0, size=1, digest="d"))),
    converter.unstructure(Handover(failure="No.", final=True)),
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
            assert sim.machines["server"].bundle_of(id) == BUNDLE
            assert json.dumps(await sim.call("list"), allow_nan=False)

    with tempfile.TemporaryDirectory() as folder:
        trio.run(scenario, folder, clock=MockClock(autojump_threshold=0))


@settings(max_examples=200)
@given(spoilt(_HANDOVERS))
def test_any_answer_is_malformed_or_within_the_limits(text):
    with contextlib.suppress(Malformed):
        read = structure_json(text, Handover)
        assert read.offer is None or 0 <= read.offer.offset <= read.offer.size <= MOST_BUNDLE_BYTES
