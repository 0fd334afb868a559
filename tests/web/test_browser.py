"""The pages in a real Chromium, at the size of a phone."""

from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.support.loopback import web_server
from tests.support.programs import program
from tests.support.sign_in import register
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.programs

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
HTML = {"Content-Type": "text/html"}
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, home = program("chromium"), tmp_path_factory.mktemp("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium,
            args=[ONLY_LOOPBACK, "--no-proxy-server"],
            env={"HOME": str(home), "PATH": "/usr/bin:/bin"},
        )


@pytest.fixture
def page(browser):
    with browser.new_context(**PHONE) as context:
        context.set_default_timeout(PATIENCE * 1000)
        yield context.new_page()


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


def test_the_owner_mistypes_then_approves_and_arrives_after_two_hops(hub, page, callback):
    client, code = register(hub.http, redirect_uris=[callback]), hub.pairing_code()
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
