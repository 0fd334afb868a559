"""/nodes/link over a real loopback WebSocket."""

import json
import logging
import sys

import pytest
import trio
import trio_websocket

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.link.frames import MAX_FRAME_BYTES
from tests.support.caps import capped
from tests.support.machine import FakeMachine
from tests.support.nodes import eventually, run_node, scripted_link, state, summary
from tests.support.sign_in import local_token


@pytest.fixture(autouse=True)
def no_error_is_logged(caplog):
    yield
    assert [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR] == []


@pytest.fixture
def token(hub):
    return hub.join("laptop")


@pytest.fixture
def client(hub):
    return hub.sign_in()


async def listing(client, **arguments):
    result = await client.call_async("shadowclone_sessions", operation="list", **arguments)
    return result["structuredContent"]


async def until_listed(client, id, *, stale=False):
    async def listed():
        return (id, stale) in [(c["id"], c["stale"]) for c in (await listing(client))["clones"]]

    await eventually(listed)


async def rejection(hub, token):
    with pytest.raises(trio_websocket.ConnectionRejected) as rejected:
        async with scripted_link(hub.url, token):
            pass
    return rejected.value.status_code


async def test_rule_9_the_node_opens_the_link_and_the_hub_dials_nothing(
    hub, token, client, nursery
):
    dials = []
    watching = True

    def note(event, arguments):
        if watching and event == "socket.connect":
            dials.append(arguments[1])

    sys.addaudithook(note)  # sees every thread of this process, the hub's included
    try:
        laptop = FakeMachine("laptop")
        start = {"operation": "start", "task": "A task", "node": "laptop"}
        before = await client.call_async("shadowclone_clone", **start)
        nursery.start_soon(run_node, hub.url, token, laptop)
        await until_listed(client, laptop.put().id)
        after = await client.call_async("shadowclone_clone", **start)
    finally:
        watching = False

    assert before["structuredContent"]["error"]["code"] == "offline"
    assert after["structuredContent"]["clone"]["node"] == "laptop"
    [(_, caller)] = laptop.calls
    assert caller == f"client Test client ({client.id})"
    assert set(dials) == {("127.0.0.1", hub.port)}


async def test_rule_8_only_a_node_token_opens_a_link(hub, client):
    local = local_token(hub.authority)

    for token in (None, "made-up", client.access_token, local, hub.pairing_code("node")):
        assert await rejection(hub, token) == 401


async def test_a_new_link_replaces_the_older_one_which_closes_with_4409(hub, token, client):
    async with scripted_link(hub.url, token) as older:
        await older.send(state(summary("theolder"), snapshot="end"))
        await until_listed(client, "theolder")

        async with scripted_link(hub.url, token) as newer:
            await newer.send(state(summary("thenewer"), snapshot="end"))

            assert await older.close_code() == 4409
            await until_listed(client, "thenewer")
    await until_listed(client, "thenewer", stale=True)


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        (state(snapshot="end", protocol=1), 4400),
        (state(snapshot="end", protocol=3), 4400),
        (state(snapshot="end", protocol=2**70), 4400),
        ({"type": "state"}, 4400),
        ("{", 1008),
        ("[" * 100_000, 1008),
        (b"{}", 1008),
        (b"", 1008),
    ],
    ids=[
        "earlier protocol",
        "later protocol",
        "absurd protocol",
        "no protocol",
        "not JSON",
        "too deep",
        "binary",
        "empty",
    ],
)
async def test_what_is_not_this_protocol_closes_the_link(hub, token, frame, code):
    async with scripted_link(hub.url, token) as node:
        await node.send(frame)

        assert await node.close_code() == code


def frame_of(size, id, filler):
    frame = json.dumps(state(summary(id), snapshot="end", padding="@"))
    count, spaces = divmod(size - len(frame) + 1, len(filler.encode()))
    return frame.replace("@", filler * count + " " * spaces)


