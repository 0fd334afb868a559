"""The door's limits, each at it and past it."""

import contextlib
import socket
from datetime import timedelta

import pytest
import trio
import trio_websocket

from shadowclone_hub.auth import preview_passes
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.link.frames import MAX_FRAME_BYTES
from shadowclone_hub.web.previews import REFUSED_PATH, door, headers, proxy, sockets, visits
from tests.support.previews import (
    browser_for,
    desk_with_preview,
    enter,
    notice_of,
    post_ticket,
)
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with desk_with_preview(tmp_path_factory.mktemp("limits") / "desk") as opened:
        yield opened


def new_url(desk):
    return desk.phone.call("preview", id=desk.id)["url"]


@pytest.fixture
def browser(desk):
    return enter(new_url(desk))


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_may_reach_its_limit(browser, monkeypatch, is_chunked):
    monkeypatch.setattr(proxy, "MOST_BODY_BYTES", 1000)
    body = b"a" * 1000
    assert browser.post("/", content=iter([body]) if is_chunked else body).status_code == 200


def test_a_request_past_those_that_may_be_open_waits_and_is_then_refused(browser, monkeypatch):
    with contextlib.ExitStack() as held:
        for _ in range(door.MOST_REQUESTS):
            assert held.enter_context(browser.stream("GET", "/events")).status_code == 200
        with monkeypatch.context() as patch:
            patch.setattr(door, "QUEUE_SECONDS", 0.05)
            assert notice_of(browser.get("/note.txt")) == "busy"
    assert browser.get("/note.txt").text == "first"


def test_an_app_that_says_nothing_is_given_up(browser, monkeypatch):
    monkeypatch.setattr(proxy, "ANSWER_PAUSE_SECONDS", 0.05)
    assert browser.get("/silent").status_code == 504


def test_a_body_that_pauses_is_given_up(browser, monkeypatch):
    monkeypatch.setattr(proxy, "BODY_PAUSE_SECONDS", 0.05)
    head = f"GET /silent HTTP/1.1\r\nHost: a\r\nCookie: {cookie_of(browser)}\r\n"
    with socket.create_connection((browser.base_url.host, browser.base_url.port), PATIENCE) as raw:
        raw.sendall(f"{head}Content-Length: 1\r\n\r\n".encode())
        assert raw.makefile("rb").readline().startswith(b"HTTP/1.1 408")


def cookie_of(browser):
    return "; ".join(f"{name}={value}" for name, value in browser.cookies.items())


@pytest.mark.parametrize(
    ("limit", "message", "answer"),
    [
        (MAX_FRAME_BYTES, bytes, lambda size: b"%d" % size),
        (sockets.MOST_MESSAGE_BYTES, str, bytes),
    ],
    ids=["from the browser", "from the app"],
)
async def test_a_websocket_message(browser, limit, message, answer):
    origin = str(browser.base_url).rstrip("/")
    async with trio_websocket.open_websocket_url(
        f"{origin.replace('http', 'ws')}/sizes",
        extra_headers=[("Cookie", cookie_of(browser)), ("Origin", origin)],
        max_message_size=2 * limit,
        receive_buffer_size=2**18,
    ) as websocket:

        async def exchange(size):
            with trio.fail_after(PATIENCE):
                await websocket.send_message(message(size))
                return await websocket.get_message()

        assert await exchange(limit) == answer(limit)
        with pytest.raises(trio_websocket.ConnectionClosed):
            await exchange(limit + 1)


def test_the_oldest_of_an_apps_cookies_gives_way():
    cookies = headers.AppCookies()
    pairs = [b"a%d=1" % number for number in range(headers._MOST_COOKIES + 1)]
    for pair in pairs[:-1]:
        cookies.take(pair)
    assert cookies.among(pairs) == pairs[:-1]
    cookies.take(pairs[-1])
    assert cookies.among(pairs) == pairs[1:]


def test_the_oldest_unspent_ticket_gives_way(desk, monkeypatch):
    monkeypatch.setattr(preview_passes, "MOST_TICKETS", 2)
    oldest, kept, _ = (new_url(desk) for _ in range(3))
    assert notice_of(post_ticket(browser_for(oldest), oldest)) == "bad_ticket"
    assert enter(kept).get("/").status_code == 200


def test_a_cookie_lasts_24_hours(desk, browser):
    [cookie] = map(Secret, browser.cookies.values())
    issuer = desk.hub.authority.settings.read().issuer

    def is_valid_after(time):
        passes = preview_passes.PreviewPasses(desk.hub.authority.db, lambda: desk.clock() + time)
        return passes.find(cookie, issuer, is_cookie=True) is not None

    assert is_valid_after(timedelta(hours=24, seconds=-1))
    assert not is_valid_after(timedelta(hours=24))


@pytest.mark.parametrize(("size", "notice"), [(64 * 1024, None), (64 * 1024 + 1, "bad_answer")])
def test_the_head_of_an_answer(browser, size, notice):
    assert notice_of(browser.get(f"/long-head?{size}")) == notice


def test_the_browser_that_came_longest_ago_is_forgotten(desk):
    known = visits.Visits(desk.hub.authority)
    cookies = [Secret(f"cookie-{number}") for number in range(101)]
    browsers = [known.browser_of(cookie) for cookie in cookies[:100]]
    assert known.browser_of(cookies[0]) is browsers[0]
    known.browser_of(cookies[100])
    assert known.browser_of(cookies[2]) is browsers[2]
    assert known.browser_of(cookies[1]) is not browsers[1]


def test_the_first_eight_refused_hosts_are_named(desk, browser):
    hosts = [f"host-{number}.example" for number in range(9)]
    for host in (hosts[0], *hosts):
        browser.post(REFUSED_PATH, json={"csp-report": {"blocked-uri": f"https://{host}/a"}})
    reason = desk.phone.call("get", id=desk.id)["clone"]["preview"]["reason"]
    assert [host for host in hosts if host in reason] == hosts[:8]
