"""The owner is told, once, of what shuts a client out. No stranger can cause that."""

import pytest

from shadowclone_hub.auth import lockouts
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.notify.wording import compose
from tests.support.hub import ServedHub
from tests.support.sign_in import register, rpc
from tests.support.waiting import until


@pytest.fixture
def told(hub, monkeypatch):
    """Has the hub look for lock-outs, and gives the kinds of all that it has pushed."""
    hub.configure(access_token_minutes=60)
    events = []
    monkeypatch.setattr(lockouts.Outbox, "add", lambda _, event: events.append(event))

    def look():
        hub.authority.prune()
        hub.authority.lockouts.look()
        ours = [each for each in events if each.kind in ("grant_ended", "never_refreshes")]
        assert all(each.facts["client_id"] in compose(each, text=False).message for each in ours)
        return [each.kind for each in ours]

    return look


def keep_sending(hub, token):
    for _ in range(3):
        assert rpc(hub.http, token, "ping").status_code == 401
        hub.clock.advance(minutes=1)


def test_a_client_that_never_refreshes_is_told_of_once(hub, told):
    client = hub.sign_in()
    hub.clock.advance(days=2)
    assert told() == []
    keep_sending(hub, client.access_token)
    assert told() == ["never_refreshes"]
    hub.restart()
    keep_sending(hub, client.access_token)
    assert told() == ["never_refreshes"]


def test_a_client_that_refreshes_after_its_refusals_is_not(hub, told):
    client = hub.sign_in()
    old = client.access_token
    hub.clock.advance(days=2)
    for _ in range(3):
        assert not client.has_access()
    assert told() == []
    client.keep(client.refresh())
    keep_sending(hub, old)
    assert told() == []


def test_a_grant_that_expires_is_told_of_once(hub, told):
    hub.sign_in()
    hub.clock.advance(days=31)
    assert told() == ["grant_ended"]
    hub.restart()
    assert told() == ["grant_ended"]


def test_a_new_address_is_told_of(hub, told):
    hub.sign_in()
    hub.configure(public_url="https://hub.example.com")
    assert told() == ["grant_ended"]


def test_an_app_that_has_signed_in_again_is_not(hub, told):
    hub.sign_in()
    hub.clock.advance(days=20)
    hub.sign_in()
    hub.clock.advance(days=11)
    assert told() == []


def test_signing_out_is_not(hub, told):
    client = hub.sign_in()
    client.revoke(client.refresh_token)
    hub.clock.advance(days=2)
    keep_sending(hub, client.access_token)
    assert told() == []


def test_no_stranger_and_no_unfinished_sign_in_causes_one(hub, told):
    register(hub.http).consent_page()
    register(hub.http).authorize(hub.pairing_code())
    keep_sending(hub, Secret.mint().reveal())
    hub.clock.advance(days=31)
    assert told() == []


def test_a_running_hub_looks_by_itself(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(lockouts, "LOOK_SECONDS", 0.05)
    with ServedHub(tmp_path) as hub:
        client = hub.sign_in()
        hub.clock.advance(days=31)
        until(lambda: f"({client.id}) is shut out" in caplog.text, "the hub to notice")
