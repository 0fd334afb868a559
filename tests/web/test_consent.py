"""GET and POST /authorize."""

from functools import partial

import pytest

from tests.support.racing import at_once
from tests.support.sign_in import CALLBACK, refusal, register, returned, submit

LOCAL = "http://127.0.0.1:3000/callback"
APP = "cursor://anysphere.cursor-mcp/oauth/callback"


@pytest.fixture
def client(hub):
    return register(hub.http)


def assert_dead_end(answer, words):
    assert answer.status_code == 400
    assert answer.headers["Content-Type"] == "text/html; charset=utf-8"
    assert "Location" not in answer.headers
    assert "<form" not in answer.text
    assert words in answer.text


@pytest.mark.parametrize(
    ("uri", "shown", "warns"),
    [
        (CALLBACK, "claude.ai", False),
        (LOCAL, "127.0.0.1", True),
        ("https://localhost/callback", "localhost", True),
        (APP, "cursor://anysphere.cursor-mcp", True),
    ],
)
def test_the_page_says_who_asks_and_where_it_returns_to(hub, uri, shown, warns):
    page = register(hub.http, client_name="My editor", redirect_uris=[uri]).consent_page()
    assert "My editor" in page.text
    assert f">{shown}<" in page.text
    assert ("local program" in page.text) is warns


def test_the_page_runs_only_its_own_script_sets_no_cookie_and_cannot_be_framed_or_kept(hub):
    markup = '"><script>alert(1)</script>{{7*7}}'
    page = register(hub.http, client_name=markup).consent_page(state=markup)
    assert page.text.count("<script") == 1
    assert "&lt;script&gt;alert(1)&lt;/script&gt;{{7*7}}" in page.text
    assert "Set-Cookie" not in page.headers
    policy = page.headers["Content-Security-Policy"].split("; ")
    assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(policy)
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    assert page.headers["X-Frame-Options"] == "DENY"
    assert page.headers["Cache-Control"] == "no-store"
    assert page.headers["Referrer-Policy"] == "no-referrer"


@pytest.mark.parametrize("state", ["plain", "a b+c&code=d#e%2F\r\nX: ü", "s" * 4096, None])
def test_approval_returns_a_code_the_state_as_sent_and_the_issuer(hub, client, state):
    back = returned(submit(hub.http, client.consent_page(state=state), hub.pairing_code()))
    assert back.get("state") == state
    assert back["iss"] == hub.url
    assert client.exchange(back["code"]).status_code == 200


@pytest.mark.parametrize(
    ("registered", "sent", "start"),
    [
        (LOCAL, "http://127.0.0.1:51234/callback", "http://127.0.0.1:51234/callback?code="),
        (LOCAL, "http://localhost:9/callback", "http://localhost:9/callback?code="),
        (LOCAL, "http://[::1]/callback", "http://[::1]/callback?code="),
        (APP, APP, f"{APP}?code="),
        ("com.Example.app:/done", "com.Example.app:/done", "com.Example.app:/done?code="),
        (f"{CALLBACK}?org=a%20b", f"{CALLBACK}?org=a%20b", f"{CALLBACK}?org=a%20b&code="),
        (CALLBACK, None, f"{CALLBACK}?code="),
    ],
)
def test_the_browser_returns_to_the_uri_as_it_was_sent(hub, registered, sent, start):
    client = register(hub.http, redirect_uris=[registered])
    answer = submit(hub.http, client.consent_page(redirect_uri=sent), hub.pairing_code())
    assert answer.headers["Location"].startswith(start)
    assert client.exchange(returned(answer)["code"], redirect_uri=sent).status_code == 200


@pytest.mark.parametrize(
    "sent", [f"{CALLBACK}/", "https://example.com/", f"{LOCAL}/more", [CALLBACK, LOCAL], None]
)
def test_a_redirect_that_is_not_registered_or_not_clear_is_never_followed(hub, sent):
    client = register(hub.http, redirect_uris=[CALLBACK, LOCAL])
    assert_dead_end(client.consent_page(redirect_uri=sent, response_type="token"), "return address")


@pytest.mark.parametrize("client_id", ["forgotten", None])
def test_an_unknown_client_is_told_to_add_the_connector_again(client, client_id):
    assert_dead_end(client.consent_page(client_id=client_id), "Remove the connector")


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"response_type": None}, "invalid_request"),
        ({"code_challenge": ["a" * 43, "b" * 43]}, "invalid_request"),
        ({"state": "s" * 4097}, "invalid_request"),
        ({"resource": "https://example.com/mcp"}, "invalid_target"),
    ],
)
def test_any_other_fault_goes_back_to_the_client(hub, client, changes, error):
    back = returned(client.consent_page(**changes))
    assert back["error"] == error
    assert back["iss"] == hub.url
    assert back["state"] == client.query(**changes)["state"]


