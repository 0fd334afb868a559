"""Each way in which one peer could end, block or bloat Hypercorn's own trio worker."""

import logging
import struct
import zlib

import pytest
import trio

from shadowclone_hub.cli.running import allow_many_connections
from shadowclone_hub.link.frames import MAX_FRAME_BYTES
from shadowclone_hub.web.guard import IDLE_SECONDS, SEND_SECONDS
from tests.support.caps import capped
from tests.support.wire import WiredHub, head, pass_time, settle, tool_call

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
    "Sec-WebSocket-Version": "13",
}
TEXT = 0x81
BINARY = 0x82
CLOSE = 0x88
COMPRESSED = 0x40


@pytest.fixture
async def hub(tmp_path, caplog):
    async with WiredHub(tmp_path).serving() as hub:
        yield hub
    assert [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR] == []


def frame(first_byte, payload):
    """A client's WebSocket frame, whose mask of zeros leaves the payload as it is."""
    if len(payload) < 126:
        return bytes([first_byte, 0x80 | len(payload)]) + bytes(4) + payload
    if len(payload) < 2**16:
        return struct.pack("!BBH4x", first_byte, 0x80 | 126, len(payload)) + payload
    return struct.pack("!BBQ4x", first_byte, 0x80 | 127, len(payload)) + payload


def over_http2(method, path):
    fields = {b":method": method, b":path": path, b":scheme": b"http", b":authority": b"hub"}
    block = b"".join(bytes([0, len(k)]) + k + bytes([len(v)]) + v for k, v in fields.items())
    settings = bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
    request = bytes([0, 0, len(block), 1, 5, 0, 0, 0, 1]) + block
    return b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings + request


def h2c(settings):
    upgrade = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}
    return head("GET", "/", {**upgrade, "HTTP2-Settings": settings})


async def open_link(hub, headers=None):
    wire = await hub.connect(
        head("GET", "/nodes/link", UPGRADE | hub.node_bearer() | (headers or {}))
    )
    answer = await wire.answer()
    assert answer.status == 101
    return wire, answer


def close_code(received):
    assert received[0] == CLOSE
    return int.from_bytes(received[2:4])


def connection_count():
    def count(task):
        own = task.name.endswith("_run_handler")
        return own + sum(count(t) for nursery in task.child_nurseries for t in nursery.child_tasks)

    return count(trio.lowlevel.current_root_task())


MALFORMED = {
    "non-ASCII subprotocol": head("GET", "/", {**UPGRADE, "Sec-WebSocket-Protocol": "\xff"}),
    "non-ASCII extension": head("GET", "/", {**UPGRADE, "Sec-WebSocket-Extensions": "\xff"}),
    "non-ASCII Connection": head("GET", "/", {**UPGRADE, "Connection": "Upgrade, \xff"}),
    "handshake without a key": head("GET", "/", {"Connection": "Upgrade", "Upgrade": "websocket"}),
    "data before the handshake ends": head("GET", "/nodes/link", UPGRADE) + frame(TEXT, b"hi"),
    "non-ASCII path over HTTP/2": over_http2(b"GET", b"/\xff"),
    "non-ASCII method over HTTP/2": over_http2(b"G\xffT", b"/"),
    "h2c settings that are not base64": h2c("\xff!"),
    "h2c settings that are cut short": h2c("AAMA"),
    "non-ASCII path": head("GET", "/\xff"),
    "target that is no path": head("GET", "*"),
    "target that is no URL": head("GET", "http://[/"),
    "bad chunk": head("POST", "/register", {"Transfer-Encoding": "chunked"}) + b"zz\r\n",
    "endless header": b"GET / HTTP/1.1\r\nHost: " + b"x" * 70_000,
    "TLS": b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03",
}


@pytest.mark.parametrize("sent", MALFORMED.values(), ids=MALFORMED)
async def test_a_malformed_connection_ends_only_itself(hub, mock_clock, sent):
    wire = await hub.connect(sent)
    await pass_time(IDLE_SECONDS)

    assert not (await wire.rest()).startswith((b"HTTP/1.1 5", b"HTTP/1.1 101"))
    assert connection_count() == 0
    assert await hub.answers_calls()


@pytest.mark.parametrize("signed_in", [False, True])
async def test_data_at_any_moment_of_a_handshake_ends_only_that_connection(
    hub, mock_clock, signed_in
):
    request = head("GET", "/nodes/link", UPGRADE | (hub.node_bearer() if signed_in else {}))
    for delay in range(25):
        wire = await hub.connect(request)
        for _ in range(delay):
            await trio.lowlevel.checkpoint()
        await wire.send(frame(BINARY | COMPRESSED, b"early"))
        await settle()
    await pass_time(IDLE_SECONDS)

    assert connection_count() == 0
    assert await hub.answers_calls()


