import codecs
import json

import pytest

from tests.support.sign_in import CALLBACK, refusal


def register(hub, **metadata):
    return hub.http.post("/register", json={"redirect_uris": [CALLBACK], **metadata})


@pytest.mark.parametrize(
    "metadata",
    [
        {},
        {"software_id": "x", "application_type": "native", "nested": {"a": [1]}},
        {"client_name": None, "logo_uri": "", "scope": None, "token_endpoint_auth_method": None},
        {"client_name": " ", "contacts": [], "token_endpoint_auth_method": ""},
        {"grant_types": ["authorization_code", "client_credentials"], "scope": "openid email"},
        {"token_endpoint_auth_method": "none"},
        {"token_endpoint_auth_method": "private_key_jwt"},
        {"redirect_uris": ["javascript:alert(1)", CALLBACK, None, "http://example.com/", CALLBACK]},
        {"redirect_uris": CALLBACK},
    ],
)
def test_what_is_usable_is_kept_and_the_answer_has_no_empty_field(hub, metadata):
    answer = register(hub, **metadata)
    assert answer.status_code == 201
    client = answer.json()
    assert client["redirect_uris"] == [CALLBACK]
    assert client["grant_types"] == ["authorization_code", "refresh_token"]
    assert client["token_endpoint_auth_method"] == "none"
    assert "client_secret" not in client
    assert all(client.values())


@pytest.mark.parametrize("method", ["client_secret_post", "client_secret_basic"])
def test_a_secret_is_issued_when_asked_for(hub, method):
    answer = register(hub, token_endpoint_auth_method=method)
    client = answer.json()
    assert client["token_endpoint_auth_method"] == method
    assert len(client["client_secret"]) >= 43
    assert client["client_secret_expires_at"] == 0
    assert answer.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("uris", [None, [], [""], {}, 7, ["http://example.com/callback"]])
def test_a_client_with_no_usable_redirect_is_refused(hub, uris):
    assert refusal(register(hub, redirect_uris=uris)) == (400, "invalid_redirect_uri")


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"null", b"\xff", b"[" * 5000])
def test_a_body_that_is_no_json_object_is_refused(hub, body):
    assert refusal(hub.http.post("/register", content=body)) == (400, "invalid_client_metadata")


def test_json_is_read_with_a_bom_and_without_its_content_type(hub):
    body = codecs.BOM_UTF8 + json.dumps({"redirect_uris": [CALLBACK]}).encode() + b"\r\n"
    assert hub.http.post("/register", content=body).status_code == 201


def test_a_name_is_kept_as_one_short_harmless_line(hub):
    name = register(hub, client_name="A\r\nB\x1b[2J\u202e" + "x" * 999).json()["client_name"]
    assert name.startswith("A B[2Jxx")
    assert len(name) == 80


def test_a_client_cannot_choose_its_id_and_so_take_the_place_of_another(hub):
    approved = hub.sign_in()
    assert register(hub, client_id=approved.id).json()["client_id"] != approved.id
    assert approved.has_access()
