"""Chromium opens real apps in sandboxed clones on a joined node, behind caddy."""

import contextlib
import re
import socketserver
import threading
import types

import pytest
from playwright.sync_api import Error

from shadowclone_hub.auth.lock import lock_hub
from shadowclone_hub.base.clock import utc_now
from tests.previews.apps import DJANGO_FILES, VITE_FILES, django_options, vite_options
from tests.support.browser import PHONE, chromium, new_page
from tests.support.hub import ServedHub
from tests.support.loopback import web_server
from tests.support.owner import Owner
from tests.support.previews import APP_COMMAND, APP_FILES, READABLE, Caller, preview_processes
from tests.support.proxy import TlsProxy
from tests.support.puppet import set_up_puppet
from tests.support.waiting import until

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    # With certificate errors, no service worker could be installed.
    with chromium(tmp_path_factory.mktemp("chromium"), "--ignore-certificate-errors") as launched:
        yield launched


@pytest.fixture
def page(browser):
    with new_page(browser, **PHONE) as opened:
        yield opened


@pytest.fixture
def fleet(tmp_path):
    """A hub with both its ports behind caddy, and a laptop that has joined it."""
    with contextlib.ExitStack() as stack:
        hub = stack.enter_context(ServedHub(tmp_path / "hub", clock=utc_now))
        second = hub.authority.settings.read().port_of_previews
        front = stack.enter_context(TlsProxy(tmp_path / "front", hub.port))
        side = stack.enter_context(TlsProxy(tmp_path / "side", second))
        hub.configure(public_url=front.url, exposure="proxy", preview_url=side.url)
        laptop = stack.enter_context(contextlib.closing(Owner(tmp_path / "laptop")))
        laptop.env |= front.env
        set_up_puppet(laptop)
        code = hub.pairing_code("node")
        laptop.set_up("join", front.url, "--code", code, "--name", "laptop", "--no-service")
        link = laptop.spawn("link")
        link.wait_for("linked to")
        phone = Caller(hub.sign_in())
        yield types.SimpleNamespace(hub=hub, url=front.url, laptop=laptop, link=link, phone=phone)


def clone_of(fleet, name, files, options):
    path = fleet.laptop.repository(name, files)
    fleet.laptop.set_up("repo", "add", path, "--mode", "sandboxed", "--check", "", *options)
    until(lambda: name in str(fleet.phone.call("list")["nodes"]), "the hub to know the repository")
    return fleet.phone.finish(repository=name)


def sample_clone(fleet, name="sample", *options, **files):
    readable = [word for path in READABLE for word in ("--readable", path)]
    return clone_of(fleet, name, APP_FILES | files, ["--preview", APP_COMMAND, *readable, *options])


def open_preview(page, url):
    page.goto(url)
    with page.expect_navigation():
        page.get_by_role("button", name="Open").click()


def heading(page, text):
    page.get_by_role("heading", name=text).wait_for()


def test_vite_shows_an_agents_edit_with_no_reload(fleet, page, browser):
    id = clone_of(fleet, "shop", VITE_FILES, vite_options())
    url = fleet.phone.url_of_running(id)
    with page.expect_console_message(lambda message: "[vite] connected" in message.text):
        open_preview(page, url)
    heading(page, "Before")
    assert "#" not in page.url
    page.evaluate("window.sinceLoad = true")

    fleet.phone.edit(id, "sed -i s/Before/After/ title.js")

    heading(page, "After")
    assert page.evaluate("window.sinceLoad")
    with browser.new_context() as second:
        other = second.new_page()
        open_preview(other, url)
        heading(other, "This link no longer works")


def test_a_django_form_posts_and_its_database_is_not_saved(fleet, page):
    id = clone_of(fleet, "guests", DJANGO_FILES, django_options())
    open_preview(page, fleet.phone.url_of_running(id))
    page.get_by_role("textbox").fill("Ada")
    page.get_by_role("button", name="Sign").click()
    page.get_by_text("Ada").wait_for()

    fleet.phone.edit(id, "sed -i s/Guests/Visitors/ manage.py")

    until(lambda: "Visitors" in page.reload().text(), "Django to restart")
    page.get_by_text("Ada").wait_for()
    files = fleet.phone.call("get", id=id, view="changes")["files"]
    assert [file["path"] for file in files] == ["manage.py"]

    lock_hub(fleet.hub.home)
    until(lambda: not preview_processes(fleet.laptop), "the node to end its preview")


def test_an_iphone_opens_an_app_that_has_secrets_at_a_second_tap(fleet, browser):
    token = fleet.laptop.user_home / "master.key"
    token.write_text("q8Zr41-ours-77Kd")
    url = fleet.phone.url_of_running(sample_clone(fleet, "sample", "--readable", token))
    with new_page(browser, **PHONE, user_agent="Mozilla/5.0 (iPhone) Safari/604.1") as page:
        open_preview(page, url)
        page.get_by_role("button", name="Open it anyway").click()
        heading(page, "The sample")


