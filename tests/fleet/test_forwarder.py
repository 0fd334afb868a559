"""Rule 10, and what the forwarder says of a write. The hub is real, and reached over HTTP."""

import socket

import pytest
import trio

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.client.forwarder import Forwarder
from shadowclone_hub.client.hub_client import HubClient
from shadowclone_hub.fleet.routes import Routes
from shadowclone_hub.model.calls import Get, ListClones, Publish, Sessions, Start, Stop
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.results import Written
from tests.support.machine import FakeMachine
from tests.support.nodes import eventually, run_node
from tests.support.waiting import PATIENCE


class Laptop:
    """A joined machine. Each call is made by a new forwarder, as each command makes one."""

    def __init__(self, hub, db):
        self.machine = FakeMachine("laptop")
        self.url = hub.url
        self.token = hub.join("laptop")
        self._db = db

    async def call(self, call):
        async def locate():
            return self.url, Secret(self.token)

        routes = Routes(self._db, utc_now)
        forwarder = Forwarder(HubClient(locate), self.machine, routes, lambda call, by: None)
        return await forwarder.call(call, "local program")

    async def refusal(self, call):
        with pytest.raises(Refusal) as refused:
            await self.call(call)
        return refused.value

    async def link(self, nursery):
        async def online():
            return (await self.call(ListClones(node="laptop"))).warning is None

        nursery.start_soon(run_node, self.url, self.token, self.machine)
        await eventually(online)
        self.machine.calls.clear()

    async def lose_answers(self, nursery):
        """From now on each request reaches the hub, and its answer is lost on the way back."""
        port = int(self.url.rpartition(":")[2])

        async def relay(near):
            far = await trio.open_tcp_stream("127.0.0.1", port)
            async with far, trio.open_nursery() as upstream:
                upstream.start_soon(_copy, near, far)
                await far.receive_some()
                upstream.cancel_scope.cancel()

        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        await nursery.start(trio.serve_listeners, relay, listeners)
        self.url = f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}"


async def _copy(source, sink):
    async for data in source:
        await sink.send_all(data)


@pytest.fixture
def laptop(hub, tmp_path):
    with open_clones_database(Home(tmp_path / "laptop")) as db:
        yield Laptop(hub, db)


async def test_rule_8_a_node_token_reaches_both_tools_on_the_whole_fleet(hub, laptop, nursery):
    await laptop.link(nursery)

    there = await laptop.call(Start(task="There"))
    here = await laptop.call(Start(task="Here", node="laptop"))
    listing = await laptop.call(ListClones())

    assert there.clone.node == "desk"
    assert here.clone.node == "laptop"
    assert {clone.id for clone in listing.clones} == {there.clone.id, here.clone.id}
    assert {by for _, by in hub.machine.calls + laptop.machine.calls} == {"node laptop"}
    assert listing.warning is here.warning is None


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda hub: hub.stop(), "out of reach"),
        (lambda hub: hub.configure(locked=True), "is locked"),
        (lambda hub: hub.configure(allow=["10.0.0.0/8"]), "allowlist"),
        (lambda hub: hub.authority.nodes.remove("laptop"), "no longer knows"),
    ],
    ids=["stopped", "locked", "not allowed", "removed"],
)
async def test_rule_10_without_the_hub_only_this_machine_is_reached(hub, laptop, spoil, why):
    elsewhere = hub.machine.put()
    spoil(hub)

    for call in (
        Start(task="A task"),
        Start(task="A task", node="desk"),
        Stop(id=elsewhere.id),
        Get(id=elsewhere.id),
        ListClones(node="desk"),
        Sessions(node="desk"),
        Start(task="A task", kind=Kind.PLAN),
    ):
        refusal = await laptop.refusal(call)
        assert refusal.code == "offline"
        assert (why in refusal.message) is True
    assert hub.machine.calls == laptop.machine.calls == []

    started = await laptop.call(Start(task="A task", node="laptop"))
    for call in (
        ListClones(search="task"),
        Sessions(),
        Get(id=started.clone.id),
        Stop(id=started.clone.id),
    ):
        warning = (await laptop.call(call)).warning
        assert why in warning
        assert "this machine only" in warning
    assert len(laptop.machine.effects) == 2


async def test_a_call_for_this_node_runs_here_when_the_hub_finds_it_offline(hub, laptop):
    async with trio.open_nursery() as link:
        heard_of = laptop.machine.put()
        await laptop.link(link)
        link.cancel_scope.cancel()

    async def offline():
        return not (await laptop.call(ListClones())).nodes[1].online

    await eventually(offline)
    laptop.machine.put(heard_of.id, state="done")

    started = await laptop.call(Start(task="A task", node="laptop"))
    stopped = await laptop.call(Stop(id=started.clone.id))
    with trio.fail_after(40):
        detail = await laptop.call(Get(id=heard_of.id, wait=50))
    listing = await laptop.call(ListClones(node="laptop"))

    assert stopped.clone.state == "stopped"
    assert detail.clone.state == "done"
    assert detail.clone.stale is False
    assert [clone.stale for clone in listing.clones] == [False, False]
    for result in (started, stopped, detail, listing):
        assert "no link to the node laptop" in result.warning


async def test_the_hubs_caveat_is_passed_on(hub, laptop):
    async def publish(*_):
        return Written(clone=finished, repeated=True, warning="It is not on GitHub.")

    finished = hub.machine.put(state="done")
    hub.machine.call = publish

    assert (await laptop.call(Publish(id=finished.id))).warning == "It is not on GitHub."


