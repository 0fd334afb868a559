"""GET /board, the salt with which it refreshes, and where its address is given."""

import json
import secrets

import pytest

from shadowclone_hub.base.secret import Secret
from tests.support.sign_in import refusal, register

FILES = ("/board", "/board/manifest.webmanifest", "/board/icon-192.png")


def test_the_page_runs_only_its_own_code_and_is_never_framed(hub):
    answer = hub.http.get("/board")
    policy = answer.headers["Content-Security-Policy"]
    wanted = {"default-src 'none'", "connect-src 'self'", "frame-ancestors 'none'"}
    assert wanted <= set(policy.split("; "))
    assert "unsafe" not in policy
    assert "Set-Cookie" not in answer.headers


def test_board_off_removes_the_page_and_its_files(hub):
    assert {hub.http.get(path).status_code for path in FILES} == {200}
    assert hub.http.get("/board/app_host.js").status_code == 404
    hub.configure(board=False)
    assert {hub.http.get(path).status_code for path in FILES} == {404}


def test_a_preview_can_neither_fetch_it_nor_register_as_it(hub):
    preview = {"Origin": hub.authority.settings.read().preview_origin}
    assert hub.http.get("/board", headers=preview).status_code == 403
    metadata = {"redirect_uris": [f"{hub.url}/board"]}
    assert hub.http.post("/register", json=metadata, headers=preview).status_code == 403


def test_only_the_hubs_own_address_is_called_its_board(hub):
    client = register(hub.http, redirect_uris=[f"{hub.url}/board"])
    assert "local program" not in client.consent_page().text
    assert "local program" in client.consent_page(redirect_uri="http://127.0.0.1:9/board").text


def test_rule_4_holds_for_a_refresh_with_a_salt(hub):
    client = hub.sign_in()
    salt = secrets.token_urlsafe(32)
    successor = Secret(client.refresh_token).derive(Secret(salt)).reveal()
    assert refusal(client.refresh(refresh_token=successor)) == (400, "invalid_grant")
    assert client.refresh(refresh_salt=salt).json()["refresh_token"] == successor
    assert refusal(client.refresh(refresh_salt=salt)) == (400, "invalid_grant")
    assert not client.has_access()


def test_a_short_salt_is_refused_and_spends_nothing(hub):
    client = hub.sign_in()
    assert refusal(client.refresh(refresh_salt="short")) == (400, "invalid_request")
    assert client.refresh().status_code == 200


@pytest.mark.parametrize("is_on", [True, False])
def test_status_and_pair_give_its_address_while_it_is_on(owner, is_on):
    owner.set_up("config", "set", "board", "on" if is_on else "off")
    url = "http://127.0.0.1:4517/board"
    for command in ("status", "pair"):
        assert (url in owner.set_up(command)) is is_on
        assert (json.loads(owner.set_up(command, "--json")).get("board_url") == url) is is_on
    assert ("█" in owner.set_up("pair")) is is_on
