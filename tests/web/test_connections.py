"""The cap on open connections."""

import contextlib
import socket

import pytest

from shadowclone_hub.cli.running import allow_many_connections
from shadowclone_hub.web import connections
from tests.support.sign_in import connect, sign_in
from tests.support.wire import WiredHub, head, settle, tool_call

CAP = 3
LIST = tool_call("shadowclone_sessions", {"operation": "list"})


@pytest.fixture
async def hub(tmp_path, monkeypatch, mock_clock):
    """Its clock stands still, so that no deadline closes a connection."""
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", CAP)
    async with WiredHub(tmp_path).serving() as hub:
        yield hub


async def opened(hub, data=b""):
    wire = await hub.connect(data)
    await settle()
    return wire


async def signed_in_and_idle(hub):
    wire = await opened(hub, hub.post(*LIST))
    assert (await wire.answer()).status == 200
    await settle()
    return wire


async def test_the_longest_idle_stranger_gives_way_first(hub):
    signed_in = await signed_in_and_idle(hub)
    first = await opened(hub)
    second = await opened(hub)
    await first.send(head("GET", "/whoami"))
    assert (await first.answer()).status == 200
    assert all(wire.is_silent() for wire in (signed_in, first, second))
    await opened(hub)
    assert [wire.is_silent() for wire in (signed_in, first, second)] == [True, True, False]


async def test_a_stranger_keeps_no_place_by_holding_back_a_body_on_a_signed_in_connection(hub):
    wires = [await signed_in_and_idle(hub) for _ in range(CAP)]
    await wires[-1].send(head("POST", "/token", {"Content-Length": 10}))
    await settle()
    wires.append(await signed_in_and_idle(hub))
    assert [wire.is_silent() for wire in wires] == [True, True, False, True]
    await opened(hub)  # no stranger is left to give way
    assert [wire.is_silent() for wire in wires] == [False, True, False, True]


async def test_calls_and_links_are_never_dropped_and_one_too_many_is_told_the_limit(hub):
    upgrade = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
        "Sec-WebSocket-Version": "13",
    }
    link = await opened(hub, head("GET", "/nodes/link", upgrade | hub.node_bearer()))
    assert (await link.answer()).status == 101
    request = hub.post(*LIST)
    calls = [await opened(hub, request[:-1]) for _ in range(CAP - 1)]
    refused = await hub.ask(request)
    assert refused.status == 503
    assert refused.headers["retry-after"] == "5"
    assert f"{CAP} open connections" in refused.json()["error_description"]
    for call in calls:
        await call.send(request[-1:])
        assert (await call.answer()).status == 200
    await settle()
    assert await hub.answers_calls()
    assert link.is_silent()


@pytest.mark.slow
def test_a_signed_in_call_is_served_among_1000_idle_connections_with_256_files(owner):
    allow_many_connections()
    # With no deadline for an idle connection, only the cap can make room.
    owner.command = (
        owner.command[0],
        "-c",
        "import math, resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256));"
        "from shadowclone_hub.web import guard; guard.IDLE_SECONDS = math.inf;"
        "from shadowclone_hub.cli.main import main; main()",
    )
    running = owner.serve()
    port = owner.json_here("status")["port"]
    with connect(f"http://127.0.0.1:{port}") as http, contextlib.ExitStack() as idle:
        client = sign_in(http, owner.json_here("pair")["code"])
        for _ in range(1000):
            idle.enter_context(socket.create_connection(("127.0.0.1", port)))
        client.http = idle.enter_context(connect(f"http://127.0.0.1:{port}"))
        assert client.result("shadowclone_sessions", operation="list")["clones"] == []
    assert "error" not in running.output
