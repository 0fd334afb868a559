"""The browser's Back button after a sign-in, with its back/forward cache on and off."""

from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.support.loopback import web_server
from tests.support.programs import program
from tests.support.sign_in import register
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.programs

ARGUMENTS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
# As Chrome on a phone does, which keeps even a page that says no-store.
CACHE_ON = [
    "--enable-bfcache",
    "--enable-features=CacheControlNoStoreEnterBackForwardCache:level/restore-unless-cookie-change",
]
NOTE_RESTORES = "addEventListener('pageshow', e => e.persisted && (sessionStorage.restored = 1))"


@pytest.fixture(scope="module", params=[True, False], ids=["cache on", "cache off"])
def has_cache(request):
    return request.param


@pytest.fixture(scope="module")
def browser(has_cache, tmp_path_factory):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program("chromium-headless-shell"),
            args=ARGUMENTS + CACHE_ON if has_cache else ARGUMENTS,
            ignore_default_args=["--disable-back-forward-cache"] if has_cache else [],
            env={"HOME": str(tmp_path_factory.mktemp("chromium")), "PATH": "/usr/bin:/bin"},
        )


@pytest.mark.parametrize("typos", [0, 1])
def test_back_shows_that_the_owner_is_signed_in(hub, browser, has_cache, typos):
    app = (200, {"Content-Type": "text/html"}, b"<h1>The app</h1>")
    with browser.new_context() as context, web_server(lambda _: app) as port:
        context.set_default_timeout(PATIENCE * 1000)
        context.add_init_script(NOTE_RESTORES)
        page = context.new_page()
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
