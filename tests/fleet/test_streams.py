"""Byte streams between a hub and a node: over real WebSockets, and on the mock clock."""

import contextlib
import random

import pytest
import trio
import trio_websocket

from shadowclone_hub.fleet.streams import IDLE_SECONDS, TICKET_SECONDS
from shadowclone_hub.link.streams import MESSAGE_BYTES, MOST_STREAMS, SILENCE_SECONDS, Purpose
from tests.support.machine import FakeMachine
from tests.support.nodes import eventually, run_node, scripted_link, state
from tests.support.simulation import settle
from tests.support.wire import WiredHub

ECHO = Purpose.SEND_BUNDLE


async def echo(stream):
    async for data in stream:
        if data == b"fail":
            raise ZeroDivisionError
        await stream.send_all(data)


@pytest.fixture(autouse=True)
def nodes_echo(monkeypatch):
    for module in ("link.dialler", "fleet.fleet"):
        monkeypatch.setattr(f"shadowclone_hub.{module}.transfer_handlers", lambda _: {ECHO: echo})


async def echoed(fleet, data, node="laptop"):
    async def send():
        await stream.send_all(data)
        await stream.send_eof()

    async with fleet.open_stream(node, ECHO) as stream, trio.open_nursery() as nursery:
        nursery.start_soon(send)
        return b"".join([each async for each in stream])


class Served:
    """A hub on a loopback port, which the node "laptop" has joined."""

    def __init__(self, hub):
        self.authority = hub.authority
        self.fleet = hub.parts.fleet
        self.url = f"http://127.0.0.1:{hub.port}"
        self.tokens = {
            name: hub.node_bearer(name)["Authorization"].removeprefix("Bearer ")
            for name in ("laptop", "other")
        }

    async def until_online(self, name="laptop"):
        async def is_online():
            node = self.fleet.roster.nodes.get(name)
            return node and node.online

        await eventually(is_online)

    async def link(self, nursery):
        async def run():
            with contextlib.suppress(ExceptionGroup):  # a removed node quits
                await run_node(self.url, self.tokens["laptop"], FakeMachine("laptop"))

        nursery.start_soon(run)
        await self.until_online()

    @contextlib.asynccontextmanager
    async def scripted(self, name):
        async with scripted_link(self.url, self.tokens[name]) as node:
            await node.send(state(snapshot="end"))
            await self.until_online(name)
            yield node

    def dial(self, token, ticket, **headers):
        headers |= {"Authorization": f"Bearer {token}", "Shadowclone-Ticket": ticket}
        url = self.url.replace("http", "ws") + "/nodes/stream"
        return trio_websocket.open_websocket_url(url, extra_headers=list(headers.items()))

    async def rejection(self, token, ticket):
        with pytest.raises(trio_websocket.ConnectionRejected) as rejected:
            async with self.dial(token, ticket):
                pass
        return rejected.value.status_code

    async def read_until_broken(self):
        with pytest.raises(trio.BrokenResourceError):
            async with self.fleet.open_stream("laptop", ECHO) as stream:
                await stream.receive_some()


@pytest.fixture
async def served(tmp_path):
    async with WiredHub(tmp_path).serving() as hub:
        yield Served(hub)


@pytest.mark.parametrize("own", [False, True])
async def test_bytes_pass_both_ways_unchanged(served, nursery, own):
    await served.link(nursery)
    node = served.fleet.own_name if own else "laptop"

    for data in (random.Random(1).randbytes(5 * MESSAGE_BYTES + 1), b"", b"end"):
        assert await echoed(served.fleet, data, node) == data


async def test_a_writer_waits_for_its_reader_and_calls_do_not(served, nursery):
    await served.link(nursery)
    megabytes = 0

    with trio.CancelScope() as stalled:
        async with served.fleet.open_stream("laptop", ECHO) as stream:
            while megabytes < 100:
                stalled.relative_deadline = 1
                await stream.send_all(bytes(2**20))
                megabytes += 1

    assert megabytes < 100
    assert await echoed(served.fleet, b"still there") == b"still there"


async def test_rule_9_a_ticket_opens_one_stream_for_the_node_that_it_was_sent_to(served, nursery):
    token = served.tokens["laptop"]
    async with served.scripted("laptop") as node, served.scripted("other"):
        nursery.start_soon(served.read_until_broken)
        ticket = (await node.next_call())["ticket"]

        assert await served.rejection("made-up", ticket) == 401
        assert await served.rejection(served.tokens["other"], ticket) == 410
        assert await served.rejection(token, "made-up") == 410
        async with served.dial(token, ticket) as socket:
            assert await socket.get_message() == "open send-bundle"
            assert await served.rejection(token, ticket) == 410


