"""Who gets through the previews' door, and what the app and the browser see of each other."""

import hashlib
import os
from datetime import timedelta
from urllib.parse import urlsplit

import httpx2
import pytest
import trio
import trio_websocket

from shadowclone_hub.base.clock import parse_time
from shadowclone_hub.web.previews import proxy
from shadowclone_hub.web.previews.door import MOST_WEBSOCKETS
from tests.support.loopback import web_server
from tests.support.previews import (
    Caller,
    browser_for,
    desk_with_preview,
    enter,
    notice_of,
    post_ticket,
)
from tests.support.sign_in import Client, call_tool, refusal, register
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """One running preview serves all these tests."""
    with desk_with_preview(tmp_path_factory.mktemp("door") / "desk") as opened:
        yield opened


@pytest.fixture
def url(desk):
    return desk.phone.call("preview", id=desk.id)["url"]


@pytest.fixture
def browser(url):
    return enter(url)


def origin_of(browser):
    return str(browser.base_url).rstrip("/")


def port_of(desk):
    return desk.phone.call("get", id=desk.id)["clone"]["preview"]["port"]


def cookie_of(browser):
    return "; ".join(f"{name}={value}" for name, value in browser.cookies.items())


def websocket(browser, origin=None):
    headers = [("Cookie", cookie_of(browser)), ("Origin", origin or origin_of(browser))]
    address = origin_of(browser).replace("http", "ws") + "/socket"
    return trio_websocket.open_websocket_url(address, extra_headers=headers)


# Tickets and cookies


def test_a_ticket_opens_the_app_once(url):
    assert enter(url).get("/note.txt").text == "first"

    second = browser_for(url)
    assert notice_of(post_ticket(second, url)) == "bad_ticket"
    assert notice_of(second.get("/note.txt")) == "no_cookie"


def test_fetching_the_link_spends_nothing(url):
    unfurler = browser_for(url)
    ticket = urlsplit(url).fragment
    assert unfurler.get(url).status_code == 200
    assert unfurler.head(url).status_code == 200
    assert unfurler.get(urlsplit(url).path, params={"ticket": ticket}).status_code == 200
    assert not unfurler.cookies

    assert enter(url).get("/").status_code == 200


def test_a_ticket_lasts_ten_minutes(desk):
    result = desk.phone.call("preview", id=desk.id)
    assert parse_time(result["expires_at"]) - desk.clock() <= timedelta(minutes=10)
    desk.pass_time(minutes=10)
    assert notice_of(post_ticket(browser_for(result["url"]), result["url"])) == "bad_ticket"


def test_a_ticket_is_no_cookie_and_a_cookie_no_ticket(desk, browser):
    [(name, cookie)] = browser.cookies.items()
    url = desk.phone.call("preview", id=desk.id)["url"]
    stranger = browser_for(url)
    as_cookie = {"Cookie": f"{name}={urlsplit(url).fragment}"}
    assert notice_of(stranger.get("/", headers=as_cookie)) == "no_cookie"
    assert notice_of(stranger.post(urlsplit(url).path, data={"ticket": cookie})) == "bad_ticket"


def test_rule_3_neither_is_stored_or_logged(desk, caplog):
    caplog.set_level("DEBUG", "shadowclone_hub")
    url = desk.phone.call("preview", id=desk.id)["url"]
    [cookie] = enter(url).cookies.values()
    files = [file for file in desk.owner.home.state.rglob("*") if file.is_file()]
    stored = b"".join(file.read_bytes() for file in files) + caplog.text.encode()
    assert urlsplit(url).fragment.encode() not in stored
    assert cookie.encode() not in stored
    assert hashlib.sha256(cookie.encode()).hexdigest().encode() in stored


def test_a_repeat_starts_nothing_and_has_a_ticket_of_its_own(desk):
    first = desk.phone.call("preview", id=desk.id, request_id="twice")
    again = desk.phone.call("preview", id=desk.id, request_id="twice")
    assert again["clone"]["preview"]["id"] == first["clone"]["preview"]["id"]
    enter(first["url"])
    assert enter(again["url"]).get("/").status_code == 200


def test_entering_ends_the_browsers_earlier_cookie(desk, browser):
    earlier = {"Cookie": cookie_of(browser)}
    url = desk.phone.call("preview", id=desk.id)["url"]
    assert post_ticket(browser, url).headers["Clear-Site-Data"] == '"cache", "storage"'
    assert notice_of(browser_for(url).get("/", headers=earlier)) == "no_cookie"


def test_the_text_of_the_result_has_the_url(desk):
    result = desk.phone.client.call("shadowclone_clone", operation="preview", id=desk.id)
    assert result["structuredContent"]["url"] in result["content"][0]["text"]


# Losing access


