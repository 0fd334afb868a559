"""Text that takes a library quadratic time. Anyone can send it, and the whole hub would wait."""

import json

import pytest

from tests.support.caps import capped
from tests.support.sign_in import hidden_fields, refusal, register, returned

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
# Punycode makes one pass for each different character, and NFKC sorts marks by insertion.
ALL_DIFFERENT = "".join(map(chr, range(0x4E00, 0x4E00 + 5300)))
MARKS_OUT_OF_ORDER = "a" + "\u0301" * 4000 + "\u0316" * 4000


def cheap():
    return capped(cpu_seconds=1)


@pytest.fixture
def client(hub):
    client = register(hub.http)
    client.consent_page()  # compiles the template
    return client


@pytest.mark.parametrize("host", [ALL_DIFFERENT, MARKS_OUT_OF_ORDER], ids=["different", "marks"])
def test_a_costly_resource_is_refused_at_once(hub, client, host):
    body = f"grant_type=refresh_token&client_id={client.id}&resource=https://{host}"
    with cheap():
        answer = hub.http.post("/token", content=body.encode(), headers=FORM)
    assert refusal(answer) == (400, "invalid_target")
    with cheap():
        answer = client.consent_page(resource=f"https://{host[:1600]}")
    assert returned(answer)["error"] == "invalid_target"


def test_a_costly_origin_is_refused_at_once(hub):
    origin = b"https://" + bytes(range(0xC0, 0x100)) * 900
    with cheap():
        assert hub.http.post("/mcp", headers={"Origin": origin}).status_code == 403


def test_a_costly_redirect_is_refused_at_once(hub, client):
    body = json.dumps(
        {"redirect_uris": [f"https://{MARKS_OUT_OF_ORDER}\u0300"]}, ensure_ascii=False
    )
    with cheap():
        answer = hub.http.post("/register", content=body.encode())
    assert refusal(answer) == (400, "invalid_redirect_uri")


def test_a_costly_pairing_code_is_refused_at_once(hub, client):
    form = hidden_fields(client.consent_page())["consent"]
    body = f"consent={form}&decision=approve&code={MARKS_OUT_OF_ORDER}"
    with cheap():
        answer = hub.http.post("/authorize", content=body.encode(), headers=FORM)
    assert answer.status_code == 400
    assert "pairing code is wrong" in answer.text


@pytest.mark.parametrize(
    ("path", "status"), [("/token", 400), ("/revoke", 401), ("/authorize", 400)]
)
def test_a_costly_content_type_is_no_form(hub, client, path, status):
    boundary = path[1] * 60_000  # a new one each time, since `re` remembers its patterns
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    with cheap():
        answer = hub.http.post(path, content=b"--", headers=headers)
    assert answer.status_code == status


def test_a_multipart_form_with_the_longest_boundary_still_works(hub):
    client = hub.sign_in()
    fields = {
        "grant_type": "refresh_token",
        "client_id": client.id,
        "refresh_token": client.refresh_token,
    }
    answer = hub.http.post(
        "/token",
        files={name: (None, value) for name, value in fields.items()},
        headers={"Content-Type": "multipart/form-data; boundary=" + "x" * 70},
    )
    assert answer.status_code == 200
