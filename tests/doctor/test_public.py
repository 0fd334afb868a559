"""The way in: a real TLS proxy, Tailscale's stand-in, and the allowlist."""

import pytest

from tests.support.hub import ServedHub
from tests.support.in_process import run_here
from tests.support.proxy import TlsProxy
from tests.support.tailscale import StandInTailscale, keep_names_unresolved, serving


class FaultyProxy(TlsProxy):
    def __init__(self, *arguments, headers):
        super().__init__(*arguments)
        self._headers = headers

    def _config(self):
        config = super()._config()
        [route] = config["apps"]["http"]["servers"]["hub"]["routes"]
        route["handle"][0]["headers"] = self._headers
        return config


def expose(owner, proxy):
    owner.env |= proxy.env
    run_here(owner, "expose", "--url", proxy.url)


@pytest.fixture
def proxy(owner, own_hub, tmp_path):
    with TlsProxy(tmp_path / "proxy", own_hub.port) as started:
        expose(owner, started)
        yield started


@pytest.mark.programs
def test_a_proxy_that_works_is_not_trusted_or_is_down(owner, proxy, doctor, broken):
    assert "with X-Forwarded-For" in doctor("ok")["public URL"]
    trusted = owner.env.pop("SSL_CERT_FILE")
    assert "set SSL_CERT_FILE" in broken("public URL")
    owner.env["SSL_CERT_FILE"] = trusted
    proxy.stop()
    assert "Connection refused" in broken("public URL")


@pytest.mark.programs
def test_a_proxy_that_leads_to_another_hub(owner, own_hub, broken, tmp_path):
    with ServedHub(tmp_path / "other") as other, TlsProxy(tmp_path / "proxy", other.port) as proxy:
        expose(owner, proxy)
        assert f"pass every path to {own_hub.url}" in broken("public URL")


TRUSTING = {"request": {"set": {"X-Forwarded-For": ["192.0.2.199"]}}}


@pytest.mark.programs
@pytest.mark.parametrize(
    ("headers", "allow", "named"),
    [
        ({"request": {"delete": ["X-Forwarded-For"]}}, (), "sends no X-Forwarded-For"),
        (TRUSTING, (), "anyone can claim an address"),
        (TRUSTING, ("anthropic",), "anyone can claim an address"),
        ({"response": {"delete": ["WWW-Authenticate"]}}, (), "WWW-Authenticate"),
    ],
)
def test_a_proxy_that_mishandles_a_header(owner, own_hub, broken, tmp_path, headers, allow, named):
    own_hub.configure(allow=allow)
    with FaultyProxy(tmp_path / "proxy", own_hub.port, headers=headers) as proxy:
        expose(owner, proxy)
        assert named in broken("public URL")


@pytest.mark.programs
def test_an_allowlist_that_shuts_out_the_claude_app(own_hub, proxy, doctor, broken):
    own_hub.configure(allow=("loopback",))
    assert "`shadowclone-hub allow loopback anthropic`" in broken("allowlist")
    own_hub.sign_in(redirect_uris=["http://127.0.0.1/callback"])
    assert "allowlist" in doctor("note")
    own_hub.configure(allow=("anthropic",))
    assert doctor() == {}
    assert "127.0.0.1, is not on" in doctor("note")["public URL"]


@pytest.fixture
def tailscale(owner, monkeypatch):
    keep_names_unresolved(monkeypatch)
    return StandInTailscale(owner)


def test_each_way_in_which_tailscale_stops_leading_to_the_hub(owner, own_hub, tailscale, doctor):
    run_here(owner, "expose")
    assert list(doctor()) == ["public URL"]
    assert "restart Tailscale" in doctor()["public URL"]
    for change, named in [
        ({"config": serving({"/": own_hub.port}, public=False)}, "Funnel is off. Run `shadow"),
        ({"config": serving({"/": 3000}, public=True)}, "leads to http://127.0.0.1:3000"),
        ({"config": None}, "leads to nothing"),
        ({"name": "renamed.example.ts.net"}, "is now https://renamed.example.ts.net"),
        ({"backend": "Stopped"}, "tailscale up"),
    ]:
        tailscale.set(**change)
        assert named in doctor()["tailscale"]


def test_a_tailnet_hub_that_became_public_or_shuts_out_the_tailnet(
    owner, own_hub, tailscale, doctor
):
    run_here(owner, "expose", "--tailnet")
    tailscale.set(config=serving({"/": own_hub.port}, public=True))
    own_hub.configure(allow=("anthropic",))
    found = doctor()
    assert "on the internet. Run `shadowclone-hub expose --tailnet`" in found["tailscale"]
    assert "allow anthropic tailnet" in found["allowlist"]
