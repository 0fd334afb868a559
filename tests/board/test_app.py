"""The board at /board as an OAuth client: signing in and out, and staying signed in."""

from urllib.parse import parse_qs

import pytest

from shadowclone_hub.web.guard import _GuardedConnection
from tests.board.app import AppBoard
from tests.board.staged import StagedMachine
from tests.support.clock import FakeClock
from tests.support.hub import ServedHub
from tests.support.loopback import web_server
from tests.support.waiting import until

pytestmark = pytest.mark.programs

CALL = """() => host.callTool("shadowclone_sessions", {operation: "list", repository: "by-test"})
    .then(() => "answered", (error) => error.why)"""
ONLY_THE_TESTS_CALLS = """{
    const send = window.fetch;
    window.fetch = (url, options) =>
        url === "/mcp" && !options.body.includes("by-test") ? Promise.reject() : send(url, options);
}"""
HOLD_THE_REFRESH = """() => {
    const send = window.fetch;
    window.fetch = async (url, options) => {
        const answer = await send(url, options);
        await (url === "/token" && new Promise((resolve) => { window.wake = resolve; }));
        return answer;
    };
}"""
END_THE_TURN = "() => appStore((grant) => ({...grant, turnEndsAt: 0}))"


@pytest.fixture
def hub(tmp_path):
    machine = StagedMachine()
    machine.stage("abcd1234", "Mend the cart")
    with ServedHub(tmp_path / "hub", machine=machine, clock=FakeClock()) as served:
        yield served


@pytest.fixture
def app(hub, page):
    board = AppBoard(page)
    board.sign_in(hub)
    return board


def quiet_tab(app):
    """Another tab, from which only the test's calls reach the hub."""
    tab = app.page.context.new_page()
    tab.add_init_script(ONLY_THE_TESTS_CALLS)
    tab.goto(app.url)
    return tab


@pytest.fixture
def tabs(app, hub):
    """Two tabs whose access token has just expired."""
    opened = [quiet_tab(app), quiet_tab(app)]
    app.page.close()
    hub.clock.advance(days=8)
    return opened


def the_client(hub):
    [client] = hub.authority.approved_clients()
    return client


def test_it_signs_in_as_a_client_and_keeps_no_cookie_and_no_code(app, hub):
    app.shows("Mend the cart")
    assert the_client(hub).name == "Shadowclone board"
    assert app.page.url == app.url
    assert app.page.context.cookies() == []


def test_the_browser_can_install_it_and_its_policy_blocks_nothing_of_its_own(app):
    complaints = []
    app.page.on("console", lambda message: complaints.append(message.text))
    app.show()
    app.shows("Mend the cart")
    manifest = app.page.context.new_cdp_session(app.page).send("Page.getAppManifest")
    assert manifest["errors"] == []
    assert manifest["manifest"]["startUrl"] == app.url
    width = "async url => { const i = new Image(); i.src = url; await i.decode(); return i.width; }"
    for icon in manifest["manifest"]["icons"]:
        assert icon["sizes"].startswith(f"{app.page.evaluate(width, icon['url'])}x")
    assert complaints == []


def test_a_link_to_a_clone_outlasts_the_sign_in(hub, page):
    board = AppBoard(page)
    board.url = f"{hub.url}/board"
    page.goto(f"{board.url}?clone=abcd1234")
    board.approve(hub.pairing_code())
    assert "abcd1234" in [call.get("id") for call in until(board.calls)]


def test_it_stays_signed_in_across_a_closed_tab_and_a_restart(app, hub):
    tab = app.page.context.new_page()
    app.page.close()
    hub.restart()
    tab.goto(app.url)
    assert tab.evaluate(CALL) == "answered"


def test_two_tabs_at_once_refresh_once(tabs, hub):
    held = []
    tabs[0].context.route("**/token", lambda route: held.append(route))
    for tab in tabs:
        with tab.expect_response("**/mcp"):
            tab.evaluate(f"() => {{ window.outcome = ({CALL})(); }}")
    until(lambda: tabs[0].evaluate("1") and held)[0].continue_()
    assert [tab.evaluate("outcome") for tab in tabs] == ["answered"] * 2
    assert len(held) == 1


@pytest.mark.parametrize("arrives", [True, False], ids=["answer lost", "request lost"])
def test_a_refresh_that_is_lost_twice_signs_no_one_out(tabs, hub, arrives):
    def lose(route):
        if arrives:
            route.fetch()
        route.abort()

    tabs[0].route("**/token", lose)
    for _ in range(2):
        assert tabs[0].evaluate(CALL) == "no_answer"
        tabs[0].evaluate(END_THE_TURN)
    assert tabs[1].evaluate(CALL) == "answered"
    assert the_client(hub).active


