"""Whatever is sent to a sign-in route, the hub neither fails nor lets anyone in."""

import json
import logging
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.sign_in import CALLBACK, hidden_fields, register

AWKWARD = ["", " ", "\x00", "\ud800", "%", "%ff", "'", "{{", "\r\n", "http://[", "ü" * 300]
texts = st.sampled_from(AWKWARD) | st.text(max_size=20)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)
header_bytes = st.binary(max_size=12).map(lambda raw: bytes(b for b in raw if 32 < b != 127))
HEADER_STARTS = {
    "Authorization": [b"Basic +", b"Bearer x", b"Digest a="],
    "Content-Type": [b"multipart/form-data; boundary=", b"application/json; charset=", b""],
    "X-Forwarded-For": [b"", b"203.0.113.7,", b"[::1]", b"fe80::1%"],
    **{name: [b""] for name in ("Origin", "Cookie", "Accept", "Host", "Range")},
}
odd_headers = st.sampled_from(sorted(HEADER_STARTS)).flatmap(
    lambda name: st.builds(
        lambda start, rest: {name: start + rest}, st.sampled_from(HEADER_STARTS[name]), header_bytes
    )
)


def good_request(hub, route):
    """Parameters that lack only the secret, so that a changed one is looked at in depth."""
    client = register(hub.http)
    form = hidden_fields(client.consent_page())
    credentials = {"client_id": client.id, "client_secret": "", "resource": hub.url}
    return {
        "GET /authorize": client.query(resource=hub.url),
        "POST /authorize": {**form, "code": "0000-0000", "decision": "approve"},
        "POST /token": {
            "grant_type": "authorization_code",
            **dict.fromkeys(("code", "code_verifier", "redirect_uri"), "unknown"),
            **credentials,
        },
        "POST /revoke": {"token": "unknown", **credentials},
        "POST /register": {
            "redirect_uris": [CALLBACK],
            "client_name": "Fuzz",
            "token_endpoint_auth_method": "none",
        },
        "POST /nodes/pair": {"code": "0000-0000", "name": "laptop"},
    }[route]


@pytest.mark.parametrize(
    "route",
    [
        *("GET /authorize", "POST /authorize", "POST /token", "POST /revoke"),
        *("POST /register", "POST /nodes/pair"),
    ],
)
def test_no_request_gives_a_500_a_traceback_or_access(hub, caplog, route):
    method, path = route.split()
    is_json = path in ("/register", "/nodes/pair")
    good = good_request(hub, route)
    values = json_values if is_json else texts | st.lists(texts, max_size=2)

    def encode(changes):
        if is_json:
            return json.dumps(good | changes).encode()
        return urlencode(good | changes, doseq=True, errors="surrogatepass").encode()

    @settings(max_examples=120)
    @given(
        changes=st.dictionaries(st.sampled_from(sorted(good)), values, max_size=2),
        headers=st.just({}) | odd_headers,
        tail=st.just(b"") | st.binary(max_size=8),
    )
    def send(changes, headers, tail):
        hub.clock.advance(seconds=1)  # stays under the throttle
        hub.authority.db.run("DELETE FROM wrong_tries")
        sent = encode(changes)
        if method == "GET":
            answer = hub.http.get(f"{path}?{sent.decode()}", headers=headers)
        else:
            kind = "application/json" if is_json else "application/x-www-form-urlencoded"
            answer = hub.http.post(
                path, content=sent + tail, headers={"Content-Type": kind} | headers
            )
        assert answer.status_code in (200, 201, 303, 400, 401, 403)

    hub.pairing_code(), hub.pairing_code("node")
    send()
    assert [each for each in caplog.records if each.levelno >= logging.ERROR] == []
    assert hub.authority.approved_clients() == []
    assert hub.authority.nodes.members() == {}
