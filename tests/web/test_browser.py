"""The pages in a real Chromium, at the size of a phone."""

import shlex
import threading
from urllib.parse import parse_qs, parse_qsl, urlencode, urlsplit

import pytest

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.base.settings import Settings
from shadowclone_hub.web.throttle import REQUESTS_PER_MINUTE
from tests.support.browser import PHONE, chromium, new_page
from tests.support.in_process import run_here
from tests.support.loopback import web_server
from tests.support.sign_in import register
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.programs

HTML = {"Content-Type": "text/html"}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as launched:
        yield launched


@pytest.fixture
def page(browser):
    with new_page(browser, **PHONE) as opened:
        yield opened


@pytest.fixture
def callback():
    """Like Claude's, it sends the browser on to an app at another origin."""
    with web_server(lambda _: (200, HTML, b"<h1>The app</h1>")) as app:

        def onwards(request):
            return 302, {"Location": f"http://127.0.0.1:{app}{request.path}"}, b""

        with web_server(onwards) as port:
            yield f"http://127.0.0.1:{port}/callback"


def consent_url(hub, client):
    return f"{hub.url}/authorize?{urlencode(client.query())}"


def arrival(page):
    page.get_by_role("heading", name="The app").wait_for()
    return {name: value for name, [value] in parse_qs(urlsplit(page.url).query).items()}


@pytest.fixture
def client(hub, page, callback):
    """A client whose consent page is open."""
    client = register(hub.http, redirect_uris=[callback])
    page.goto(consent_url(hub, client))
    return client


@pytest.fixture
def terminal(owner, hub):
    """Runs a line on the hub's machine, as it was copied from a page."""
    owner.env["SHADOWCLONE_HUB_HOME"] = str(hub.home.root)

    def paste(line):
        name, *arguments = shlex.split(line)
        assert name == "shadowclone-hub"
        return run_here(owner, *arguments).stdout

    return paste


def approve(page, typed):
    page.get_by_label("Pairing code").fill(typed)
    with page.expect_navigation():
        page.get_by_role("button", name="Approve").tap()


def alert(page):
    return page.get_by_role("alert").inner_text()


def heading(page):
    return page.get_by_role("heading").inner_text()


def test_the_owner_mistypes_then_approves_and_arrives_after_two_hops(hub, page, callback):
    client = register(hub.http, redirect_uris=[callback])
    code = hub.pairing_code()
    page.goto(consent_url(hub, client))
    page.get_by_label("Pairing code").fill("0000-0000")
    page.get_by_role("button", name="Approve").tap()
    assert "wrong" in page.get_by_role("alert").inner_text()
    page.get_by_label("Pairing code").fill(code.lower())
    page.keyboard.press("Enter")
    client.keep(client.exchange(arrival(page)["code"]))
    assert client.has_access()
    assert page.context.cookies() == []


def test_deny_needs_no_code(hub, page, callback):
    page.goto(consent_url(hub, register(hub.http, redirect_uris=[callback])))
    page.get_by_role("button", name="Deny").tap()
    assert arrival(page)["error"] == "access_denied"


def test_the_page_is_styled_light_and_dark_and_a_long_name_does_not_widen_it(hub, page):
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    uri = f"https://claude.ai.{'w' * 60}.example.com/"
    page.goto(consent_url(hub, register(hub.http, client_name="W" * 80, redirect_uris=[uri])))
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    assert complaints == []


def test_another_site_cannot_frame_the_form(hub, page):
    framing = f'<iframe src="{consent_url(hub, register(hub.http))}"></iframe>'
    with web_server(lambda _: (200, HTML, framing.encode())) as port:
        with page.expect_event("requestfailed") as failed:
            page.goto(f"http://127.0.0.1:{port}/")
        assert failed.value.failure == "net::ERR_BLOCKED_BY_RESPONSE"


def test_deny_on_an_old_tab_says_how_to_revoke(hub, page, client, terminal):
    client.keep(client.exchange(client.authorize(hub.pairing_code())))
    with page.expect_navigation():
        page.get_by_role("button", name="Deny").tap()
    assert heading(page) == "You are signed in"
    assert client.has_access()
    terminal(page.locator("pre").inner_text())
    assert not client.has_access()


