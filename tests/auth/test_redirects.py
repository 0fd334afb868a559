from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub.auth import redirects

LOCAL = "http://127.0.0.1:3000/callback"
LOOPBACK_HOSTS = {"localhost", "127.0.0.1", "::1"}

SCHEMES = ["http://", "https://", "HTTPS://", "app://", "http:", "http:/", "javascript:", ""]
PIECES = [*LOOPBACK_HOSTS, "[::1]", "example.com", ":80", "%2f", "%40", *"/\\@#?&:.[] \t\n\x00ü"]
uris = st.builds(
    lambda scheme, pieces: scheme + "".join(pieces),
    st.sampled_from(SCHEMES),
    st.lists(st.sampled_from(sorted(PIECES)), min_size=1, max_size=4),
)


@pytest.mark.parametrize(
    "uri",
    [
        "https://claude.ai/api/mcp/auth_callback",
        "https://example.com:8443/callback?tenant=a@b",
        "http://localhost/callback",
        "http://[::1]:9/",
        "vscode://ms-vscode.mcp/callback",
        "com.example.app:/callback",
    ],
)
def test_https_loopback_and_app_addresses_are_usable(uri):
    assert redirects.is_usable(uri)


@pytest.mark.parametrize(
    "uri",
    [
        "http://example.com/callback",
        "http://localhost.example.com/",
        "http://127.0.0.1.example.com/",
        "http://localhost@example.com/",
        "http://example.com\\@localhost/",
        "http://example.com[::1]/",
        "https://claude.ai:secret@example.com/",
        "https://claude.ai/callback#",
        "https://clаude.ai/",  # a Cyrillic letter
        "https://example.com/\r\nSet-Cookie: a=b",
        "https://example.com:99999/",
        "https://example.com/" + "a" * 2000,
        "https:example.com",
        "//example.com/",
        "JavaScript:alert(1)",
        " javascript:alert(1)",
        "java\tscript:alert(1)",
        "data:text/html,hello",
        "file:///etc/passwd",
        "app://user@host/",
    ],
)
def test_no_other_address_is_usable(uri):
    assert not redirects.is_usable(uri)


@pytest.mark.parametrize(
    ("registered", "sent"),
    [
        (LOCAL, f"{LOCAL}/"),
        (LOCAL, f"{LOCAL}?more"),
        (LOCAL, "http://127.0.0.1:3000/Callback"),
        (LOCAL, "https://127.0.0.1:3000/callback"),
        ("https://example.com/callback", "https://example.com:8443/callback"),
        ("https://example.com/callback", "http://localhost/callback"),
        ("app://localhost:1/callback", "app://localhost:2/callback"),
    ],
)
def test_only_the_host_and_port_of_a_loopback_address_may_differ(registered, sent):
    assert not redirects.is_registered(sent, [registered])


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        ("https://example.com", "https://example.com/", True),
        ("https://example.com/a?b", "HTTPS://Example.com:443/a?b", True),
        ("http://localhost:1?a", "http://localhost:1/?a", True),
        ("https://example.com/a", "https://example.com/A", False),
        ("https://example.com/", "https://example.com./", False),
        ("https://example.com/", "https://example.com/#", False),
        ("app://host", "app://host/", False),
    ],
)
def test_two_spellings_of_one_url_are_equal(one, other, equal):
    assert redirects.is_registered(one, [other]) is redirects.are_equal(other, one) is equal


@settings(max_examples=1000)
@given(uris)
def test_the_page_names_the_host_that_another_parser_would_go_to(uri):
    if not redirects.is_usable(uri):
        assert not redirects.is_registered(uri, [uri, LOCAL])
        return
    location = redirects.with_query(uri, code="a&b")
    assert parse_qs(urlsplit(location).query)["code"] == ["a&b"]
    if uri.lower().startswith("http"):
        followed = httpx2.URL(location)
        assert followed.host == redirects.destination(uri)
        assert followed.scheme == "https" or followed.host in LOOPBACK_HOSTS
    else:
        assert urlsplit(uri).scheme not in ("javascript", "data", "file")
        assert redirects.is_local_program(uri)
