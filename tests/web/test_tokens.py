"""POST /token and POST /revoke."""

import pytest

from tests.support.sign_in import refusal, register, returned

DEAD = (400, "invalid_grant")
PUBLIC = "https://hub.example.com"


def test_the_answer_is_a_bearer_token_that_is_never_cached(hub):
    client = register(hub.http)
    answer = client.exchange(client.authorize(hub.pairing_code()))
    assert answer.json()["token_type"] == "Bearer"
    assert answer.json()["expires_in"] == 7 * 86400
    assert answer.headers["Cache-Control"] == "no-store"


def test_an_authorization_code_lasts_5_minutes(hub):
    client = register(hub.http)
    first = client.authorize(hub.pairing_code())
    second = client.authorize(hub.pairing_code())
    hub.clock.advance(minutes=5, milliseconds=-1)
    assert client.exchange(first).status_code == 200
    hub.clock.advance(milliseconds=1)
    assert refusal(client.exchange(second)) == DEAD


@pytest.mark.parametrize("minutes", [1, 60, 1440])
def test_an_access_token_lasts_as_long_as_the_owner_set(hub, minutes):
    hub.configure(access_token_minutes=minutes)
    client = hub.sign_in()
    hub.clock.advance(minutes=minutes, milliseconds=-1)
    assert client.has_access()
    hub.clock.advance(milliseconds=1)
    assert 'error="invalid_token"' in client.rpc("tools/list").headers["WWW-Authenticate"]
    assert client.refresh().json()["expires_in"] == minutes * 60


def test_a_refresh_token_lasts_30_days_from_its_refresh(hub):
    client = hub.sign_in()
    for _ in range(2):
        hub.clock.advance(days=30, milliseconds=-1)
        hub.authority.prune()
        client.keep(client.refresh())
    hub.clock.advance(days=30)
    assert refusal(client.refresh()) == DEAD
    assert [each.reason for each in hub.authority.approved_clients()] == ["expired"]
    hub.authority.prune()
    assert hub.authority.db.value("SELECT count(*) FROM tokens") == 0


def test_an_early_refresh_leaves_the_calls_in_flight_their_token(hub):
    client = hub.sign_in()
    assert client.refresh().json()["refresh_token"] != client.refresh_token
    assert client.has_access()


def test_a_code_is_bound_to_its_client_and_its_redirect(hub):
    client = register(hub.http, redirect_uris=["http://127.0.0.1:1/callback"])
    code = client.authorize(hub.pairing_code())
    assert refusal(client.exchange(code, client_id=register(hub.http).id)) == DEAD
    assert refusal(client.exchange(code, redirect_uri="http://127.0.0.1:2/callback")) == DEAD
    assert client.exchange(code, redirect_uri=None).status_code == 200


def test_a_refresh_token_is_bound_to_its_client(hub):
    client = hub.sign_in()
    assert refusal(client.refresh(client_id=hub.sign_in().id)) == DEAD
    assert client.refresh().status_code == 200


def test_no_token_does_the_job_of_another_kind(hub):
    client = hub.sign_in()
    code = client.authorize(hub.pairing_code())
    for other in (code, client.access_token, hub.join("laptop")):
        assert refusal(client.refresh(refresh_token=other)) == DEAD
    assert refusal(client.exchange(client.refresh_token)) == DEAD


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"grant_type": "client_credentials"}, (400, "unsupported_grant_type")),
        ({"grant_type": None}, (400, "invalid_request")),
        ({"refresh_token": ""}, (400, "invalid_request")),
        ({"refresh_token": ["one", "two"]}, (400, "invalid_request")),
        ({"client_id": "forgotten"}, (401, "invalid_client")),
        ({"client_id": None}, (401, "invalid_client")),
    ],
)
def test_a_faulty_request_is_named_and_spends_nothing(hub, changes, expected):
    client = hub.sign_in()
    assert refusal(client.refresh(**changes)) == expected
    assert client.refresh().status_code == 200


@pytest.mark.parametrize(
    "resource",
    [
        PUBLIC,
        f"{PUBLIC}/",
        f"{PUBLIC}/mcp/",
        [PUBLIC, f"{PUBLIC}/mcp"],
        "HTTPS://HUB.example.com:443",
    ],
)
def test_each_spelling_of_the_resource_is_accepted(hub, resource):
    hub.configure(public_url=PUBLIC)
    client = register(hub.http)
    code = client.authorize(hub.pairing_code(), resource=resource)
    client.keep(client.exchange(code, resource=resource))
    assert client.refresh(resource=resource).status_code == 200


@pytest.mark.parametrize(
    "resource",
    [
        f"{PUBLIC}.org/mcp",
        f"{PUBLIC}:8443",
        "http://hub.example.com",
        [PUBLIC, "https://a.example"],
    ],
)
def test_another_resource_is_refused(hub, resource):
    hub.configure(public_url=PUBLIC)
    client = hub.sign_in()
    assert returned(client.consent_page(resource=resource))["error"] == "invalid_target"
    assert refusal(client.refresh(resource=resource)) == (400, "invalid_target")


@pytest.mark.parametrize("registered", ["none", "client_secret_post", "client_secret_basic"])
def test_credentials_work_in_the_header_or_the_body_whatever_was_registered(hub, registered):
    client = hub.sign_in(token_endpoint_auth_method=registered)
    form = {"grant_type": "refresh_token", "refresh_token": client.refresh_token}
    client.keep(hub.http.post("/token", data=form, auth=(client.id, client.secret or "")))
    assert client.has_access()


@pytest.mark.parametrize("secret", [None, "", "wrong"])
def test_a_client_that_has_a_secret_must_show_it(hub, secret):
    client = hub.sign_in(token_endpoint_auth_method="client_secret_basic")
    answer = client.refresh(client_secret=secret)
    assert refusal(answer) == (401, "invalid_client")
    assert answer.headers["WWW-Authenticate"].startswith("Basic ")
    assert client.revoke(client.access_token, client_secret=secret).status_code == 401
    assert client.has_access()


@pytest.mark.parametrize("header", [b"Basic \xff", b"Basic !", b"Basic", b"Bearer expired"])
def test_an_authorization_header_that_holds_no_credentials_is_ignored(hub, header):
    client = hub.sign_in()
    hub.http.headers.update({b"Authorization": header})
    assert client.refresh().status_code == 200


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_revoking_either_token_ends_the_grant(hub, kind):
    client = hub.sign_in()
    other = hub.sign_in()
    assert client.revoke(getattr(client, kind), token_type_hint="wrong").status_code == 200
    assert not client.has_access()
    assert refusal(client.refresh()) == DEAD
    assert [each.reason for each in hub.authority.approved_clients()] == ["revoked", None]
    assert other.has_access()


def test_revoking_an_unknown_or_foreign_token_tells_and_changes_nothing(hub):
    client = hub.sign_in()
    stranger = register(hub.http)
    answers = [stranger.revoke(token) for token in ("unknown", client.access_token)]
    assert {(each.status_code, each.text.strip()) for each in answers} == {(200, "{}")}
    assert client.has_access()
