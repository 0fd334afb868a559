"""/mcp as real clients use it, in each version of the protocol."""

import codecs
import json

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from shadowclone_hub.model.calls import CLONE_TOOL, SESSIONS_TOOL
from tests.support.hub import ServedHub
from tests.support.texts import any_json
from tests.support.wire import MODERN, tool_call

WITH_HANDSHAKE = ["2025-03-26", "2025-06-18", "2025-11-25"]
VERSIONS = [None, *WITH_HANDSHAKE, MODERN]
LIST = {"operation": "list"}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with ServedHub(tmp_path_factory.mktemp("hub")) as hub:
        hub.configure(
            public_url="https://hub.example", origins=["https://app.example", "vscode-file://code"]
        )
        yield hub


@pytest.fixture(scope="module")
def client(hub):
    return hub.sign_in()


def post(client, headers, body, path="/mcp"):
    """With no header but the token and those given."""
    headers = {"Authorization": f"Bearer {client.access_token}", **headers}
    url = client.http.base_url.join(path)
    return client.http.send(httpx2.Request("POST", url, headers=headers, content=body))


def list_with(client, more_headers, version=None):
    headers, body = tool_call(SESSIONS_TOOL, LIST, version)
    return post(client, headers | more_headers, body)


def assert_listed(answer):
    assert answer.status_code == 200
    assert answer.headers["Content-Type"] == "application/json"
    assert answer.json()["result"]["structuredContent"]["nodes"][0]["name"] == "desk"


@pytest.mark.parametrize("version", WITH_HANDSHAKE)
def test_a_handshake_agrees_to_the_clients_version_and_opens_no_session(client, version):
    about = {"name": "test", "version": "1"}
    params = {"protocolVersion": version, "capabilities": {}, "clientInfo": about}
    answer = client.rpc("initialize", params)

    assert answer.json()["result"]["protocolVersion"] == version
    assert "Mcp-Session-Id" not in answer.headers
    done = b'{"jsonrpc": "2.0", "method": "notifications/initialized"}'
    assert post(client, {"Content-Type": "application/json"}, done).status_code == 202