async def test_the_hubs_refusal_for_another_node_is_passed_on(hub, laptop):
    hub.join("server")

    refusal = await laptop.refusal(Start(task="A task", node="server"))

    assert refusal.code == "offline"
    assert ("server is offline" in refusal.message) is True
    assert laptop.machine.calls == []


async def test_a_write_that_may_have_run_is_never_denied_and_never_run_here(hub, laptop, nursery):
    await laptop.lose_answers(nursery)
    lost = await laptop.refusal(Start(task="A task"))
    assert lost.code == "unknown_outcome"
    assert len(hub.machine.effects) == 1

    hub.stop()
    laptop.url = hub.url
    for node in (None, "laptop"):
        again = Start(task="A task", node=node, request_id=lost.request_id)
        assert (await laptop.refusal(again)).code == "unknown_outcome"

    hub.start()
    written = await laptop.call(again)
    assert written.clone.node == "desk"
    assert written.repeated is True
    assert len(hub.machine.effects) == 1
    assert laptop.machine.calls == []


async def test_a_write_for_this_node_whose_answer_is_lost_runs_once(laptop, nursery):
    await laptop.link(nursery)
    await laptop.lose_answers(nursery)

    written = await laptop.call(Start(task="A task", node="laptop"))

    assert [by for _, by in laptop.machine.calls] == ["node laptop", "local program"]
    assert [written.clone.id] == list(laptop.machine.report().clones)


async def test_a_start_that_ran_here_alone_is_not_run_again_by_the_hub(hub, laptop):
    hub.configure(locked=True)
    first = await laptop.call(Start(task="A task", node="laptop", request_id="mine"))
    hub.configure(locked=False)

    again = await laptop.call(Start(task="A task", request_id="mine"))

    assert again.clone.id == first.clone.id
    assert again.repeated is True
    assert hub.machine.calls == []


async def test_a_refused_start_leaves_its_request_id_free(hub, laptop):
    hub.configure(locked=True)
    await laptop.refusal(Start(task="A task", request_id="mine"))

    written = await laptop.call(Start(task="A task", node="laptop", request_id="mine"))

    assert written.clone.node == "laptop"
    assert written.repeated is False


@pytest.mark.parametrize(
    "shut_out",
    [lambda hub: hub.configure(locked=True), lambda hub: hub.authority.nodes.remove("laptop")],
    ids=["lock", "nodes remove"],
)
@pytest.mark.parametrize(
    ("call", "code"),
    [(Get(id="working1"), "offline"), (Stop(id="working1"), "unknown_outcome")],
    ids=["get", "stop"],
)
async def test_shutting_a_node_out_ends_its_open_calls(hub, laptop, nursery, shut_out, call, code):
    async def hang(*_):
        shut_out(hub)
        await trio.sleep_forever()

    hub.machine.put("working1")
    hub.machine.call = hang

    refusal = await laptop.refusal(call)

    assert refusal.code == code
    assert "did not answer" not in refusal.message


@pytest.mark.parametrize(("ours", "upgrade"), [(1, "this machine"), (3, "the hub's machine")])
async def test_a_hub_of_another_protocol_runs_nothing(hub, laptop, monkeypatch, ours, upgrade):
    monkeypatch.setattr("shadowclone_hub.client.exchange.PROTOCOL", ours)
    monkeypatch.setattr("shadowclone_hub.link.protocol.PROTOCOL", ours)

    refusal = await laptop.refusal(Start(task="Why?", kind=Kind.QUESTION))
    here = await laptop.call(Start(task="Why?", kind=Kind.QUESTION, node="laptop"))

    assert refusal.code == "offline"
    assert f"Upgrade shadowclone-hub on {upgrade}" in refusal.message
    assert hub.machine.calls == []
    assert here.clone.node == "laptop"
    assert laptop.machine.effects[0].kind == Kind.QUESTION


async def test_the_same_words_go_where_they_ran_without_the_hub(hub, laptop):
    hub.configure(locked=True)
    await laptop.call(Start(task="A task", node="laptop"))
    hub.configure(locked=False)

    again = await laptop.call(Start(task="A task"))

    assert again.clone.node == "laptop"
    assert hub.machine.calls == []


async def test_a_slow_hub_is_waited_for_and_one_that_hangs_is_not(hub, laptop, monkeypatch):
    async def slowly(*arguments):
        await trio.sleep(0.3)
        return await quickly(*arguments)

    monkeypatch.setattr("shadowclone_hub.client.hub_client.SILENT_SECONDS", 0.05)
    monkeypatch.setattr("shadowclone_hub.client.hub_client._CONNECT_SECONDS", PATIENCE)
    quickly = hub.machine.call
    hub.machine.call = slowly
    assert (await laptop.call(Start(task="A task"))).clone.node == "desk"

    monkeypatch.setattr("shadowclone_hub.client.hub_client._CONNECT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as deaf, trio.fail_after(50):
        laptop.url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert "this machine only" in (await laptop.call(ListClones())).warning


async def test_rule_10_the_same_words_with_no_node_do_not_run_here_without_the_hub(hub, laptop):
    hub.configure(locked=True)
    await laptop.call(Start(task="A task", node="laptop", request_id="mine"))

    for call in (Start(task="A task"), Start(task="Other words", request_id="mine")):
        for _ in range(2):
            assert (await laptop.refusal(call)).code == "offline"

    assert len(laptop.machine.calls) == 1
