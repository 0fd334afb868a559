"""The allowlist and the lock, and rule 5: whose word counts on where a request comes from."""

import pytest

from tests.support.sign_in import local_token, refusal, rpc

FRIEND = "203.0.113.7"
STRANGER = "198.51.100.9"
BROWSER = {"Accept": "text/html,*/*"}
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}


def statuses_everywhere(http, token):
    """What each route answers, with a good token."""
    bearer = {"Authorization": f"Bearer {token}"}
    gets = ["/", "/whoami", "/authorize", "/.well-known/oauth-authorization-server", "/nowhere"]
    posts = ["/", "/mcp", "/register", "/authorize", "/token", "/revoke", "/nodes/pair"]
    answers = [
        *(http.get(path, headers=bearer) for path in gets),
        *(http.post(path, headers=bearer) for path in posts),
        http.options("/mcp"),
        http.get("/nodes/link", headers=bearer | UPGRADE),
    ]
    return {answer.status_code for answer in answers}


@pytest.mark.parametrize(
    ("forwarded_for", "source"),
    [
        ([], "127.0.0.1"),
        ([FRIEND], FRIEND),
        ([f"{FRIEND}, {STRANGER}"], STRANGER),
        ([FRIEND, STRANGER], STRANGER),
        ([f"unknown,{STRANGER}:4711"], STRANGER),
        ([f"{STRANGER}, 127.0.0.1"], "127.0.0.1"),
        ([f"::ffff:{STRANGER}"], STRANGER),
        (["[2001:DB8::1]:443"], "2001:db8::1"),
    ],
)
def test_rule_5_only_the_last_forwarded_address_counts(hub, forwarded_for, source):
    others = [("X-Real-IP", "192.0.2.1"), ("Forwarded", "for=192.0.2.1")]
    headers = [("X-Forwarded-For", value) for value in forwarded_for] + others
    seen = hub.http.get("/whoami", headers=headers).json()
    assert seen == {"address": source, "forwarded": bool(forwarded_for)}


@pytest.mark.parametrize("forwarded_for", ["", "unknown", f"{FRIEND},", f"{FRIEND}, nonsense"])
def test_rule_5_a_broken_last_address_is_never_taken_for_another(hub, forwarded_for):
    hub.configure(allow=["loopback", FRIEND])
    assert hub.http.get("/", headers={"X-Forwarded-For": forwarded_for}).status_code == 403


async def test_rule_5_a_peer_that_is_not_loopback_is_not_believed(hub):
    # No socket of the hub can have such a peer, so this request goes straight to the app.
    hub.configure(allow=[FRIEND])
    headers = [(b"x-forwarded-for", FRIEND.encode())]
    scope = {"type": "http", "path": "/", "client": (STRANGER, 4711), "headers": headers}
    sent = []

    async def send(message):
        sent.append(message)

    await hub.parts.app(scope, None, send)
    assert sent[0]["status"] == 403
    assert STRANGER in sent[1]["body"].decode()


def test_a_source_outside_the_allowlist_gets_403_everywhere(hub, caplog):
    token = hub.join("laptop")
    hub.configure(allow=[FRIEND])
    assert statuses_everywhere(hub.http_from(STRANGER), token) == {403}
    assert rpc(hub.http_from(FRIEND), token, "tools/list").status_code == 200
    assert sum(STRANGER in line for line in caplog.messages) == 1


def test_loopback_is_not_the_owner(hub):
    hub.configure(allow=["anthropic"])
    assert refusal(hub.http.get("/")) == (403, "forbidden")


@pytest.mark.parametrize(
    ("source", "inside", "outside"),
    [
        ("anthropic", "160.79.111.255", "160.79.112.0"),
        ("tailnet", "100.127.255.255", "100.128.0.0"),
        ("tailnet", "fd7a:115c:a1e0:ffff::1", "fd7a:115c:a1e1::1"),
        ("loopback", "::1", "::2"),
        ("203.0.113.0/24", "::ffff:203.0.113.255", "203.0.114.0"),
        ("2001:db8::1", "2001:db8::1", "2001:db8::2"),
    ],
)
def test_a_source_covers_its_range_and_no_more(hub, source, inside, outside):
    hub.configure(allow=[source])
    assert [hub.http_from(each).get("/").status_code for each in (inside, outside)] == [200, 403]


def test_a_refused_browser_is_told_its_address_and_the_command_but_not_the_list(hub):
    hub.configure(allow=[FRIEND])
    page = hub.http_from(STRANGER).get("/authorize", headers=BROWSER)
    assert page.status_code == 403
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    assert f"shadowclone-hub allow --add {STRANGER}" in page.text
    assert FRIEND not in page.text


def test_a_locked_hub_gives_423_everywhere_until_it_is_unlocked(hub):
    client = hub.sign_in()
    token = hub.join("laptop")
    hub.configure(locked=True)
    assert statuses_everywhere(hub.http, token) == {423}
    hub.restart()
    assert refusal(client.refresh()) == (423, "locked")
    assert "shadowclone-hub unlock" in hub.http.get("/", headers=BROWSER).text
    hub.configure(locked=False)
    assert client.refresh().status_code == 200


def test_a_stranger_does_not_learn_that_the_hub_is_locked(hub):
    hub.configure(allow=[FRIEND], locked=True)
    assert [hub.http_from(each).get("/").status_code for each in (STRANGER, FRIEND)] == [403, 423]


def test_a_local_token_passes_the_allowlist_from_loopback_but_not_the_lock(hub):
    token = local_token(hub.authority)
    hub.configure(allow=[FRIEND])
    assert rpc(hub.http, token, "tools/list").status_code == 200
    assert rpc(hub.http_from(STRANGER), token, "tools/list").status_code == 403
    hub.configure(locked=True)
    assert rpc(hub.http, token, "tools/list").status_code == 423
