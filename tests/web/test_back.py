"""The browser's Back button after a sign-in, with its back/forward cache on and off."""

from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

from tests.support.browser import chromium, new_page
from tests.support.loopback import web_server
from tests.support.sign_in import register

pytestmark = pytest.mark.programs

NOTE_RESTORES = "addEventListener('pageshow', e => e.persisted && (sessionStorage.restored = 1))"


@pytest.fixture(scope="module", params=[True, False], ids=["cache on", "cache off"])
def has_cache(request):
    return request.param


@pytest.fixture(scope="module")
def browser(has_cache, tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium"), keeps_pages=has_cache) as launched:
        yield launched


@pytest.mark.parametrize("typos", [0, 1])
def test_back_shows_that_the_owner_is_signed_in(hub, browser, has_cache, typos):
    app = (200, {"Content-Type": "text/html"}, b"<h1>The app</h1>")
    with new_page(browser) as page, web_server(lambda _: app) as port:
        page.context.add_init_script(NOTE_RESTORES)
        client = register(hub.http, redirect_uris=[f"http://127.0.0.1:{port}/callback"])
        page.goto(f"{hub.url}/authorize?{urlencode(client.query())}")
        for typed in ["0000-0000"] * typos + [hub.pairing_code()]:
            page.get_by_label("Pairing code").fill(typed)
            with page.expect_navigation():
                page.keyboard.press("Enter")
        client.keep(client.exchange(parse_qs(urlsplit(page.url).query)["code"][0]))
        page.evaluate("void setTimeout(() => history.back())")
        page.get_by_role("heading", name="You are signed in").wait_for()
        assert not page.get_by_label("Pairing code").is_visible()
        if not typos:  # no browser keeps the answer to a post
            assert bool(page.evaluate("sessionStorage.restored")) is has_cache
        assert page.reload().status == 200
        assert client.has_access()
