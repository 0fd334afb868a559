"""Rule 1: the hub binds loopback only. Rule 6: every URL comes from the saved public URL."""

import psutil
import pytest

from tests.support.sign_in import connect, refusal, register, returned, rpc, submit

PUBLIC = "https://hub.example.com"
FORGED = {
    "Host": "forged.example",
    "X-Forwarded-Host": "forged.example",
    "X-Forwarded-Proto": "gopher",
    "Forwarded": "host=forged.example",
}


def test_rule_1_the_hub_binds_loopback_only_even_when_public(hub):
    hub.configure(public_url=PUBLIC)
    hub.restart()
    bound = [
        each.laddr.ip
        for each in psutil.Process().net_connections()
        if each.status == psutil.CONN_LISTEN and each.laddr.port == hub.port
    ]
    assert bound == ["127.0.0.1"]


@pytest.mark.parametrize("public_url", [None, PUBLIC])
def test_rule_6_no_url_comes_from_the_request(hub, public_url):
    hub.configure(public_url=public_url)
    issuer = public_url or hub.url
    with connect(hub.url) as http:
        http.headers.update(FORGED)
        client = register(http)
        page = client.consent_page()
        answers = [
            resource := http.get("/.well-known/oauth-protected-resource/mcp"),
            server := http.get("/.well-known/oauth-authorization-server"),
            challenge := rpc(http, None, "tools/list"),
            approval := submit(http, page, hub.pairing_code()),
            fault := client.consent_page(response_type="token"),
            welcome := http.get("/"),
            page,
            http.get("/nodes//link"),
            http.get("/token/"),
        ]
    assert resource.json()["resource"] == f"{issuer}/mcp"
    assert server.json()["token_endpoint"] == f"{issuer}/token"
    assert f'resource_metadata="{issuer}/' in challenge.headers["WWW-Authenticate"]
    assert returned(approval)["iss"] == returned(fault)["iss"] == issuer
    assert f"{issuer}/mcp" in welcome.text
    assert [each.status_code for each in answers[-2:]] == [404, 405]
    assert not any("forged" in f"{each.headers}{each.text}" for each in answers)


@pytest.mark.parametrize("host", ["", "[", "a b", "hub.example.com:port"])
def test_rule_6_a_broken_host_header_changes_nothing(hub, host):
    answer = hub.http.get("/.well-known/oauth-authorization-server", headers={"Host": host})
    assert answer.json()["issuer"] == hub.url


def test_a_grant_works_only_under_the_issuer_that_made_it(hub):
    client = hub.sign_in()
    node_token = hub.join("laptop")
    hub.configure(public_url=PUBLIC)
    assert not client.has_access()
    assert refusal(client.refresh()) == (400, "invalid_grant")
    assert [each.reason for each in hub.authority.approved_clients()] == ["issuer changed"]
    assert rpc(hub.http, node_token, "tools/list").status_code == 200
    hub.configure(public_url=None)
    assert client.has_access()


def test_a_sign_in_begun_under_another_issuer_cannot_be_finished(hub):
    client = register(hub.http)
    page = client.consent_page()
    code = client.authorize(hub.pairing_code())
    hub.configure(public_url=PUBLIC)
    assert "expired" in submit(hub.http, page, hub.pairing_code()).text
    assert refusal(client.exchange(code)) == (400, "invalid_grant")
