"""Whatever a WebSocket's end or a form for leave holds, the door stays up and gives no leave."""

import contextlib
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wsproto.frame_protocol import FrameProtocol, Opcode

from shadowclone_hub.web.bodies import OTHER_BODY_BYTES
from shadowclone_hub.web.previews import LEAVE_PATH
from tests.previews.test_any_traffic import errors_in
from tests.previews.test_leave import SAFARI, browser_at, proof_in
from tests.previews.test_limits import cookie_of
from tests.support.fuzzing import mangled
from tests.support.previews import READABLE, notice_of, open_desk
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.programs

codes = st.sampled_from([0, 999, 1000, 1004, 1005, 1006, 1014, 1015, 2000, 4999, 65535])
payloads = st.binary(max_size=8) | st.builds(
    lambda code, reason: code.to_bytes(2) + reason,
    codes,
    st.sampled_from([b"", b"bye", b"\xff", "é".encode() * 61]),
)
first_bytes = st.sampled_from([0x81, 0x82, 0x88, 0x88, 0x89, 0x8A, 0x01, 0x00, 0x80, 0x83, 0xC1])


def frames(mask):
    """A few frames, whole or damaged. A mask of zeros leaves a payload as it is."""
    frame = st.builds(
        lambda first, payload: bytes([first, len(payload) | 128 * bool(mask)]) + mask + payload,
        first_bytes,
        payloads,
    )
    whole = st.lists(frame, min_size=1, max_size=3).map(b"".join)
    return whole | whole.flatmap(mangled)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with open_desk(tmp_path_factory.mktemp("frames") / "desk") as desk:
        settings = desk.owner.user_home / ".npmrc"
        settings.write_text("//npm.example.com/:_authToken=q8Zr41-ours-77Kd\n")
        desk.register(readable=(*READABLE, str(settings)))
        desk.id = desk.phone.finish()
        desk.phone.url_of_running(desk.id)
        yield desk


@pytest.fixture
def browser(desk):
    return browser_at(desk, desk.id, "curl/8.0")


@contextlib.contextmanager
def websocket(browser, path):
    """Yield a connection after its handshake, and a file that reads from it."""
    head = (
        f"GET {path} HTTP/1.1\r\nHost: localhost\r\nCookie: {cookie_of(browser)}\r\n"
        "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
        "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"
    )
    door = (browser.base_url.host, browser.base_url.port)
    with socket.create_connection(door, PATIENCE) as connection, connection.makefile("rb") as file:
        connection.sendall(head.encode())
        assert file.readline().startswith(b"HTTP/1.1 101")  # so no earlier one has kept its place
        while file.readline().strip():
            pass
        yield connection, file


def test_any_frames_of_an_apps_reach_the_browser_as_sound_ones_and_a_close(browser, caplog):
    @settings(max_examples=60)
    @given(frames(b""))
    def check(raw):
        parser = FrameProtocol(client=True, extensions=[])
        with websocket(browser, f"/frames?{raw.hex()}") as (_, file):
            while Opcode.CLOSE not in [frame.opcode for frame in parser.received_frames()]:
                data = file.read1()
                assert data
                parser.receive_bytes(data)
        assert errors_in(caplog) == []

    check()
    assert browser.get("/note.txt").text == "first"


def test_any_frames_of_a_browsers_end_only_their_own_connection(browser, caplog):
    @settings(max_examples=60)
    @given(frames(bytes(4)))
    def check(raw):
        with websocket(browser, "/socket") as (connection, file):
            connection.sendall(raw)
            connection.shutdown(socket.SHUT_WR)
            file.read()
        assert errors_in(caplog) == []

    check()
    assert browser.get("/note.txt").text == "first"


def test_no_form_but_the_pages_own_gives_leave(desk, caplog):
    browser = browser_at(desk, desk.id, SAFARI)
    proof = proof_in(browser.get("/")).encode()

    @settings(max_examples=40)
    @given(mangled(b"proof=%ff%00+a&proof=&b;%"), st.sampled_from([b"", proof[:-1], proof + b"x"]))
    def check(noise, almost):
        for form in (noise, b"proof=" + almost + b"&" + noise):
            assert browser.post(LEAVE_PATH, content=form).status_code == 303
        assert notice_of(browser.get("/")) == "has_secrets"

    check()
    assert errors_in(caplog) == []
    longest = (b"proof=" + proof).ljust(OTHER_BODY_BYTES, b"&")
    assert browser.post(LEAVE_PATH, content=longest + b"&").status_code == 413
    assert notice_of(browser.get("/")) == "has_secrets"
    browser.post(LEAVE_PATH, content=longest)
    assert browser.get("/note.txt").text == "first"
