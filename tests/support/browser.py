"""A real Chromium that reaches only loopback."""

import contextlib

from playwright.sync_api import expect, sync_playwright

from tests.support.programs import program
from tests.support.waiting import PATIENCE

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
_ONLY_LOOPBACK = "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
# As Chrome on a phone does, which keeps even a page that says no-store.
_KEEPS_PAGES = [
    "--enable-bfcache",
    "--enable-features=CacheControlNoStoreEnterBackForwardCache:level/restore-unless-cookie-change",
]


@contextlib.contextmanager
def chromium(home, *arguments, keeps_pages=False):
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield launch(playwright.chromium, home, *arguments, keeps_pages=keeps_pages)


def launch(browser_type, home, *arguments, keeps_pages=False):
    """Only with `keeps_pages` has the browser its cache for Back."""
    return browser_type.launch(
        executable_path=program("chromium-headless-shell"),
        args=[_ONLY_LOOPBACK, "--no-proxy-server", *arguments, *_KEEPS_PAGES * keeps_pages],
        ignore_default_args=["--disable-back-forward-cache"] * keeps_pages,
        env={"HOME": str(home), "PATH": "/usr/bin:/bin"},
    )


@contextlib.contextmanager
def new_page(browser, **options):
    """A page that shares nothing with any other."""
    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE * 1000)
        yield context.new_page()