@pytest.mark.parametrize("filler", ["x", "😀"])
async def test_a_frame_may_have_1_mib_and_no_more(hub, token, client, filler):
    async with scripted_link(hub.url, token) as node:
        with capped(megabytes=64, cpu_seconds=30):
            await node.send(frame_of(MAX_FRAME_BYTES, "atthelim", filler))
            await until_listed(client, "atthelim")

            await node.send(frame_of(MAX_FRAME_BYTES + 1, "justpast", filler))

            assert await node.close_code() == 1009
    await until_listed(client, "atthelim", stale=True)


async def test_a_flood_waits_in_the_network_and_not_in_the_hubs_memory(
    hub, token, client, monkeypatch
):
    monkeypatch.setattr("shadowclone_hub.fleet.contact._SHARE", 1e-9)
    megabyte = frame_of(MAX_FRAME_BYTES, "flooding", "x")
    taken = 0

    with trio.CancelScope() as abandoned:
        async with scripted_link(hub.url, token) as node:
            with trio.CancelScope() as stalled:
                for taken in range(100):  # noqa: B007
                    stalled.relative_deadline = 1
                    await node.send(megabyte)
            await until_listed(client, "flooding")
            abandoned.cancel()

    assert taken < 99


@pytest.mark.parametrize(
    ("settings", "status"), [({"locked": True}, 423), ({"allow": ["10.0.0.0/8"]}, 403)]
)
async def test_the_lock_and_the_allowlist_end_a_link(hub, token, client, settings, status):
    async with scripted_link(hub.url, token) as node:
        await node.send(state(summary("working1"), snapshot="end"))
        await until_listed(client, "working1")

        hub.configure(**settings)

        assert await node.close_code() == 1008
    assert await rejection(hub, token) == status


async def test_the_lock_file_of_a_full_disk_ends_a_link_too(hub, token, client):
    async with scripted_link(hub.url, token) as node:
        await node.send(state(summary("working1"), snapshot="end"))
        await until_listed(client, "working1")

        hub.authority.db.path.with_name("locked").touch()
        hub.authority.db.notifier.notify()

        assert await node.close_code() == 1008


async def test_a_stopping_hub_says_so_and_the_node_comes_back(hub, token, client, nursery):
    server = FakeMachine("server")
    nursery.start_soon(run_node, hub.url, hub.join("server"), server)
    async with scripted_link(hub.url, token) as node:
        await node.send(state(summary("working1"), snapshot="end"))
        await until_listed(client, "working1")

        await trio.to_thread.run_sync(hub.restart)

        assert await node.close_code() == 1001
    await until_listed(client, "working1", stale=True)
    await until_listed(client, server.put().id)


async def test_a_removed_node_says_why_it_stops_dialling(hub, token, client):
    laptop = FakeMachine("laptop")

    async def link_and_remove():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run_node, hub.url, token, laptop)
            await until_listed(client, laptop.put().id)
            hub.authority.nodes.remove("laptop")

    unwanted = pytest.RaisesExc(OwnerError, match="no longer knows this node")
    with pytest.RaisesGroup(unwanted, flatten_subgroups=True):
        await link_and_remove()
    assert (await listing(client))["clones"] == []


@pytest.mark.parametrize("status", [401, 403, 423, 502])
async def test_any_other_refusal_is_dialled_again_and_named(nursery, caplog, monkeypatch, status):
    monkeypatch.setattr("shadowclone_hub.link.dialler.LAST_DELAY_SECONDS", 0.01)
    refusals, refused = trio.open_memory_channel(0)

    async def refuse(request):
        await request.reject(status, extra_headers=[(b"WWW-Authenticate", b"Basic")], body=b"No")
        await refusals.send(None)

    portal = await nursery.start(trio_websocket.serve_websocket, refuse, "127.0.0.1", 0, None)
    nursery.start_soon(run_node, f"http://127.0.0.1:{portal.port}", "sch_x", FakeMachine())
    for _ in range(3):
        await refused.receive()

    [warning] = [each.getMessage() for each in caplog.records if "dialler" in each.name]
    assert f"answered {status}" in warning
