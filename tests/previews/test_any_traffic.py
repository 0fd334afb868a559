"""Whatever a browser or an app sends, the door passes it on or answers by itself."""

import contextlib
import json
import logging
import socket

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub.web.bodies import OTHER_BODY_BYTES
from shadowclone_hub.web.previews import ENTRY_PATH, REFUSED_PATH
from tests.support.fuzzing import mangled, spoilt
from tests.support.previews import enter, notice_of, open_desk
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.programs

NAMES = ("Connection", "Content-Length", "Transfer-Encoding", "Upgrade", "Expect", "Trailer")
VALUES = ("", "0", "5", "5, 5", "-1", "close", "chunked", "gzip", "h2c", "100-continue", "null")
VALUES += ("cookie, content-length", "a=b; Domain=a", "//a.example", "http://[", "public")
values = st.sampled_from(VALUES) | st.text(st.characters(min_codepoint=32, max_codepoint=255))


def heads(first_lines, *names):
    line = st.builds("{}: {}\r\n".format, st.sampled_from([*NAMES, *names]), values)
    return st.builds("{}\r\n{}".format, first_lines, st.lists(line, max_size=3).map("".join))


statuses = st.sampled_from([99, 100, 101, 103, 200, 200, 204, 302, 304, 599, 600])
answers = st.builds(
    "{}\r\n{}".format,
    heads(
        statuses.map("HTTP/1.1 {:03} A".format),
        *("Location", "Set-Cookie", "Cache-Control", "Content-Security-Policy"),
        *("Strict-Transport-Security", "Shadowclone-Preview"),
    ),
    st.sampled_from(["", "hello", "5\r\nhello\r\n0\r\nA: b\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\n"]),
).map(lambda text: text.encode("latin-1"))
requests = heads(
    st.builds(
        "{} {} HTTP/1.{}".format,
        st.sampled_from(["GET", "POST", "HEAD", "OPTIONS", "odd"]),
        st.sampled_from(["/echo", "/echo?%00%ff", "/%ff", "*", "/.shadowclone/refused"]),
        st.sampled_from("110"),
    ),
    *("Origin", "Referer", "Cookie", "Sec-Fetch-Dest", "X_Forwarded_Host", "Forwarded"),
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_desk(tmp_path_factory.mktemp("traffic") / "desk") as desk:
        yield enter(desk.phone.url_of_running(desk.phone.finish()))


def errors_in(caplog):
    return [record for record in caplog.records if record.levelno >= logging.ERROR]


def test_any_answer_comes_under_our_policies_or_gives_way_to_our_page(browser, caplog):
    ours = dict(browser.cookies)

    @settings(max_examples=80)
    @given(answers | mangled(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"), st.booleans())
    def check(raw, is_head):
        browser.cookies = ours  # or the client would choke on what the last answer set
        method = "HEAD" if is_head else "GET"
        with (
            contextlib.suppress(httpx2.RemoteProtocolError),  # as a broken answer must look
            browser.stream(method, f"/raw?{raw.hex()}") as answer,
        ):
            assert notice_of(answer) in (None, "bad_answer", "host_refused")
            assert "default-src" in answer.headers["Content-Security-Policy"]
            assert answer.headers["Cache-Control"].startswith(("private", "no-store"))
            assert "Strict-Transport-Security" not in answer.headers
            assert "; domain=" not in answer.headers.get("Set-Cookie", "").lower()
            answer.read()
        assert errors_in(caplog) == []

    check()
    browser.cookies = ours
    assert browser.get("/note.txt").text == "first"


def test_any_request_is_answered_and_the_app_never_sees_our_cookie(browser, caplog):
    name, value = next(each for each in browser.cookies.items() if "shadowclone" in each[0])
    door = (browser.base_url.host, browser.base_url.port)

    @settings(max_examples=80)
    @given(requests)
    def check(head):
        body = "0\r\n\r\n"  # whole both as five bytes and as chunks
        request = f"{head}Host: localhost\r\nCookie: {name}={value}\r\nConnection: close\r\n\r\n"
        with socket.create_connection(door, PATIENCE) as connection:
            is_framed = "Length: 5" in head or "Encoding: chunked" in head
            connection.sendall((request + body * is_framed).encode("latin-1"))
            answer = connection.makefile("rb").read()
        assert answer.startswith(b"HTTP/1.1 ")
        assert not answer.startswith(b"HTTP/1.1 500")
        assert value.encode() not in answer
        assert b"forwarded" not in answer.partition(b"\r\n\r\n")[2].lower()
        assert errors_in(caplog) == []

    check()


def test_any_report_of_a_refused_host_is_taken_and_ends_nothing(browser, caplog):
    report = {"csp-report": {"blocked-uri": "https://a.example:1/b"}}

    @settings(max_examples=40)
    @given(spoilt([report]).map(str.encode) | mangled(json.dumps(report).encode()))
    def check(body):
        if len(body) <= OTHER_BODY_BYTES:
            assert browser.post(REFUSED_PATH, content=body).status_code == 204
        assert errors_in(caplog) == []

    check()
    assert browser.get("/note.txt").text == "first"


def test_no_made_up_form_gives_a_cookie(browser):
    @settings(max_examples=20)
    @given(mangled(b"ticket=sch_%41%ff+a&ticket=b"))
    def check(form):
        answer = browser.post(ENTRY_PATH, content=form)
        assert "Set-Cookie" not in answer.headers
        assert notice_of(answer) == "bad_ticket" or answer.status_code == 429

    check()
