"""The limits on requests and on wrong pairing codes, at the limit and just past it."""

import pytest

from shadowclone_hub.web.throttle import Throttle
from tests.support.caps import capped
from tests.support.clock import FakeClock
from tests.support.sign_in import CALLBACK, refusal, register, sign_in, submit

NOISY = "198.51.100.9"
QUIET = "203.0.113.7"
TOO_MANY = (429, "too_many_requests")


def use_up(http, requests=120):
    """Each of these routes draws on the same allowance."""
    paths = ["/register", "/authorize", "/nodes/pair", "/token", "/revoke"]
    statuses = {http.post(paths[n % len(paths)]).status_code for n in range(requests)}
    assert statuses <= {400, 401}


def test_a_source_has_120_requests_a_minute(hub):
    http = hub.http_from(NOISY)
    with capped():
        use_up(http)
    hub.clock.advance(seconds=45)
    for path in ("/register", "//register/", "/authorize", "/nodes/pair", "/token", "/revoke"):
        answer = http.post(hub.url + path, json={"redirect_uris": [CALLBACK]})
        assert refusal(answer) == TOO_MANY
        assert answer.headers["Retry-After"] == "15"
        assert "120" in answer.text
    assert hub.authority.db.value("SELECT count(*) FROM clients") == 0
    assert sign_in(hub.http_from(QUIET), hub.pairing_code()).has_access()
    hub.clock.advance(seconds=15)
    assert register(http).id


def test_an_ipv6_source_is_its_whole_64(hub):
    use_up(hub.http_from("2001:db8:0:1::1"))
    assert refusal(hub.http_from("2001:db8:0:1:ffff::2").post("/register")) == TOO_MANY
    assert register(hub.http_from("2001:db8:0:2::1")).id


def test_a_valid_token_is_neither_counted_nor_throttled(hub):
    client = hub.sign_in()
    code = client.authorize(hub.pairing_code())
    client.http = hub.http_from(NOISY)
    client.keep(client.refresh())
    use_up(client.http)
    assert refusal(client.refresh(refresh_token="unknown")) == TOO_MANY
    client.keep(client.refresh())
    assert client.has_access()
    assert client.exchange(code).status_code == 200
    assert client.revoke(client.access_token).status_code == 200


def test_rule_4_holds_for_a_throttled_source(hub):
    client = hub.sign_in()
    old = client.refresh_token
    client.keep(client.refresh())
    client.http = hub.http_from(NOISY)
    use_up(client.http)
    assert refusal(client.refresh(refresh_token=old)) == TOO_MANY
    assert not client.has_access()


def test_the_memory_of_sources_is_bounded_and_keeps_the_noisy_one():
    throttle = Throttle(FakeClock(), per_minute=1)
    with capped(megabytes=4):
        for n in range(40_000):
            throttle.admit(f"source {n}")
            if n % 1000 == 0:
                assert throttle.admit(NOISY) is (n == 0)


@pytest.mark.parametrize(("wrong_codes", "status"), [(9, 303), (10, 429)])
@capped()
def test_a_source_has_10_wrong_codes_of_either_kind(hub, wrong_codes, status):
    http = hub.http_from(NOISY)
    page = register(http).consent_page()
    assert http.post("/nodes/pair", json={"code": "0", "name": "a"}).status_code == 400
    assert {submit(http, page, str(n)).status_code for n in range(wrong_codes - 1)} == {400}
    assert submit(http, page, hub.pairing_code()).status_code == status


def test_the_codes_of_a_barred_source_are_not_looked_at_for_10_minutes(hub):
    http = hub.http_from(NOISY)
    page = register(http).consent_page()
    for n in range(10):
        submit(http, page, str(n))
    assert submit(http, page, "0").headers["Retry-After"] == "600"
    hub.restart()
    hub.clock.advance(minutes=10, milliseconds=-1)
    code = hub.pairing_code()
    node_code = hub.pairing_code("node")
    answers = [submit(http, page, typed) for typed in (code, *"00000")]
    answers.append(http.post("/nodes/pair", json={"code": node_code, "name": "laptop"}))
    for answer in answers:
        assert answer.status_code == 429
        assert answer.headers["Retry-After"] == "1"
        assert "10 wrong pairing codes" in answer.text
    hub.clock.advance(milliseconds=1)
    assert submit(http, page, code).status_code == 303
