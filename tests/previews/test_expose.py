"""`expose` and `doctor` for the previews' address, with Tailscale's stand-in and a real caddy."""

import json
import socket

import pytest

from shadowclone_hub.doctor import machine
from tests.support.in_process import run_here, write_program
from tests.support.proxy import TlsProxy
from tests.support.sign_in import refusal
from tests.support.tailscale import NAME, URL, StandInTailscale, keep_names_unresolved, serving

PROXY = "https://hub.example.com"
SECOND = "https://previews.example.com"


@pytest.fixture
def tailscale(owner, monkeypatch):
    keep_names_unresolved(monkeypatch)
    return StandInTailscale(owner)


@pytest.fixture
def finding(owner, monkeypatch):
    """Gives what `doctor` says of previews."""
    monkeypatch.setattr(machine, "LEAST_FREE_BYTES", 1)
    keep_names_unresolved(monkeypatch)
    write_program(owner, "systemd-inhibit", "exit 0")

    def look():
        findings = owner.json_here("doctor", exits=None)
        return next(each for each in findings if each["check"] == "previews")

    return look


def settings(hub):
    return hub.authority.settings.read()


def at_8443(tailscale):
    """Where that port leads, and whether it is on the internet."""
    site = tailscale.config.get("Web", {}).get(f"{NAME}:8443")
    is_public = f"{NAME}:8443" in tailscale.config.get("AllowFunnel", {})
    return site and (site["Handlers"]["/"]["Proxy"], is_public)


def test_the_port_is_the_hubs_plus_one_or_else_any_that_is_free(own_hub):
    own_hub.stop()
    try:
        taken = socket.create_server(("127.0.0.1", own_hub.port + 1))
    except OSError:  # by another test's connection, which serves as well
        taken = socket.socket()
    else:
        taken.close()
        own_hub.restart()
        assert settings(own_hub).port_of_previews == own_hub.port + 1
        own_hub.stop()
        taken = socket.create_server(("127.0.0.1", own_hub.port + 1))
    with taken:
        own_hub.start()
    origin = settings(own_hub).preview_origin
    assert origin != f"http://127.0.0.1:{own_hub.port + 1}"
    assert own_hub.http.get(origin).headers["Shadowclone-Preview"] == "no_cookie"


def test_previews_are_published_only_when_asked(owner, own_hub, tailscale):
    run_here(owner, "expose")
    assert at_8443(tailscale) is None

    assert f"{URL}:8443" in run_here(owner, "expose", "--previews").stdout
    assert at_8443(tailscale) == (settings(own_hub).preview_loopback_url, True)
    assert settings(own_hub).preview_origin == f"{URL}:8443"
    answer = own_hub.http.post("/register", json={"redirect_uris": [f"{URL}:8443/callback"]})
    assert refusal(answer) == (400, "invalid_redirect_uri")


def test_they_never_reach_further_than_the_hub(owner, own_hub, tailscale):
    run_here(owner, "expose", "--previews")
    run_here(owner, "expose", "--tailnet")
    assert "AllowFunnel" not in tailscale.config
    run_here(owner, "expose", "--previews")
    assert "AllowFunnel" not in tailscale.config
    assert at_8443(tailscale)


@pytest.mark.parametrize("options", [["--off"], ["--no-previews"], ["--url", PROXY]])
def test_the_mount_is_removed(owner, own_hub, tailscale, options):
    run_here(owner, "expose", "--previews")
    run_here(owner, "expose", *options)
    assert at_8443(tailscale) is None
    assert settings(own_hub).preview_url is None


def test_what_else_is_on_8443_stays_and_nothing_changes(owner, own_hub, tailscale):
    config = json.loads(json.dumps(serving({"/": 3000}, public=False)).replace("443", "8443"))
    tailscale.set(config=config)
    assert "127.0.0.1:3000" in run_here(owner, "expose", "--previews", exits=1).stderr
    assert tailscale.config == config


def test_tailscale_follows_their_port(owner, own_hub, tailscale):
    run_here(owner, "expose", "--previews")
    old = settings(own_hub).port_of_previews
    own_hub.stop()
    with socket.create_server(("127.0.0.1", old)):
        owner.serve(port=None)
    assert settings(own_hub).port_of_previews != old
    assert at_8443(tailscale) == (settings(own_hub).preview_loopback_url, True)


def test_a_proxys_second_address_is_kept(owner, own_hub):
    run_here(owner, "expose", "--url", PROXY, "--preview-url", " Previews.Example.com/")
    run_here(owner, "expose", "--url", PROXY)
    assert settings(own_hub).preview_url == SECOND
    run_here(owner, "expose", "--no-previews")
    assert settings(own_hub).preview_url is None
    assert settings(own_hub).public_url == PROXY


@pytest.mark.parametrize(
    "options",
    [
        ["--url", PROXY, "--preview-url", f"{PROXY}:443"],
        ["--url", PROXY, "--preview-url", "http://127.0.0.1:8000"],
        ["--url", PROXY, "--previews"],
        ["--preview-url", SECOND],
        ["--off", "--previews"],
    ],
)
def test_an_address_that_cannot_serve_changes_nothing(owner, own_hub, options):
    before = settings(own_hub)
    assert run_here(owner, "expose", *options, exits=None).returncode != 0
    assert settings(own_hub) == before


def test_doctor_finds_a_mount_that_has_gone(owner, own_hub, tailscale, finding):
    run_here(owner, "expose", "--tailnet", "--previews")
    own_hub.stop()
    assert finding()["verdict"] == "note"

    tailscale.set(config=serving({"/": own_hub.port}, public=False))
    assert finding()["verdict"] == "broken"
    run_here(owner, "expose", "--tailnet")
    assert finding()["verdict"] == "note"


@pytest.mark.programs
@pytest.mark.parametrize(
    ("leads_to_previews", "forwarded_for", "verdict"),
    [(True, True, "ok"), (True, False, "broken"), (False, True, "broken")],
)
def test_doctor_tries_a_proxy(
    owner, own_hub, tmp_path, finding, leads_to_previews, forwarded_for, verdict
):
    port = settings(own_hub).port_of_previews if leads_to_previews else own_hub.port
    with TlsProxy(tmp_path / "proxy", port, forwarded_for=forwarded_for) as proxy:
        owner.env |= proxy.env
        run_here(owner, "expose", "--url", PROXY, "--preview-url", proxy.url)
        assert finding()["verdict"] == verdict
