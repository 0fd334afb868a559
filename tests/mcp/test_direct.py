"""A `tools/call` that the hub answers directly gets what the SDK's server would have answered."""

import json
import random

from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS

from shadowclone_hub.mcp.direct import read_tool_request
from shadowclone_hub.web import mount
from tests.support.hub import ServedHub
from tests.support.wire import MODERN, tool_call

REQUESTS = 400
VERSIONS = [None, *HANDSHAKE_PROTOCOL_VERSIONS, *[MODERN] * 5]
STOP = ("shadowclone_clone", {"operation": "stop", "id": "abcd1234", "request_id": "once"})
CALLS = [
    ("shadowclone_sessions", {"operation": "list"}),
    ("shadowclone_sessions", {"operation": "list", "title": "ignored"}),
    ("shadowclone_sessions", {"operation": "get", "id": "abcd1234"}),
    ("shadowclone_sessions", {"operation": "get", "id": "missing0"}),
    ("shadowclone_sessions", {"operation": "fly"}),
    STOP,
    ("no_such_tool", {}),
]
PLACES = [
    *("jsonrpc", "id", "method", "params", "result", "error", "unknown"),
    *("params>name", "params>arguments", "params>_meta", "params>task", "params>unknown"),
    *("params>requestState", "params>inputResponses", "params>_meta>progressToken"),
    "params>arguments>operation",
    "params>_meta>io.modelcontextprotocol/protocolVersion",
    "params>_meta>io.modelcontextprotocol/clientCapabilities",
    "params>_meta>io.modelcontextprotocol/clientInfo",
    "params>_meta>io.modelcontextprotocol/logLevel",
]
MISSING = object()
VALUES = [MISSING, None, True, 0, -7, 1.0, 1.5, 2**70, "", "7", "é\u2028", "\ud800", "ping", MODERN]
VALUES += [[], [1], {}, {"name": "a", "version": "1"}, {"code": 1, "message": "a"}, float("nan")]
HEADERS = ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name", "Mcp-Param-Id", "Mcp-Session-Id"]
HEADER_VALUES = ["", "1999-01-01", "2025-11-25", MODERN, "tools/call", "shadowclone_sessions"]


def put(message, place, value):
    *parents, key = place.split(">")
    for parent in parents:
        message = message.setdefault(parent, {})
        if not isinstance(message, dict):
            return
    if value is MISSING:
        message.pop(key, None)
    else:
        message[key] = json.loads(json.dumps(value))


def some_request(chance):
    """The headers and the body of a valid call, with up to two things changed."""
    headers, body = tool_call(*chance.choice(CALLS), chance.choice(VERSIONS))
    headers = list(headers.items())
    message = json.loads(body)
    for _ in range(chance.randrange(3)):
        roll = chance.random()
        name = chance.choice(HEADERS)
        if roll < 0.7:
            put(message, chance.choice(PLACES), chance.choice(VALUES))
        elif roll < 0.85:
            headers = [each for each in headers if each[0] != name]
        else:
            headers.append((name, chance.choice(HEADER_VALUES)))
    body = json.dumps(message).encode()
    return headers, body[:-1] if chance.random() < 0.02 else body


def test_both_paths_give_equal_answers_to_valid_and_invalid_requests(tmp_path, monkeypatch):
    chance = random.Random(2026)
    taken = []

    def directly(headers, body):
        taken.append(read_tool_request(headers, body))
        return taken[-1]

    def answer(reader, headers, body):
        monkeypatch.setattr(mount, "read_tool_request", reader)
        got = hub.http.post("/mcp", headers=[*headers, bearer], content=body)
        return got.status_code, got.headers.get("content-type"), got.content and got.json()

    with ServedHub(tmp_path) as hub:
        hub.machine.put("abcd1234", title='Naïve "quotes" \u2028 and 😀')
        bearer = ("Authorization", f"Bearer {hub.sign_in().access_token}")
        answer(directly, [], tool_call(*STOP)[1])  # from now on it is a repeat, on either path
        for _ in range(REQUESTS):
            request = some_request(chance)
            assert answer(directly, *request) == answer(lambda *_: None, *request), request
    assert REQUESTS / 4 < taken.count(None) < REQUESTS * 3 / 4