@pytest.mark.parametrize("scope", [None, "", "claudeai", "openid email", "offline_access"])
def test_scopes_and_unknown_parameters_are_ignored(hub, client, scope):
    code = client.authorize(hub.pairing_code(), scope=scope, ui_locales="de", prompt="none")
    tokens = client.exchange(code, scope=scope, audience="anything").json()
    assert tokens["scope"] == "sessions"
    assert tokens["refresh_token"]


def test_a_wrong_code_shows_a_form_that_still_works(hub, client):
    code = hub.pairing_code()
    again = submit(hub.http, client.consent_page(), "0000-0000")
    assert again.status_code == 400
    assert 'role="alert"' in again.text
    assert "code" in returned(submit(hub.http, again, code))


@pytest.mark.parametrize(("typed", "decision"), [("", "approve"), ("0000-0000", "")])
def test_an_unfinished_form_is_no_wrong_try(hub, client, typed, decision):
    code = hub.pairing_code()
    page = client.consent_page()
    assert {submit(hub.http, page, typed, decision).status_code for _ in range(5)} == {400}
    assert submit(hub.http, page, code).status_code == 303


def test_a_guess_too_long_for_a_typo_is_not_shown_again(hub, client):
    for guess, is_shown in (("0" * 20, True), ("0" * 21, False)):
        assert (guess in submit(hub.http, client.consent_page(), guess).text) == is_shown


def test_deny_ends_the_form_and_spends_no_code(hub, client):
    code = hub.pairing_code()
    page = client.consent_page()
    back = returned(submit(hub.http, page, code, "deny"))
    assert back == {"error": "access_denied", "state": "some state", "iss": hub.url}
    assert submit(hub.http, page, code).status_code == 400
    assert client.authorize(code)


def test_each_form_of_a_page_loaded_twice_works_with_a_null_origin(hub, client):
    for page in [client.consent_page(), client.consent_page()]:
        answer = submit(hub.http, page, hub.pairing_code(), headers={"Origin": "null"})
        assert client.exchange(returned(answer)["code"]).status_code == 200


def test_a_form_lasts_30_minutes_and_outlives_a_restart(hub, client):
    first = client.consent_page()
    second = client.consent_page()
    hub.restart()
    hub.clock.advance(minutes=30, milliseconds=-1)
    assert submit(hub.http, first, hub.pairing_code()).status_code == 303
    hub.clock.advance(milliseconds=1)
    assert submit(hub.http, second, hub.pairing_code()).status_code == 400


def test_fields_added_to_the_form_change_nothing(hub, client):
    other = {"redirect_uri": "https://example.com/", "client_id": register(hub.http).id}
    answer = submit(hub.http, client.consent_page(), hub.pairing_code(), params=other)
    assert answer.headers["Location"].startswith(CALLBACK)
    assert [each.id for each in hub.authority.approved_clients()] == [client.id]


@pytest.mark.parametrize("traded", [0, 3, 6])
def test_the_code_of_any_tap_works_until_one_is_traded_and_no_tap_is_a_wrong_try(
    hub, client, traded
):
    code = hub.pairing_code()
    other = hub.pairing_code()
    page = client.consent_page()
    codes = [returned(submit(hub.http, page, code))["code"] for _ in range(7)]
    client.keep(client.exchange(codes.pop(traded)))
    assert {refusal(client.exchange(each)) for each in codes} == {(400, "invalid_grant")}
    assert client.has_access()
    assert client.authorize(other)


def test_taps_at_once_leave_one_good_code(hub, client):
    tap = partial(submit, hub.http, client.consent_page(), hub.pairing_code())
    trades = [partial(client.exchange, returned(each)["code"]) for each in at_once(tap, tap, tap)]
    assert sorted(answer.status_code for answer in at_once(*trades)) == [200, 400, 400]


@pytest.mark.parametrize("decision", ["approve", "deny"])
def test_a_tap_after_the_sign_in_says_so_and_does_no_harm(hub, client, decision):
    code = hub.pairing_code()
    page = client.consent_page()
    client.keep(client.exchange(returned(submit(hub.http, page, code))["code"]))
    assert "You are signed in" in submit(hub.http, page, code, decision).text
    assert client.has_access()


def test_an_approved_form_gives_nothing_without_its_code_or_after_its_10_minutes(hub, client):
    code = hub.pairing_code()
    page = client.consent_page()
    submit(hub.http, page, code)
    assert submit(hub.http, page, "0000-0000").status_code == 400
    hub.clock.advance(minutes=10)
    assert "Location" not in submit(hub.http, page, code).headers
