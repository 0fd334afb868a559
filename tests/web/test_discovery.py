"""How a client that knows only a URL finds the way in, however it spells that URL."""

import pytest

from tests.support.sign_in import refusal

BROWSER_CLIENT = {"Origin": "http://localhost:6274"}


def at_each_alias(hub, path):
    aliases = (path, f"{path}/", f"/{path}", f"{path}/mcp", f"/mcp{path}")
    first, *others = (hub.http.get(hub.url + alias).json() for alias in aliases)
    assert all(other == first for other in others)
    return first


def test_the_resource_names_this_hub_as_its_authorization_server(hub):
    document = at_each_alias(hub, "/.well-known/oauth-protected-resource")
    assert document["resource"] == f"{hub.url}/mcp"
    assert document["authorization_servers"] == [hub.url]
    assert document["scopes_supported"] == ["sessions"]


def test_the_server_offers_registration_s256_and_iss(hub):
    document = at_each_alias(hub, "/.well-known/oauth-authorization-server")
    assert document["issuer"] == hub.url
    assert document["registration_endpoint"] == f"{hub.url}/register"
    assert document["code_challenge_methods_supported"] == ["S256"]
    assert document["authorization_response_iss_parameter_supported"] is True
    # The Claude app would prefer it to registration.
    assert "client_id_metadata_document_supported" not in document


@pytest.mark.parametrize("method", ["GET", "HEAD", "DELETE", "POST"])
def test_a_probe_without_a_token_is_told_where_to_sign_in(hub, method):
    answer = hub.http.request(method, "/mcp")
    metadata = f"{hub.url}/.well-known/oauth-protected-resource/mcp"
    assert answer.status_code == 401
    assert f'resource_metadata="{metadata}"' in answer.headers["WWW-Authenticate"]


@pytest.mark.parametrize("path", ["/mcp/", "/", "/mcp?v=2", "//mcp"])
def test_each_spelling_of_the_endpoint_is_served_without_a_redirect(hub, path):
    assert len(hub.sign_in().rpc("tools/list", path=hub.url + path).json()["result"]["tools"]) == 2


def test_an_unknown_path_is_a_json_404_that_names_the_endpoint(hub):
    answer = hub.http.get("/sse")
    assert refusal(answer) == (404, "not_found")
    assert "/mcp" in answer.text


def test_a_wrong_method_is_told_the_right_one(hub):
    answer = hub.http.get("/token")
    assert refusal(answer) == (405, "method_not_allowed")
    assert "POST" in answer.headers["Allow"]


@pytest.mark.parametrize(
    "path", ["/.well-known/oauth-authorization-server", "/register", "/token", "/revoke", "/mcp"]
)
def test_a_browser_client_passes_its_preflight_before_sign_in(hub, path):
    asked = {"Access-Control-Request-Method": "POST", **BROWSER_CLIENT}
    answer = hub.http.options(path, headers=asked)
    assert answer.status_code == 204
    assert answer.headers["Access-Control-Allow-Origin"] == "*"
    allowed = answer.headers["Access-Control-Allow-Headers"].lower().split(", ")
    assert {"authorization", "content-type", "mcp-protocol-version"} <= set(allowed)
    assert "Access-Control-Allow-Credentials" not in answer.headers


def test_a_browser_client_can_read_the_challenge(hub):
    answer = hub.http.post("/mcp", headers=BROWSER_CLIENT)
    assert answer.headers["Access-Control-Allow-Origin"] == "*"
    assert "WWW-Authenticate" in answer.headers["Access-Control-Expose-Headers"]


@pytest.mark.parametrize("path", ["/authorize", "//authorize", "/nodes/pair", "/whoami"])
@pytest.mark.parametrize("method", ["GET", "OPTIONS"])
def test_no_other_site_can_read_the_pages_meant_for_the_owner(hub, method, path):
    answer = hub.http.request(method, hub.url + path, headers=BROWSER_CLIENT)
    assert "Access-Control-Allow-Origin" not in answer.headers