def test_a_locked_code_says_what_to_run_and_a_barred_address_how_long_to_wait(hub, page, client):
    code = hub.pairing_code()
    said = []
    for typed in [*"12345", code, *"6789"]:
        approve(page, typed)
        said.append(alert(page))
    assert all("is wrong" in each for each in said[:4])
    assert all("is locked" in each and "Run shadowclone-hub pair" in each for each in said[4:9])
    assert said[9].startswith("Try again in 10 minutes")
    hub.clock.advance(minutes=3)
    approve(page, hub.pairing_code())
    assert "Try again in 7 minutes" in alert(page)
    hub.clock.advance(minutes=7)
    approve(page, hub.pairing_code())
    assert "code" in arrival(page)


@pytest.fixture
def scriptless(browser):
    with browser.new_context(**PHONE, java_script_enabled=False) as context:
        context.set_default_timeout(PATIENCE * 1000)
        yield context.new_page()


@pytest.fixture
def double_tap(hub, scriptless):
    """Taps a button again while the callback is slow. Gives the client, and what it was told."""
    page = scriptless  # the script would drop the second tap
    told = []
    second = threading.Event()

    def slowly(request):
        if request.path.startswith("/callback"):
            told.append(dict(parse_qsl(urlsplit(request.path).query)))
            second.set() if len(told) > 1 else second.wait(PATIENCE)
        return 200, HTML, b"<h1>The app</h1>"

    def tap(button, typed=""):
        client = register(hub.http, redirect_uris=[f"http://127.0.0.1:{port}/callback"])
        page.goto(consent_url(hub, client))
        page.get_by_label("Pairing code").fill(typed)
        box = page.get_by_role("button", name=button).bounding_box()
        page.touchscreen.tap(box["x"] + 20, box["y"] + 20)
        until(lambda: told, "the first answer")
        page.touchscreen.tap(box["x"] + 20, box["y"] + 20)
        assert arrival(page) == told[1]
        return client, told

    page.set_viewport_size({"width": 360, "height": 1000})
    with web_server(slowly) as port:
        yield tap


@pytest.mark.parametrize("traded", [0, 1])
def test_after_a_double_tap_on_approve_either_code_works_until_one_is_traded(
    hub, double_tap, traded
):
    client, told = double_tap("Approve", hub.pairing_code())
    client.keep(client.exchange(told[traded]["code"]))
    assert client.exchange(told[1 - traded]["code"]).status_code == 400
    assert client.has_access()


def test_after_a_double_tap_on_deny_the_client_is_told(double_tap):
    _, told = double_tap("Deny")
    assert [each["error"] for each in told] == ["access_denied"] * 2


def test_a_typo_counts_once_however_often_it_is_reloaded_and_stays_in_the_field(
    hub, scriptless, callback
):
    page = scriptless  # with the script, a reload posts nothing
    page.goto(consent_url(hub, register(hub.http, redirect_uris=[callback])))
    code = hub.pairing_code()
    typo = '0"><b>0-0000'
    approve(page, typo)
    for _ in range(5):
        assert page.reload().status == 400
        assert page.get_by_label("Pairing code").input_value() == typo
    approve(page, code)
    assert "code" in arrival(page)


def test_the_address_of_an_error_page_opened_again_is_the_same_request(hub, page, client):
    approve(page, "0000-0000")
    assert page.goto(page.url).status == 200
    approve(page, hub.pairing_code())
    assert arrival(page)["state"] == client.query()["state"]


def test_backspace_mends_a_typo_at_its_end(hub, page, client):
    approve(page, hub.pairing_code() + "X")
    page.locator("input:focus").wait_for()
    page.keyboard.press("Backspace")
    page.keyboard.press("Enter")
    assert "code" in arrival(page)


def test_a_double_tap_reaches_the_client_once(hub, page):
    told = []
    tapped = threading.Event()

    def slowly(request):
        if request.path.startswith("/callback"):
            told.append(request.path)
            tapped.wait(PATIENCE)
        return 200, HTML, b"<h1>The app</h1>"

    page.set_viewport_size({"width": 360, "height": 1000})
    with web_server(slowly) as port:
        client = register(hub.http, redirect_uris=[f"http://127.0.0.1:{port}/callback"])
        page.goto(consent_url(hub, client))
        page.get_by_label("Pairing code").fill(hub.pairing_code())
        box = page.get_by_role("button", name="Approve").bounding_box()
        page.touchscreen.tap(box["x"] + 20, box["y"] + 20)
        until(lambda: told, "the first answer")
        page.touchscreen.tap(box["x"] + 20, box["y"] + 20)
        tapped.set()
        assert arrival(page)["code"] in told[0]
    assert len(told) == 1


