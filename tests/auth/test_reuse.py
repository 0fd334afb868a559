"""Rule 4: a second use of an authorization code or a refresh token revokes the whole grant."""

from functools import partial

import pytest

from tests.support.racing import at_once
from tests.support.sign_in import refusal, register

DEAD = (400, "invalid_grant")


def assert_ended_for_reuse(hub, client):
    assert not client.has_access()
    assert refusal(client.refresh()) == DEAD
    [listed] = [each for each in hub.authority.approved_clients() if each.id == client.id]
    assert listed.active is False
    assert listed.reason == "token reused"


@pytest.mark.parametrize("changes", [{}, {"code_verifier": None}, {"redirect_uri": "app://other"}])
def test_rule_4_a_second_use_of_a_code_revokes_the_grant(hub, changes):
    client = register(hub.http)
    code = client.authorize(hub.pairing_code())
    client.keep(client.exchange(code))
    client.keep(client.refresh())
    assert refusal(client.exchange(code, **changes)) == DEAD
    assert_ended_for_reuse(hub, client)


def test_rule_4_a_second_use_of_a_refresh_token_revokes_the_grant(hub):
    client = hub.sign_in()
    old = client.refresh_token
    client.keep(client.refresh())
    assert refusal(client.refresh(refresh_token=old)) == DEAD
    assert_ended_for_reuse(hub, client)


def test_rule_4_holds_whoever_makes_the_second_use(hub):
    client = hub.sign_in()
    old = client.refresh_token
    client.keep(client.refresh())
    assert refusal(register(hub.http).refresh(refresh_token=old)) == DEAD
    assert_ended_for_reuse(hub, client)


def test_rule_4_holds_long_after_the_token_expired_and_across_a_restart(hub):
    client = hub.sign_in()
    old = client.refresh_token
    for _ in range(3):
        hub.clock.advance(days=29)
        client.keep(client.refresh())
    hub.authority.prune()
    hub.restart()
    assert refusal(client.refresh(refresh_token=old)) == DEAD
    assert_ended_for_reuse(hub, client)


def test_rule_4_spares_the_other_grants_of_the_client(hub):
    client = hub.sign_in()
    old = client.refresh_token
    client.keep(client.refresh())
    client.keep(client.exchange(client.authorize(hub.pairing_code())))
    assert refusal(client.refresh(refresh_token=old)) == DEAD
    assert client.has_access()


def test_rule_4_exchanges_at_once_give_one_success(hub):
    client = register(hub.http)
    exchange = partial(client.exchange, client.authorize(hub.pairing_code()))
    [success] = [answer for answer in at_once(*[exchange] * 8) if answer.status_code == 200]
    client.keep(success)
    assert_ended_for_reuse(hub, client)


def test_rule_4_refreshes_at_once_give_one_success_and_the_owner_is_told_once(hub, caplog):
    client = hub.sign_in()
    [success] = [answer for answer in at_once(*[client.refresh] * 8) if answer.status_code == 200]
    client.keep(success)
    assert_ended_for_reuse(hub, client)
    [line] = [line for line in caplog.messages if "reused" in line]
    assert client.id in line
    assert "shadowclone-hub mcp" in line
    assert "access-token-minutes" in line
    # The notifier empties the outbox as it goes, but its counter stays.
    events = hub.authority.db.value("SELECT seq FROM sqlite_sequence WHERE name = 'outbox'")
    assert events == 2  # the approval, and the reuse