def test_the_browser_does_not_repeat_a_refresh_whose_connection_breaks(tabs, hub, monkeypatch):
    send = _GuardedConnection._send

    async def break_at_the_tokens(connection, data):
        connection.drop() if b'"refresh_token"' in data else await send(connection, data)

    with monkeypatch.context() as patch:
        patch.setattr(_GuardedConnection, "_send", break_at_the_tokens)
        assert tabs[0].evaluate(CALL) == "no_answer"
    tabs[0].evaluate(END_THE_TURN)
    assert tabs[0].evaluate(CALL) == "answered"


@pytest.mark.parametrize("fate", ["closed", "frozen"])
def test_another_tab_goes_on_from_one_that_stops_in_mid_refresh(tabs, hub, fate):
    tabs[0].evaluate(HOLD_THE_REFRESH)
    tabs[0].evaluate(f"() => {{ window.outcome = ({CALL})(); }}")
    tabs[0].wait_for_function("() => window.wake")
    if fate == "closed":
        tabs[0].close()
    tabs[1].evaluate("() => { const now = Date.now; Date.now = () => now() + APP_TURN_MS; }")
    assert tabs[1].evaluate(CALL) == "answered"
    if fate == "frozen":  # it wakes with tokens that are spent by now
        tabs[0].evaluate("wake(), outcome")
    hub.clock.advance(days=8)
    assert tabs[1].evaluate(CALL) == "answered"


def test_signing_out_ends_the_grant_for_every_tab(app, hub):
    other = quiet_tab(app)
    app.page.evaluate("void host.signOut()")
    app.shows("You have signed out.")
    assert the_client(hub).reason == "revoked"
    assert other.evaluate(CALL) == "signed_out"


def test_a_revoked_board_is_signed_out_and_can_sign_in_again(app, hub):
    hub.authority.grants.revoke_client(hub.authority.clients.find(the_client(hub).id))
    assert app.page.evaluate(CALL) == "signed_out"
    app.approve(hub.pairing_code())
    app.shows("Mend the cart")


def test_a_lock_and_a_stopped_hub_are_told_apart_and_sign_no_one_out(app, hub):
    hub.configure(locked=True)
    assert app.page.evaluate(CALL) == "locked"
    hub.configure(locked=False)
    hub.stop()
    assert app.page.evaluate(CALL) == "no_answer"
    hub.start()
    assert app.page.evaluate(CALL) == "answered"


def test_a_slow_call_is_given_up_only_if_the_hub_answers_nothing_else(app):
    tab = quiet_tab(app)
    tab.clock.install()
    tab.route("**/mcp", lambda _: None)
    with tab.expect_request("**/mcp"):
        tab.evaluate(f"() => {{ ({CALL})().then((why) => {{ window.outcome = why; }}); }}")
    with tab.expect_response("**/whoami"):
        tab.clock.run_for(4100)
    assert tab.evaluate("window.outcome") is None
    tab.route("**/whoami", lambda route: route.abort("timedout"))
    assert until(lambda: tab.clock.run_for(1000) or tab.evaluate("window.outcome")) == "no_answer"
    assert tab.evaluate("performance.now()") < 60_000


def test_a_code_that_this_tab_did_not_ask_for_is_not_traded(hub, page):
    posted = []
    page.on("request", lambda request: posted.append(parse_qs(request.post_data or "")))
    board = AppBoard(page)
    board.url = f"{hub.url}/board"
    page.goto(board.url)
    board.begin_sign_in()
    page.get_by_label("Pairing code").wait_for()
    page.goto(f"{board.url}?code=planted&state=guessed")
    assert page.evaluate(CALL) == "signed_out"
    assert not any("code" in form for form in posted)


def test_a_page_on_another_port_can_neither_frame_it_nor_hold_its_window(app):
    html = f'<iframe src="{app.url}"></iframe>'.encode()
    with web_server(lambda _: (200, {"Content-Type": "text/html"}, html)) as port:
        # Leaving the board may abort a call of its own, which is no navigation.
        with app.page.expect_event(
            "requestfailed", lambda request: request.is_navigation_request()
        ) as failed:
            app.page.goto(f"http://127.0.0.1:{port}/")
        assert failed.value.failure == "net::ERR_BLOCKED_BY_RESPONSE"
        assert app.page.evaluate("indexedDB.databases()") == []
        app.page.evaluate("url => { window.board = window.open(url); }", app.url)
        app.page.wait_for_function("() => window.board.closed")
