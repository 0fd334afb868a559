"""Rule 3: what the hub issues is stored as a hash, and shows in no log, error or traceback."""

import hashlib
import logging
import stat

import pytest

from shadowclone_hub.auth.grants import Grants
from tests.support.sign_in import hidden_fields, local_token, register, returned, rpc, submit


@pytest.fixture
def everything_logged(caplog):
    caplog.set_level(logging.DEBUG)
    for clients_own in ("httpx2", "httpcore2"):
        caplog.set_level(logging.WARNING, clients_own)
    caplog.handler.setLevel(logging.DEBUG)
    return caplog


def issue_one_of_each(hub):
    client = register(hub.http, token_endpoint_auth_method="client_secret_post")
    pairing_code = hub.pairing_code()
    node_code = hub.pairing_code("node")
    page = client.consent_page()
    approval = submit(hub.http, page, pairing_code)
    code = returned(approval)["code"]
    client.keep(client.exchange(code))
    joined = hub.http.post("/nodes/pair", json={"code": node_code, "name": "laptop"})
    return client, {
        "pairing code": pairing_code.replace("-", ""),
        "node code": node_code.replace("-", ""),
        "form": hidden_fields(page)["consent"],
        "client secret": client.secret,
        "authorization code": code,
        "access token": client.access_token,
        "refresh token": client.refresh_token,
        "node token": joined.json()["token"],
        "local token": local_token(hub.authority),
    }


def leaked(secrets, text):
    plain = text.replace("-", "")
    return [name for name, secret in secrets.items() if secret.replace("-", "") in plain]


def test_rule_3_the_files_hold_only_hashes(hub):
    client, secrets = issue_one_of_each(hub)
    client.result("shadowclone_clone", operation="start", task="Add a test.")
    files = [path for path in hub.home.root.rglob("*") if path.is_file()]
    stored = b"".join(path.read_bytes() for path in files).decode("latin-1")
    assert leaked(secrets, stored) == []
    for name, secret in secrets.items():
        assert hashlib.sha256(secret.encode()).hexdigest() in stored, name
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_rule_3_no_log_line_or_error_repeats_a_secret_sent_in_any_place(hub, everything_logged):
    client, secrets = issue_one_of_each(hub)
    client.result("shadowclone_sessions", operation="list")
    answers = []
    for n, secret in enumerate(secrets.values()):
        client.http = http = hub.http_from(f"203.0.113.{n}")
        answers += [
            client.exchange(secret, code_verifier=secret),
            client.refresh(refresh_token=secret, client_id=secret),
            client.refresh(grant_type=secret),
            client.refresh(resource=secret),
            client.consent_page(client_id=secret),
            client.consent_page(redirect_uri=f"https://example.com/{secret}"),
            submit(http, client.consent_page(), secret),
            http.post("/nodes/pair", json={"code": secret, "name": secret}),
            http.post("/nodes/pair", json={"code": secret, "name": "other"}),
            http.post("/register", content=f'{{"{secret}'),
            http.get(f"/{secret}?access_token={secret}", headers={"Referer": f"/?code={secret}"}),
            rpc(http, secret, "no/such/method"),
        ]
    said = "".join(f"{answer.headers.multi_items()}{answer.text}" for answer in answers)
    assert leaked(secrets, said) == []
    assert "was reused" in everything_logged.text
    assert leaked(secrets, everything_logged.text) == []


def test_rule_3_a_traceback_shows_no_secret(hub, everything_logged, monkeypatch):
    client, secrets = issue_one_of_each(hub)

    def fail(*arguments):
        raise RuntimeError(arguments)

    monkeypatch.setattr(Grants, "refresh", fail)
    answer = client.refresh()
    assert answer.status_code == 500
    assert "RuntimeError" in everything_logged.text
    assert "RuntimeError" not in answer.text
    assert leaked(secrets, everything_logged.text) == []