async def test_an_oversized_message_and_then_a_binary_frame_end_only_that_link(hub):
    wire, _ = await open_link(hub)
    await wire.send(frame(TEXT, b" " * (MAX_FRAME_BYTES + 1)))
    await settle()
    await wire.send(frame(BINARY, b"more"))

    assert close_code(await wire.rest()) == 1009
    assert await hub.answers_calls()


async def test_a_compressed_frame_is_never_inflated(hub, mock_clock):
    deflate = zlib.compressobj(wbits=-15)
    bomb = b"".join(deflate.compress(b" " * 2**20) for _ in range(40))
    bomb += deflate.flush(zlib.Z_SYNC_FLUSH)[:-4]
    wire, answer = await open_link(hub, {"Sec-WebSocket-Extensions": "permessage-deflate"})

    with capped(megabytes=4):
        await wire.send(frame(TEXT | COMPRESSED, bomb))
        assert await wire.rest() == b""
    assert "sec-websocket-extensions" not in answer.headers


async def stop_reading(hub):
    """Ask for more than the sockets hold, and read none of it."""
    for _ in range(20):
        hub.machine.put(reason="x" * 1000)
    request = hub.post(*tool_call("shadowclone_sessions", {"operation": "list"}))
    await hub.connect(request * 150, receive_buffer=1024)
    await settle()


async def test_a_peer_that_stops_reading_is_dropped(hub, mock_clock):
    await stop_reading(hub)

    await pass_time(SEND_SECONDS - 1)
    assert connection_count() == 1
    await pass_time(SEND_SECONDS)
    assert connection_count() == 0


async def test_a_peer_that_stops_reading_does_not_hold_up_the_stop(tmp_path, mock_clock):
    async with WiredHub(tmp_path).serving() as hub:
        await stop_reading(hub)
        began = trio.current_time()
        mock_clock.autojump_threshold = 0
    assert trio.current_time() - began < SEND_SECONDS


async def test_a_dripped_head_has_a_deadline(hub, mock_clock):
    wire = await hub.connect(b"GET / HTTP/1.1\r\n")
    for _ in range(IDLE_SECONDS - 1):
        await pass_time(1)
        await wire.send(b"Drip: x\r\n")
    assert wire.is_silent()

    await pass_time(1)
    assert await wire.rest() == b""


async def test_a_quiet_link_outlasts_the_idle_deadline(hub, mock_clock):
    wire, _ = await open_link(hub)
    await pass_time(IDLE_SECONDS + 1)

    kind, length = await wire.take(2)
    assert kind == TEXT
    assert b"ping" in await wire.take(length)
    await pass_time(IDLE_SECONDS)
    assert wire.is_silent()


async def test_an_answer_that_ignores_the_body_leaks_no_connection(hub, mock_clock):
    chunks = b"1\r\nx\r\n" * 100
    wire = await hub.connect(head("POST", "/mcp", {"Transfer-Encoding": "chunked"}) + chunks)

    answer = await wire.answer()
    assert answer.status == 401
    assert answer.headers["connection"] == "close"
    await pass_time(IDLE_SECONDS)
    assert connection_count() == 0


async def test_a_refusal_reaches_a_peer_that_sends_its_whole_body_first(hub):
    wire = await hub.connect(hub.post({}, b" " * 20_000_000))
    assert (await wire.answer()).status == 413


async def test_requests_on_one_connection_are_answered_in_order(hub, mock_clock):
    wire = await hub.connect(head("GET", "/nowhere") + head("GET", "/mcp") + head("GET", "/"))
    assert [(await wire.answer()).status for _ in range(3)] == [404, 401, 200]

    await pass_time(IDLE_SECONDS - 1)
    await wire.send(head("GET", "/mcp"))
    assert (await wire.answer()).status == 401


async def test_no_query_or_referer_is_logged(hub, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    await hub.ask(head("GET", "/?code=hush", {"Referer": "https://example.com/?code=hush"}))
    await hub.connect(head("GET", "/", {**UPGRADE, "Sec-WebSocket-Protocol": "hush\xff"}))
    await settle()

    assert "dropped a broken connection" in caplog.text
    assert "hush" not in caplog.text + "".join(capfd.readouterr())


async def test_500_slow_connections_shut_nobody_out_and_are_all_dropped(hub, mock_clock):
    allow_many_connections()
    beginnings = [b"", b"POST /token HT", head("POST", "/token", {"Content-Length": 100}) + b"x"]
    with capped(megabytes=32, cpu_seconds=30):
        for number in range(500):
            await hub.connect(beginnings[number % 3])
        await settle()
        assert connection_count() == 500
        assert await hub.answers_calls()

    await pass_time(IDLE_SECONDS)
    await pass_time(IDLE_SECONDS)
    assert connection_count() == 0
