"""The consent page shows what has become of a request, and always has a way on."""

import base64

import pytest

from tests.support.sign_in import hidden_fields, register, returned, submit

SIGNED_IN = "You are signed in"


@pytest.fixture
def client(hub):
    return register(hub.http)


def revoke(hub, client):
    hub.authority.grants.revoke_client(hub.authority.clients.find(client.id))


def test_an_approval_is_no_sign_in_until_its_code_is_traded(hub, client):
    code = client.authorize(hub.pairing_code())
    assert "not finished" in client.consent_page().text
    client.keep(client.exchange(code))
    assert SIGNED_IN in client.consent_page().text
    assert "clients revoke" not in client.consent_page().text


def test_another_request_of_a_signed_in_client_is_asked_afresh(hub):
    assert SIGNED_IN not in hub.sign_in().consent_page(code_challenge="a" * 43).text


def test_after_a_revocation_a_reload_and_a_second_tap_say_so(hub, client):
    code = hub.pairing_code()
    page = client.consent_page()
    client.keep(client.exchange(returned(submit(hub.http, page, code))["code"]))
    revoke(hub, client)
    for answer in (client.consent_page(), submit(hub.http, page, code)):
        assert "has been revoked" in answer.text
        assert SIGNED_IN not in answer.text


def test_a_code_that_was_never_traded_is_said_and_a_new_pairing_code_works(hub, client):
    code = hub.pairing_code()
    page = client.consent_page()
    submit(hub.http, page, code)
    hub.clock.advance(minutes=11)
    again = submit(hub.http, page, code)
    assert "never picked up" in again.text
    client.keep(client.exchange(returned(submit(hub.http, again, hub.pairing_code()))["code"]))


def test_a_denied_request_says_so(hub, client):
    submit(hub.http, client.consent_page(), "", "deny")
    assert "was denied" in client.consent_page().text


def test_an_old_typo_posted_again_after_the_sign_in_is_not_called_wrong(hub, client):
    code = hub.pairing_code()
    page = client.consent_page()
    submit(hub.http, page, "0000-0000")
    client.keep(client.exchange(returned(submit(hub.http, page, code))["code"]))
    assert submit(hub.http, page, "0000-0000").status_code == 200
    assert submit(hub.http, page, "0000-0001").status_code == 400


@pytest.fixture
def old_form(hub, client):
    page = client.consent_page(state="a&b ü")
    hub.clock.advance(minutes=31)
    hub.authority.prune()
    return page


def test_an_expired_form_gives_a_new_one_and_spends_no_code(hub, client, old_form):
    code = hub.pairing_code()
    again = submit(hub.http, old_form, code)
    assert again.status_code == 400
    assert code not in again.text
    back = returned(submit(hub.http, again, code))
    assert back["state"] == "a&b ü"
    client.keep(client.exchange(back["code"]))


def test_deny_on_an_expired_form_reaches_the_client(hub, old_form):
    back = returned(submit(hub.http, old_form, "", "deny"))
    assert back == {"error": "access_denied", "state": "a&b ü", "iss": hub.url}


def test_the_request_in_an_expired_form_is_checked_like_any_other(hub, old_form):
    fields = hidden_fields(old_form)
    query = base64.urlsafe_b64decode(fields["request"]).replace(b"claude.ai", b"example.com")
    for packed in (base64.urlsafe_b64encode(query).decode(), "ü", "_w==", ""):
        answer = hub.http.post("/authorize", data=fields | {"request": packed, "decision": "deny"})
        assert answer.status_code == 400


def test_a_barred_visitor_reads_the_wait_before_the_advice_to_pair(hub, client):
    page = client.consent_page()
    tenth = [submit(hub.http, page, f"0000-000{number}") for number in range(10)][-1]
    assert tenth.status_code == 400
    for answer in (tenth, client.consent_page(), submit(hub.http, page, "0000-0000")):
        assert answer.text.index("Try again in 10 minutes") < answer.text.index("hub pair")


@pytest.mark.parametrize("dash", ["ー", "ｰ", "一", "ㅡ", "ـ", "−"])
def test_any_keyboards_dash_works_in_a_code(hub, client, dash):
    assert client.authorize(hub.pairing_code().replace("-", dash))


def test_a_node_too_hears_of_the_wait_at_its_tenth_wrong_code(hub):
    tries = [hub.http.post("/nodes/pair", json={"code": "0", "name": "a"}) for _ in range(10)]
    assert tries[-1].json()["error_description"].startswith("Try again in 10 minutes")