def test_the_allowlist_applies(desk, url):
    outside = enter(url, source="203.0.113.9")
    desk.hub.configure(allow=["loopback"])
    try:
        assert outside.get("/").status_code == 403
        assert outside.get(url).status_code == 403
    finally:
        desk.hub.configure(allow=[])
    assert outside.get("/").status_code == 200


async def test_an_address_that_leaves_the_allowlist_loses_its_open_socket(desk, browser):
    async with websocket(browser) as socket:
        desk.hub.configure(allow=["203.0.113.9"])
        try:
            with pytest.raises(trio_websocket.ConnectionClosed), trio.fail_after(PATIENCE):
                await socket.get_message()
        finally:
            desk.hub.configure(allow=[])


async def test_revoking_the_client_ends_its_sockets_and_tickets_and_no_others(desk, browser):
    other = Caller(desk.hub.sign_in())
    theirs = enter(other.call("preview", id=desk.id)["url"])
    unspent = other.call("preview", id=desk.id)["url"]
    async with websocket(theirs) as ended, websocket(browser) as kept:
        with theirs.stream("GET", "/events") as events, trio.fail_after(PATIENCE):
            other.client.revoke(other.client.refresh_token)
            with pytest.raises(trio_websocket.ConnectionClosed) as closed:
                await ended.get_message()
            with pytest.raises(httpx2.RemoteProtocolError):
                events.read()
        assert closed.value.reason.code == 1008
        await kept.send_message("still here")
        assert await kept.get_message() == "still here"
    assert notice_of(theirs.get("/")) == "no_cookie"
    assert notice_of(post_ticket(theirs, unspent)) == "bad_ticket"


def test_removing_the_node_that_asked_ends_its_cookie(desk):
    token = desk.hub.join("laptop")
    result = call_tool(desk.hub.http, token, "shadowclone_clone", operation="preview", id=desk.id)
    browser = enter(result["structuredContent"]["url"])
    desk.hub.http.post("/nodes/leave", headers={"Authorization": f"Bearer {token}"})
    assert notice_of(browser.get("/")) == "no_cookie"


# Origins


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null", "Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_another_sites_page_cannot_use_the_cookie(browser, headers):
    assert notice_of(browser.get("/echo", headers=headers)) == "foreign_origin"


def test_another_site_may_link_to_it(browser):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert browser.get("/", headers=link).status_code == 200


async def test_another_sites_page_gets_no_websocket(browser):
    with pytest.raises(trio_websocket.ConnectionRejected) as rejected:
        async with websocket(browser, origin="https://elsewhere.example"):
            pass
    assert rejected.value.status_code == 403


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]"])
def test_the_hub_refuses_the_previews_origin(desk, url, host):
    origin = f"http://{host}:{urlsplit(url).port}"
    assert desk.phone.client.rpc("tools/list", headers={"Origin": origin}).status_code == 403
    answer = desk.hub.http.post("/register", json={"redirect_uris": [f"{origin}/callback"]})
    assert refusal(answer) == (400, "invalid_redirect_uri")


def test_no_sign_in_returns_to_the_previews_by_another_loopback_port(desk, browser):
    client = register(desk.hub.http, redirect_uris=["http://127.0.0.1:1/callback"])
    assert client.consent_page().status_code == 200
    disguised = Client(client.http, client.id, f"{origin_of(browser)}/callback")
    assert disguised.consent_page().status_code == 400


def test_no_request_names_another_port(desk, browser):
    with web_server(lambda _: (200, {}, b"another server")) as port:
        by_host = browser.get("/note.txt", headers={"Host": f"127.0.0.1:{port}"})
        target = f"http://127.0.0.1:{port}/".encode()
        by_target = browser.get("/", extensions={"target": target})
    assert by_host.text == "first"
    assert notice_of(by_target) == "bad_request"


# What each end sees


def test_the_app_sees_itself_at_localhost(desk, browser):
    own = origin_of(browser)
    sent = {"Origin": own, "Referer": f"{own}/from?a=1", "X-Forwarded-Host": "hub.example"}
    sent |= {"X-Forwarded-For": "203.0.113.9", "Tailscale-User-Login": "owner@example.com"}
    seen = browser.post("/a%20b//c?d=%2F", headers=sent).json()
    local = f"localhost:{port_of(desk)}"
    assert seen["path"] == "/a%20b//c?d=%2F"
    assert seen["headers"]["host"] == local
    assert seen["headers"]["origin"] == f"http://{local}"
    assert seen["headers"]["referer"] == f"http://{local}/from?a=1"
    assert not [name for name in seen["headers"] if name.startswith(("x-", "tailscale"))]


def test_a_redirect_to_itself_leads_back_through_the_door(desk, browser):
    def redirected(place):
        return browser.get("/headers", params={"Location": place}).headers["Location"]

    assert redirected(f"http://localhost:{port_of(desk)}/b?c") == f"{origin_of(browser)}/b?c"


