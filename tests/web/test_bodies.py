"""The limits on a request's body: its size, its time and its depth."""

import json

import pytest

from tests.support.caps import capped
from tests.support.wire import MODERN, WiredHub, head, pass_time, tool_call

JSON = {"Content-Type": "application/json"}
PING = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
CLIENT = b'{"redirect_uris": ["https://claude.ai/api/mcp/auth_callback"]}'
ROUTES = pytest.mark.parametrize(
    ("path", "body", "kibibytes", "success"),
    [("/mcp", PING, 256, 200), ("/register", CLIENT, 16, 201)],
    ids=["mcp", "elsewhere"],
)


@pytest.fixture
async def hub(tmp_path):
    async with WiredHub(tmp_path).serving() as hub:
        yield hub


def in_chunks(hub, path, body):
    parts = [body[at : at + 1000] for at in range(0, len(body), 1000)] + [b""]
    top = head("POST", path, {**hub.bearer, **JSON, "Transfer-Encoding": "chunked"})
    return top + b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in parts)


@ROUTES
@pytest.mark.parametrize("chunked", [False, True])
async def test_a_body_may_be_as_large_as_the_limit_and_no_larger(
    hub, mock_clock, path, body, kibibytes, success, chunked
):
    async def post(size):
        padded = body.ljust(size)
        return await hub.ask(
            in_chunks(hub, path, padded) if chunked else hub.post(JSON, padded, path)
        )

    with capped():
        at_the_limit = await post(kibibytes * 1024)
        past_it = await post(kibibytes * 1024 + 1)

    assert at_the_limit.status == success
    assert past_it.status == 413
    assert f"{kibibytes} KiB" in past_it.json()["error_description"]


async def test_a_body_that_is_announced_as_huge_is_refused_before_it_comes(hub):
    answer = await hub.ask(head("POST", "/mcp", {**hub.bearer, "Content-Length": 10**19}))
    assert answer.status == 413


@pytest.mark.parametrize("path", ["/mcp", "/register"])
async def test_an_endless_body_is_not_kept(hub, mock_clock, path):
    wire = await hub.connect(head("POST", path, {**hub.bearer, "Transfer-Encoding": "chunked"}))
    with capped(megabytes=4):
        for _ in range(400):
            await wire.send(b"10000\r\n" + b" " * 0x10000 + b"\r\n")
        assert (await wire.answer()).status == 413


@ROUTES
async def test_a_body_has_ten_seconds_however_it_drips(
    hub, mock_clock, path, body, kibibytes, success
):
    request = hub.post(JSON, body, path)
    in_time = await hub.connect(request[:-3])
    late = await hub.connect(request[:-3])
    await pass_time(9.75)
    await in_time.send(request[-3:])
    await late.send(request[-3:-1])
    assert (await in_time.answer()).status == success
    assert late.is_silent()

    await pass_time(0.25)
    answer = await late.answer()
    assert answer.status == 408
    assert "10 s" in answer.json()["error_description"]


@pytest.mark.parametrize("version", [None, MODERN])
async def test_json_may_nest_32_deep_and_no_deeper(hub, version):
    async def start(depth):
        # The message, its params and their arguments are three levels.
        nested = json.loads("[" * (depth - 3) + "]" * (depth - 3))
        arguments = {"operation": "start", "task": "Tidy up", "unknown": nested}
        return await hub.ask(hub.post(*tool_call("shadowclone_clone", arguments, version)))

    past_it = await start(33)
    assert past_it.status == 400
    assert hub.machine.effects == []
    assert "32 deep" in past_it.json()["error"]["message"]
    assert (await start(32)).status == 200
    assert len(hub.machine.effects) == 1


@pytest.mark.parametrize(("path", "size"), [("/mcp", 256 * 1024), ("/register", 16 * 1024)])
async def test_a_body_that_is_all_nesting_is_refused(hub, mock_clock, path, size):
    with capped():
        answer = await hub.ask(hub.post(JSON, b"[" * size, path))
    assert answer.status == 400
    assert b"32 deep" in answer.body