@pytest.mark.parametrize("version", VERSIONS)
def test_a_call_needs_no_handshake_and_gives_both_forms(hub, client, version):
    answer = post(client, *tool_call(CLONE_TOOL, {"operation": "start", "task": "Tidy"}, version))

    result = answer.json()["result"]
    [part] = result["content"]
    clone = result["structuredContent"]["clone"]
    assert result["isError"] is False
    assert clone["title"] == "Tidy"
    assert clone["branch"] is None
    assert part["type"] == "text"
    assert clone["id"] in part["text"]
    assert hub.machine.calls[-1][1] == f"client Test client ({client.id})"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_mistake_is_a_result_that_a_model_can_read(client, version):
    result = post(client, *tool_call(SESSIONS_TOOL, {}, version)).json()["result"]
    assert result["isError"] is True
    assert result["structuredContent"]["error"]["code"] == "invalid"
    assert "list, get" in result["content"][0]["text"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_call_that_the_protocol_refuses_or_that_has_no_id_runs_nothing(hub, client, version):
    headers, body = tool_call(CLONE_TOOL, {"operation": "start", "task": "Never"}, version)
    message = json.loads(body)
    calls = len(hub.machine.calls)
    misshapen = message | {"params": message["params"] | {"_meta": []}}
    assert "error" in post(client, headers, json.dumps(misshapen)).json()
    del message["id"]
    assert post(client, headers, json.dumps(message)).status_code == 202
    assert_listed(list_with(client, {}, version))
    assert len(hub.machine.calls) == calls


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_rule_7_the_sdks_client_finds_two_tools_and_calls_one(hub, client, mode):
    bearer = {"Authorization": f"Bearer {client.access_token}"}
    async with (
        httpx2.AsyncClient(headers=bearer, trust_env=False, verify=False, timeout=None) as http,
        Client(streamable_http_client(f"{hub.url}/mcp", http_client=http), mode=mode) as sdk,
    ):
        tools = (await sdk.list_tools()).tools
        result = await sdk.call_tool(SESSIONS_TOOL, LIST)
        assert (sdk.protocol_version == MODERN) == (mode == "auto")

    read_only = {tool.name: tool.annotations.read_only_hint for tool in tools}
    assert read_only == {SESSIONS_TOOL: True, CLONE_TOOL: False}
    assert result.structured_content["nodes"][0]["name"] == "desk"


def test_an_unknown_version_is_told_the_known_ones(client):
    headers, body = tool_call(SESSIONS_TOOL, LIST, MODERN)
    future = "2099-01-01"
    body = body.replace(MODERN.encode(), future.encode())
    answer = post(client, {**headers, "MCP-Protocol-Version": future}, body)
    assert answer.status_code == 400
    assert MODERN in answer.text


@pytest.mark.parametrize("path", ["/mcp/", "/", "/mcp?v=2"])
def test_each_spelling_of_the_endpoint_takes_a_call(client, path):
    assert_listed(post(client, *tool_call(SESSIONS_TOOL, LIST), path))


@pytest.mark.parametrize("method", ["GET", "HEAD", "DELETE"])
def test_a_signed_in_probe_is_told_to_post(client, method):
    bearer = {"Authorization": f"bearer  {client.access_token}"}
    answer = client.http.request(method, "/mcp", headers=bearer)
    assert answer.status_code == 405
    assert "POST" in answer.headers["Allow"]


@pytest.mark.parametrize("version", [None, MODERN])
@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Accept": "*/*"},
        {"Accept": "application/json"},
        {"Accept": "text/event-stream"},
        {"Mcp-Session-Id": "from-an-earlier-server"},
        {"Content-Type": "Application/JSON; charset=utf-8"},
        {"Content-Type": "application/x-www-form-urlencoded"},
    ],
    ids=str,
)
def test_the_headers_of_real_clients_get_a_json_answer(client, headers, version):
    assert_listed(list_with(client, headers, version))


def test_a_body_saved_with_a_bom_is_served(client):
    headers, body = tool_call(SESSIONS_TOOL, LIST)
    assert_listed(post(client, headers, codecs.BOM_UTF8 + body + b"\r\n"))


@pytest.mark.parametrize(
    "origin",
    [
        *("https://hub.example", "https://claude.ai", "https://claude.com", "https://chatgpt.com"),
        *("http://localhost:6274", "http://127.0.0.1:3000", "http://[::1]:3000"),
        *("https://APP.example:443", "vscode-file://code"),
    ],
)
def test_a_known_origin_is_served(client, origin):
    assert_listed(list_with(client, {"Origin": origin}))


FOREIGN = ["https://claude.ai.example", "http://claude.ai", "http://localhost.example", "null", ""]
FOREIGN += ["https://app.example:8443", "https://claude.ai@example.com", "http://["]


@pytest.mark.parametrize("origin", FOREIGN)
def test_a_foreign_origin_gets_403_and_one_log_line(client, origin, caplog):
    source = f"192.0.2.{FOREIGN.index(origin)}"
    for _ in range(2):
        assert list_with(client, {"Origin": origin, "X-Forwarded-For": source}).status_code == 403
    [line] = caplog.messages
    assert line.startswith(f"refused the origin {origin} from {source}.")


def test_a_write_whose_answer_was_lost_has_one_effect(hub, client):
    before = len(hub.machine.effects)
    arguments = {"operation": "start", "task": "Once", "request_id": 12, "node": None, "base": ""}
    first, again = (client.result(CLONE_TOOL, **arguments) for _ in range(2))

    assert first["repeated"] is False
    assert again["repeated"] is True
    assert len(hub.machine.effects) == before + 1


def test_a_bug_in_a_write_ends_only_that_call_and_says_how_to_repeat_it(hub, client, monkeypatch):
    monkeypatch.setattr(hub.machine, "put", lambda **_: 1 / 0)
    result = client.call(CLONE_TOOL, operation="start", task="Fail", request_id="r1")

    error = result["structuredContent"]["error"]
    assert error["code"] == "unknown_outcome"
    assert error["request_id"] == "r1"
    assert client.has_access()


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", -32700),
        (b"\xff{", -32700),
        (b'{"id": %s}' % (b"9" * 5000), -32700),
        (b'[{"jsonrpc": "2.0", "id": 1, "method": "ping"}]', -32600),
        (b'{"jsonrpc": "1.0", "id": 1, "method": "ping"}', -32600),
    ],
    ids=["empty", "not UTF-8", "huge number", "batch", "not JSON-RPC 2"],
)
def test_what_is_no_message_gets_a_json_rpc_error(client, body, code):
    answer = post(client, {"Content-Type": "application/json"}, body)
    assert answer.status_code == 400
    assert answer.json()["error"]["code"] == code


METHODS = ["initialize", "ping", "tools/list", "server/discover", "subscriptions/listen"]


@st.composite
def spoiled_requests(draw):
    """A good call in which one value, at any depth, or a run of bytes is replaced."""
    arguments = {"operation": draw(st.sampled_from(["start", "send"])), "task": "a", "id": "a"}
    headers, body = tool_call(CLONE_TOOL, arguments, draw(st.sampled_from([None, MODERN])))
    if draw(st.integers(0, 4)) == 0:
        at = draw(st.integers(0, len(body)))
        return headers, body[:at] + draw(st.binary(max_size=4)) + body[at + 1 :]
    message = holder = json.loads(body)
    while isinstance(holder[key := draw(st.sampled_from(list(holder)))], dict):
        if not holder[key] or draw(st.integers(0, 3)) == 0:
            break
        holder = holder[key]
    holder[key] = draw(any_json | st.sampled_from(METHODS))
    if message["method"] in METHODS:
        headers["Mcp-Method"] = message["method"]
    return headers, json.dumps(message).encode()


@settings(max_examples=300)
@given(request=spoiled_requests())
def test_no_body_gives_a_server_error(client, caplog, request):
    answer = post(client, *request)

    assert answer.status_code in (200, 202, 400, 404)
    if answer.status_code != 202:
        assert answer.json().get("error", {}).get("code") != -32603
    assert [each.message for each in caplog.records if each.levelname == "ERROR"] == []
