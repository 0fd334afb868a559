"""A body may take 10 s to arrive, and the owner may shut its sender out meanwhile."""

import json
from urllib.parse import urlencode

import pytest

from tests.support.sign_in import hidden_fields, register


def refresh(hub):
    client = hub.sign_in()
    fields = {"client_id": client.id, "refresh_token": client.refresh_token}
    return "/token", urlencode({"grant_type": "refresh_token", **fields}), 200


def approval(hub):
    fields = hidden_fields(register(hub.http).consent_page())
    return (
        "/authorize",
        urlencode({**fields, "code": hub.pairing_code(), "decision": "approve"}),
        303,
    )


def join(hub):
    return "/nodes/pair", json.dumps({"code": hub.pairing_code("node"), "name": "laptop"}), 201


@pytest.mark.parametrize("prepare", [refresh, approval, join])
@pytest.mark.parametrize(
    ("settings", "refused"), [({"locked": True}, 423), ({"allow": ["anthropic"]}, 403)]
)
def test_a_sign_in_cannot_be_held_back_until_its_sender_is_shut_out(
    hub, prepare, settings, refused
):
    path, body, served = prepare(hub)
    headers = {"Content-Type": "application/x-www-form-urlencoded"}

    def late_body():
        hub.http_from("203.0.113.7").get("/")  # the hub has had the head by the time it answers
        hub.configure(**settings)
        yield body.encode()

    assert hub.http.post(path, content=late_body(), headers=headers).status_code == refused
    hub.configure(locked=False, allow=[])
    assert hub.http.post(path, content=body, headers=headers).status_code == served