@pytest.mark.parametrize(
    ("place", "notice"),
    [
        ("/b?next=https://elsewhere.example/", None),
        ("https://fonts.googleapis.com/css", None),
        ("https://elsewhere.example/?secret", "host_refused"),
        ("//elsewhere.example/", "host_refused"),
        ("/\\elsewhere.example/", "host_refused"),
        ("/\t/elsewhere.example/", "host_refused"),
        ("HTTPS:elsewhere.example", "host_refused"),
        ("https://fonts.googleapis.com@elsewhere.example/", "host_refused"),
        ("http://127.0.0.1:1/", "host_refused"),
    ],
)
def test_a_redirect_leads_only_where_the_clone_may_go(browser, place, notice):
    assert notice_of(browser.get("/redirect", params={"Location": place})) == notice


def test_a_remembered_host_is_allowed_while_it_is(desk, browser):
    place = {"Location": "https://remembered.example/"}
    desk.register(remembered_hosts=("remembered.example",))
    try:
        until(lambda: browser.get("/redirect", params=place).status_code == 302, "the host to open")
    finally:
        desk.register()
    until(lambda: notice_of(browser.get("/redirect", params=place)), "the host to be refused")


def test_what_was_fetched_as_a_script_cannot_act_as_a_page(browser):
    answer = browser.get("/index.html", headers={"Sec-Fetch-Dest": "script"})
    assert "sandbox" in answer.headers["Content-Security-Policy"].split("; ")


def test_the_apps_own_policy_reports_to_no_one(browser):
    name = "Content-Security-Policy-Report-Only"
    policy = "img-src 'none'; report-uri https://elsewhere.example/?secret"
    assert browser.get("/headers", params={name: policy}).headers[name] == "img-src 'none';"


def test_the_hubs_own_paths_never_reach_the_app(browser):
    assert notice_of(browser.get("/.shadowclone/other")) == "own_path"


def test_the_app_gets_only_the_cookies_that_it_set(browser):
    ours = cookie_of(browser)
    browser.get("/headers", params={"Set-Cookie": "session=apps; Domain=localhost; Path=/"})
    assert browser.cookies["session"] == "apps"

    sent = {"Cookie": f"session=another-ports; other=secret; {ours}; session=apps"}
    assert browser.get("/echo", headers=sent).json()["headers"]["cookie"] == "session=apps"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Set-Cookie", "shadowclone-preview=forged"),
        ("Strict-Transport-Security", "max-age=1"),
        ("Clear-Site-Data", '"cookies"'),
        ("X-Accel-Redirect", "/internal"),
        ("Shadowclone-Preview", "ended"),
        ("Reporting-Endpoints", 'default="https://elsewhere.example/"'),
    ],
)
def test_the_app_sets_no_header_that_reaches_past_it(browser, name, value):
    assert name not in browser.get("/headers", params={name: value}).headers


def test_no_shared_cache_may_keep_an_answer(browser):
    answer = browser.get("/headers", params={"Cache-Control": "public, max-age=5, s-maxage=9"})
    assert answer.headers["Cache-Control"] == "private, max-age=5"


# Bodies and limits


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_large_body_arrives_whole(browser, is_chunked):
    body = os.urandom(3_000_000)
    seen = browser.post("/", content=iter([body]) if is_chunked else body).json()
    assert seen["sha256"] == hashlib.sha256(body).hexdigest()


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_past_the_limit_is_refused(browser, monkeypatch, is_chunked):
    monkeypatch.setattr(proxy, "MOST_BODY_BYTES", 1000)
    body = b"a" * 1001
    assert notice_of(browser.post("/", content=iter([body]) if is_chunked else body)) == "too_large"


def test_an_answer_is_passed_on_as_it_comes(browser):
    with browser.stream("GET", "/events") as events:
        assert next(events.iter_lines()) == "data: first"


def test_an_answer_that_breaks_off_does_not_look_whole(browser):
    with pytest.raises(httpx2.RemoteProtocolError):
        browser.get("/break-off")


def test_an_answer_that_is_not_http_gets_a_page(browser):
    assert notice_of(browser.get("/not-http")) == "bad_answer"


async def test_websockets_carry_text_and_bytes_up_to_a_limit(browser):
    async def hold(task_status):
        async with websocket(browser) as socket:
            task_status.started(socket)
            await trio.sleep_forever()

    async with trio.open_nursery() as nursery:
        sockets = [await nursery.start(hold) for _ in range(MOST_WEBSOCKETS)]
        with pytest.raises(trio_websocket.ConnectionRejected) as rejected:
            await nursery.start(hold)
        assert rejected.value.status_code == 503
        for message in ("text", b"\x00bytes"):
            await sockets[0].send_message(message)
            assert await sockets[0].get_message() == message
        assert browser.get("/").status_code == 200
        nursery.cancel_scope.cancel()