def test_a_page_reaches_neither_the_hub_nor_a_later_preview(fleet, page):
    # With the hub's host allowed, it is the hub itself that must refuse.
    first = sample_clone(
        fleet, "sample", "--allow-host", "127.0.0.1", **{"worker.js": "onfetch = () => {}"}
    )
    later = sample_clone(fleet, "later", **{"index.html": "<h1>The later one</h1>"})
    token = fleet.phone.client.access_token
    page.goto(fleet.url)
    page.evaluate("token => { localStorage.token = token }", token)  # as the board keeps its own
    open_preview(page, fleet.phone.url_of_running(first))
    page.goto(page.url + "index.html")  # which the browser may cache for an hour
    page.evaluate("localStorage.left = 'behind'")

    assert page.evaluate("localStorage.token") is None
    assert page.evaluate("document.cookie") == ""
    with page.context.expect_page() as popup:
        page.evaluate("url => { window.hub = open(url) }", fleet.url)
    popup.value.wait_for_url(f"{fleet.url}/**")
    with pytest.raises(Error, match="SecurityError"):
        page.evaluate("hub.localStorage.token")
    call = """([url, token]) => fetch(`${url}/mcp`, {
        method: "POST", headers: {Authorization: `Bearer ${token}`}, body: "{}"})"""
    with pytest.raises(Error, match="Failed to fetch"):
        page.evaluate(call, [fleet.url, token])
    with pytest.raises(Error, match="403"):
        page.evaluate("navigator.serviceWorker.register('/worker.js')")

    address = page.url
    left_open = page.context.new_page()
    left_open.goto(address)
    left_open.evaluate("history.pushState(null, '', '/.shadowclone/replaced')")
    open_preview(page, fleet.phone.url_of_running(later))
    heading(left_open, "A preview was opened in another tab")
    assert page.evaluate("navigator.serviceWorker.getRegistrations()") == []
    assert page.evaluate("localStorage.left") is None
    page.goto(address)
    heading(page, "The later one")
    page.evaluate("void navigator.serviceWorker.register('/.shadowclone/worker.js', {scope: '/'})")
    heading(page, "A preview was opened in another tab")
    until(lambda: not page.evaluate("navigator.serviceWorker.getRegistrations()"), "ours to end")

    fleet.hub.stop()
    until(lambda: not preview_processes(fleet.laptop), "the node to end both with no hub")


@contextlib.contextmanager
def other_hosts():
    """One port for every name under .test, with the TLS greetings that came. Each has its name."""
    greetings = bytearray()
    with socketserver.ThreadingTCPServer(
        ("127.0.0.1", 0), lambda peer, *_: greetings.extend(peer.recv(65536))
    ) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1], greetings
        server.shutdown()


def test_a_page_reaches_only_the_hosts_of_its_clone_and_the_owner_hears_of_others(fleet, page):
    id = sample_clone(fleet, "sample", "--allow-host", "*.allowed.test")
    open_preview(page, fleet.phone.url_of_running(id))
    home = page.url
    ways = """async (port) => {
        const at = (way) => `https://${way}.refused.test:${port}/`;
        await fetch(at("fetch")).catch(() => {});
        new Image().src = at("image");
        new WebSocket(at("socket"));
        document.head.innerHTML = `<link rel="preconnect" href="${at("preconnect")}">`;
        document.body.innerHTML = `<iframe src="/.shadowclone/whoami"></iframe>`;
        await new Promise((loaded) => { document.querySelector("iframe").onload = loaded });
        const ours = open("/.shadowclone/whoami");
        await new Promise((waited) => setTimeout(waited, 500));
        for (const other of [frames[0], ours]) {
            try { await other.fetch(at("ours")) } catch {}
        }
        open(at("popup"));
        open(`/headers?Content-Type=text/html&Refresh=0;url=${at("refresh")}`);
        open(`/headers?Content-Type=text/html&Link=<${at("header")}>;rel=preconnect`);
        open(`/redirect?Location=${at("redirect")}`);
    }"""
    with other_hosts() as (port, greetings):
        page.evaluate(ways, port)
        reason = lambda: fleet.phone.clone(id)["preview"]["reason"] or ""  # noqa: E731
        until(lambda: "fetch.refused.test" in reason(), "the browser's report")
        page.evaluate(f"void setTimeout(() => location = 'https://link.refused.test:{port}/')")
        until(lambda: page.wait_for_timeout(20) or page.url != home, "the link to be tried")
        last = page.context.new_page()
        last.goto(home)
        last.evaluate(f"fetch('https://api.allowed.test:{port}/').catch(() => {{}})")
        until(lambda: b"api.allowed.test" in greetings, "the allowed host to be reached")
    assert re.findall(rb"[a-z]+\.refused\.test", greetings) == []


def test_the_app_reaches_no_port_of_its_node_and_says_when_the_node_is_lost(fleet, page):
    asked = []

    def owners_own_server(request):
        asked.append(request.path)
        return 200, {"Access-Control-Allow-Origin": "*"}, b""

    with web_server(owners_own_server) as port:
        fetch = f"curl -sm5 127.0.0.1:{port} > reached.txt; echo curl: $? >> reached.txt"
        id = sample_clone(fleet)
        path = fleet.laptop.user_home / "sample"
        fleet.laptop.set_up("repo", "add", path, "--preview", f"{fetch}; {APP_COMMAND}")
        open_preview(page, fleet.phone.url_of_running(id))
        with pytest.raises(Error, match="Failed to fetch"):  # this browser is on the node itself
            page.evaluate(f"fetch('http://127.0.0.1:{port}/from-the-page')")
    assert asked == []
    assert page.evaluate("fetch('/reached.txt').then(answer => answer.text())") == "curl: 7\n"

    fleet.link.process.kill()

    fleet.phone.preview_becomes(id, "offline")
    assert page.reload().headers["shadowclone-preview"] == "offline"
    until(lambda: not preview_processes(fleet.laptop), "the preview to end with its link")
    fleet.laptop.spawn("link")
    heading(page, "The preview has ended")
