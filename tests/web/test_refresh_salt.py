"""The salt with which the board refreshes gives a thief nothing, and no other client has one."""

import secrets

import pytest

from shadowclone_hub.base.secret import Secret
from tests.support.sign_in import refusal


@pytest.fixture
def board(hub):
    client = hub.sign_in(redirect_uris=[f"{hub.url}/board"])
    hub.http.headers["Origin"] = hub.url
    return client


def test_rule_4_holds_for_a_refresh_with_a_salt(board):
    salt = secrets.token_urlsafe(32)
    successor = Secret(board.refresh_token).derive(Secret(salt)).reveal()
    assert refusal(board.refresh(refresh_token=successor)) == (400, "invalid_grant")
    assert board.refresh(refresh_salt=salt).json()["refresh_token"] == successor
    assert refusal(board.refresh(refresh_salt=salt)) == (400, "invalid_grant")
    assert not board.has_access()


def test_a_short_salt_is_refused_and_spends_nothing(board):
    assert refusal(board.refresh(refresh_salt="short")) == (400, "invalid_request")
    assert board.refresh().status_code == 200


def test_no_other_client_chooses_its_next_token(hub):
    client = hub.sign_in()
    assert refusal(client.refresh(refresh_salt="A" * 43)) == (400, "invalid_request")
    assert client.refresh().status_code == 200


@pytest.mark.parametrize(
    "fault",
    [
        {"refresh_salt": "short"},
        {"grant_type": "authorization_code", "redirect_uri": ["https://a.test", "https://b.test"]},
    ],
)
def test_a_faulty_request_does_not_tell_whether_its_token_is_known(board, fault):
    known, unknown = (
        board.refresh(refresh_token=token, code=token, **fault).json()
        for token in (board.refresh_token, Secret.mint().reveal())
    )
    assert known == unknown