@pytest.mark.parametrize("how", ["lock", "allow", "remove"])
async def test_what_ends_a_link_ends_its_streams(served, nursery, how):
    await served.link(nursery)

    async with served.fleet.open_stream("laptop", ECHO) as stream:
        await stream.send_all(b"1")
        assert await stream.receive_some() == b"1"
        match how:
            case "lock":
                served.authority.settings.change(locked=True)
            case "allow":
                served.authority.settings.change(allow=["10.0.0.0/8"])
            case "remove":
                served.authority.nodes.remove("laptop")
        with pytest.raises(trio.BrokenResourceError):
            await stream.receive_some()

    status = await served.rejection(served.tokens["laptop"], "any")
    assert status == {"lock": 423, "allow": 403, "remove": 401}[how]


async def test_the_allowlist_ends_a_stream_from_another_address_than_its_link(served, nursery):
    async with served.scripted("laptop") as node:
        nursery.start_soon(served.read_until_broken)
        ticket = (await node.next_call())["ticket"]
        elsewhere = {"X-Forwarded-For": "203.0.113.7"}
        async with served.dial(served.tokens["laptop"], ticket, **elsewhere) as socket:
            await socket.get_message()
            served.authority.settings.change(allow=["127.0.0.1/32"])
            with trio.fail_after(SILENCE_SECONDS / 3):
                with pytest.raises(trio_websocket.ConnectionClosed):
                    await socket.get_message()
        assert served.fleet.roster.nodes["laptop"].online


async def test_a_websocket_is_used_again_until_it_has_been_idle_for_a_minute(sim, autojump_clock):
    await sim.add_node("laptop")
    for _ in range(3):
        await echoed(sim.fleet, b"1")
        await trio.sleep(IDLE_SECONDS - 1)
    [cable] = sim.channels["laptop"]
    assert not cable.closing

    await trio.sleep(2)

    assert cable.closing
    assert await echoed(sim.fleet, b"2") == b"2"


async def test_what_one_stream_left_unread_never_reaches_the_next(sim, autojump_clock):
    await sim.add_node("laptop")
    async with sim.fleet.open_stream("laptop", ECHO) as stream:
        await stream.send_all(b"left over")
        await stream.receive_some(1)
        await stream.send_all(b"and more")

    assert await echoed(sim.fleet, b"next") == b"next"
    assert len(sim.channels["laptop"]) == 1


async def test_a_quiet_stream_lasts_and_a_dead_one_breaks(sim, autojump_clock):
    await sim.add_node("laptop")
    async with sim.fleet.open_stream("laptop", ECHO) as stream:
        await trio.sleep(600)
        await stream.send_all(b"1")
        assert await stream.receive_some() == b"1"

        sim.channels["laptop"][0].silence()

        with trio.fail_after(SILENCE_SECONDS + 1), pytest.raises(trio.BrokenResourceError):
            await stream.receive_some()


async def test_a_handler_that_fails_breaks_its_stream_and_no_other(sim, autojump_clock):
    await sim.add_node("laptop")
    async with sim.fleet.open_stream("laptop", ECHO) as stream:
        await stream.send_all(b"fail")
        with pytest.raises(trio.BrokenResourceError):
            await stream.receive_some()

    assert await echoed(sim.fleet, b"1") == b"1"


async def test_a_ticket_that_is_not_used_in_20_seconds_is_void(sim, autojump_clock):
    await sim.scripted_node("laptop")
    began = trio.current_time()

    with pytest.raises(trio.BrokenResourceError):
        await echoed(sim.fleet, b"1")

    assert trio.current_time() - began == pytest.approx(TICKET_SECONDS)


async def test_a_stream_past_the_limit_waits_for_a_free_websocket(sim, autojump_clock):
    async def hold():
        async with sim.fleet.open_stream("laptop", ECHO):
            await trio.sleep(5)

    await sim.add_node("laptop")
    async with trio.open_nursery() as nursery:
        for _ in range(MOST_STREAMS + 1):
            nursery.start_soon(hold)

    assert len(sim.channels["laptop"]) == MOST_STREAMS


async def test_a_flood_on_a_stream_gets_only_its_nodes_share(sim, autojump_clock, monkeypatch):
    async def flood(stream):
        while True:
            await stream.send_all(bytes(MESSAGE_BYTES))

    monkeypatch.setattr("shadowclone_hub.link.dialler.transfer_handlers", lambda _: {ECHO: flood})
    await sim.add_node("laptop")
    messages = 0

    with trio.move_on_after(5):
        async with sim.fleet.open_stream("laptop", ECHO) as stream:
            async for _ in stream:
                messages += 1
                assert messages < 3000
    await settle()

    assert "clone" in await sim.call("start", task="Meanwhile", node="laptop")
