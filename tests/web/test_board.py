"""GET /board, turning it off, and where its address is given."""

import pytest

from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.settings import HubSettings, Settings
from tests.support.sign_in import connect, register, sign_in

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


def test_board_off_signs_out_its_browsers_and_no_other_client(owner):
    owner.serve()
    with connect(owner.url) as http:
        board = sign_in(http, owner.pairing_code(), redirect_uris=[f"{owner.url}/board"])
        other = sign_in(http, owner.pairing_code(), redirect_uris=["https://app.example/board"])
        owner.set_up("config", "set", "board", "off")
        assert not board.has_access()
        assert other.has_access()


@pytest.mark.parametrize("is_on", [True, False])
def test_status_and_pair_give_its_address_while_it_is_on(owner, is_on):
    owner.set_up("config", "set", "board", "on" if is_on else "off")
    url = "http://127.0.0.1:4517/board"
    for command in ("status", "pair"):
        assert (url in owner.set_up(command)) is is_on
        assert (owner.json_here(command).get("board_url") == url) is is_on


@pytest.mark.parametrize(
    ("board", "url", "is_drawn"),
    [("on", "https://hub.test", True), ("off", "https://hub.test", False), ("on", None, False)],
)
def test_pair_draws_a_qr_code_only_of_a_board_that_a_phone_can_reach(owner, board, url, is_drawn):
    owner.set_up("config", "set", "board", board)
    with open_hub_database(owner.home) as db:
        Settings(db, HubSettings).change(public_url=url)
    assert ("█" in owner.set_up("pair")) is is_drawn