LINES_OF = """element => {
    const range = document.createRange();
    range.selectNodeContents(element);
    return range.getClientRects().length;
}"""


@pytest.mark.parametrize("text_size", [16, 32])
@pytest.mark.parametrize("name", ["Claude", "W" * 80, "A long name of many words " * 3])
def test_the_page_is_readable_at_320_px_and_with_large_text(hub, page, name, text_size):
    page.set_viewport_size({"width": 320, "height": 568})
    page.goto(consent_url(hub, register(hub.http, client_name=name)))
    approve(page, "0000-0000")
    page.evaluate(f"document.documentElement.style.fontSize = '{text_size}px'")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.get_by_text("claude.ai").evaluate(LINES_OF) == 1
    assert page.get_by_label("Pairing code").evaluate("f => f.scrollWidth <= f.clientWidth")


@pytest.mark.parametrize("height", [300, 450, 568])
def test_a_typos_message_is_in_view_above_the_field_on_a_short_screen(page, client, height):
    page.set_viewport_size({"width": 320, "height": height})
    approve(page, "0000-0000")
    page.locator("input:focus").wait_for()
    message = page.get_by_role("alert").bounding_box()
    field = page.get_by_label("Pairing code").bounding_box()
    assert 0 <= message["y"] < message["y"] + message["height"] <= min(field["y"], height)


def test_an_error_is_a_page_with_its_status_and_headers(hub, page, client, monkeypatch):
    def visit(url):
        answer = page.goto(url)
        assert answer.headers["content-type"].startswith("text/html")
        return answer.status, answer.headers, page.inner_text("main")

    status, headers, words = visit(f"{hub.url}/mcp")
    assert status == 401
    assert "resource_metadata" in headers["www-authenticate"]
    assert "custom connector" in words
    for path, expected in [("/no/such", 404), ("/token", 405), ("/nodes/link", 401)]:
        status, _, words = visit(hub.url + path)
        assert status == expected
        assert f"{hub.url}/mcp" in words
    for _ in range(REQUESTS_PER_MINUTE):
        hub.http.get("/authorize")
    status, headers, words = visit(consent_url(hub, client))
    assert status == 429
    assert headers["retry-after"] == "60"
    assert "Try again in 1 minute." in words

    def fail(_):
        raise StorageError("hub.db is locked")

    with monkeypatch.context() as patch:
        patch.setattr(Settings, "read", fail)
        status, _, words = visit(hub.url)
    assert status == 503
    assert "shadowclone-hub doctor" in words


def test_the_allowlists_command_and_the_line_of_pair_work_as_pasted(hub, page, client, terminal):
    hub.configure(allow=["anthropic"])
    assert page.reload().status == 403
    assert terminal(page.locator("pre").inner_text()) == "Allowed: anthropic, 127.0.0.1\n"
    hub.clock.now = utc_now()  # which `pair` goes by
    page.reload()
    approve(page, terminal("shadowclone-hub pair").splitlines()[0])
    assert "code" in arrival(page)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("\u200fMy \u202eeditor\u2069\u200e", "My editor"),
        ("\u2060\u200d \u3164\u2800\ufe0f\u00ad\x00", "Unnamed client"),
        ("نرم\u200cافزار", "نرم\u200cافزار"),
    ],
)
def test_a_name_is_clean_text(hub, page, name, shown):
    page.goto(consent_url(hub, register(hub.http, client_name=name)))
    assert heading(page) == f"Let {shown} run coding agents on your machines?"


def test_a_return_address_with_or_without_its_final_slash_is_the_same(hub, page, callback):
    bare = callback.removesuffix("/callback")
    client = register(hub.http, redirect_uris=[bare])
    client.redirect_uri = f"{bare}/"
    page.goto(consent_url(hub, client))
    approve(page, hub.pairing_code())
    assert client.exchange(arrival(page)["code"], redirect_uri=bare).status_code == 200
