import socket

import pytest

from shadowclone_hub.system import tailscale as tailscale_module
from tests.support.in_process import run_here, write_program
from tests.support.tailscale import NAME, URL, serving
from tests.support.waiting import until

PROXY = "https://hub.example.com"


def public_url(owner):
    return owner.json_here("status")["public_url"]


@pytest.mark.parametrize("nothing", [None, {}])
def test_funnel_leads_to_the_hub_and_its_address_is_tried_once(
    owner, own_hub, tailscale, looked_up, nothing
):
    tailscale.set(config=nothing)
    shown = run_here(owner, "expose")
    assert tailscale.config == serving({"/": own_hub.port}, public=True)
    assert f"Connector URL: {URL}/mcp" in shown.stdout
    assert own_hub.http.get("/.well-known/oauth-authorization-server").json()["issuer"] == URL
    assert set(looked_up) == {NAME}
    assert "10 minutes" in shown.stderr


def test_tailnet_takes_the_hub_off_the_internet(owner, own_hub, tailscale):
    run_here(owner, "expose")
    assert "Claude app cannot reach it" in run_here(owner, "expose", "--tailnet").stdout
    assert tailscale.config == serving({"/": own_hub.port}, public=False)


def test_a_mount_that_is_right_already_needs_no_right_to_change_it(owner, own_hub, tailscale):
    tailscale.set(config=serving({"/": own_hub.port}, public=True), operator=False)
    run_here(owner, "expose")
    assert public_url(owner) == URL


@pytest.mark.parametrize(
    ("config", "options", "named"),
    [
        (serving({"/": 3000}, public=False), [], "127.0.0.1:3000"),
        (serving({"/": 3000}, public=False), ["--tailnet"], "127.0.0.1:3000"),
        ({"Web": {f"{NAME}:443": {"Handlers": {"/": {"Path": "/srv"}}}}}, [], "files"),
        (serving({"/photos": 3000}, public=False), [], "/photos, which would become public"),
        (serving({"/blog": 3000}, public=True), ["--tailnet"], "/blog, which would no longer be"),
        ({"TCP": {"443": {"TCPForward": "127.0.0.1:22"}}}, [], "TCP"),
        ({"Foreground": {"a1": serving({"/": 3000}, public=True)}}, [], "in a terminal"),
    ],
)
def test_nothing_else_is_replaced_published_or_hidden(
    owner, own_hub, tailscale, config, options, named
):
    tailscale.set(config=config)
    assert named in run_here(owner, "expose", *options, exits=1).stderr
    assert tailscale.config == config
    assert public_url(owner) is None


def test_a_stranger_on_the_hubs_port_is_not_published(owner, own_hub, tailscale):
    own_hub.stop()
    with socket.create_server(("127.0.0.1", own_hub.port)):
        assert "Another program" in run_here(owner, "expose", exits=1).stderr
    assert tailscale.config is None


def test_off_removes_only_the_hubs_mount(owner, own_hub, tailscale):
    blog = serving({"/blog": 3000}, public=True)
    tailscale.set(config=blog)
    run_here(owner, "expose")
    assert tailscale.config == serving({"/blog": 3000, "/": own_hub.port}, public=True)
    run_here(owner, "expose", "--off")
    assert tailscale.config == blog
    assert public_url(owner) is None


@pytest.mark.parametrize("since", [None, serving({"/": 3000}, public=True)])
def test_off_leaves_what_has_taken_the_hubs_place(owner, own_hub, tailscale, since):
    run_here(owner, "expose")
    tailscale.set(config=since)
    run_here(owner, "expose", "--off")
    assert tailscale.config == since
    assert public_url(owner) is None


def test_off_never_claims_to_have_closed_what_is_still_open(owner, own_hub, tailscale):
    run_here(owner, "expose")
    tailscale.set(daemon=False)
    run_here(owner, "expose", "--off", exits=1)
    assert public_url(owner) == URL


def test_without_tailscale_there_is_a_way_in_and_a_way_out(owner, own_hub, tailscale, monkeypatch):
    run_here(owner, "expose")
    (owner.bin / "tailscale").unlink()
    owner.env["PATH"] = str(owner.bin)
    monkeypatch.setattr(tailscale_module, "_MACOS_APP", str(owner.bin))
    assert "--set-path=/ off" in run_here(owner, "expose", "--off").stderr
    assert "expose --url" in run_here(owner, "expose", exits=1).stderr


@pytest.mark.parametrize(
    ("trouble", "fix"),
    [
        ({"daemon": False}, "systemctl start tailscaled"),
        ({"backend": "NeedsLogin"}, "tailscale up"),
        ({"operator": False}, "sudo tailscale set --operator=$USER"),
        ({"name": ""}, "MagicDNS"),
        ({"config": ["not", "a", "table"]}, "Upgrade Tailscale"),
    ],
)
def test_each_trouble_names_its_fix(owner, own_hub, tailscale, trouble, fix):
    tailscale.set(**trouble)
    assert fix in run_here(owner, "expose", exits=1).stderr
    assert public_url(owner) is None


def test_tailscales_own_words_stay_text(owner, own_hub):
    write_program(owner, "tailscale", r"printf 'odd\033[2J\nfault\n' >&2; exit 3")
    assert r"odd\x1b[2J fault" in run_here(owner, "expose", exits=1).stderr


@pytest.mark.parametrize("habit", ["exits", "waits"])
def test_funnel_that_was_not_approved_is_not_taken_for_on(
    owner, own_hub, tailscale, monkeypatch, habit
):
    if habit == "waits":
        monkeypatch.setattr(tailscale_module, "APPROVAL_SECONDS", 0.3)
    tailscale.set(funnel=habit)
    assert "did not turn on Funnel" in run_here(owner, "expose", exits=1).stderr
    assert public_url(owner) is None
    until(lambda: not owner.processes(), "every process to be gone")


def test_the_approval_link_shows_while_tailscale_waits(owner, own_hub, tailscale):
    own_hub.stop()  # so that the process does not try the made-up name
    tailscale.set(funnel="waits")
    exposing = owner.spawn("expose")
    exposing.wait_for("https://login.tailscale.com/f/funnel")
    tailscale.approve()
    exposing.wait_for(f"Connector URL: {URL}/mcp")


@pytest.mark.parametrize(
    "typed", [" HTTPS://Hub.Example.com/ ", "hub.example.com", f"{PROXY}:443/mcp\r\n"]
)
def test_a_proxys_address_is_saved_in_one_spelling(owner, typed):
    assert "X-Forwarded-For" in run_here(owner, "expose", "--url", typed).stdout
    assert public_url(owner) == PROXY


@pytest.mark.parametrize(
    "typed",
    ["", "http://hub.example.com", "http://127.0.0.1:1", f"{PROXY}/hub", "https://me:pw@a.example"],
)
def test_a_bad_address_changes_nothing(owner, typed):
    run_here(owner, "expose", "--url", PROXY)
    assert "pw" not in run_here(owner, "expose", "--url", typed, exits=1).stderr
    assert public_url(owner) == PROXY


def test_one_way_at_a_time(owner):
    assert "only one" in run_here(owner, "expose", "--off", "--url", PROXY, exits=2).stderr


def test_moving_to_a_proxy_closes_funnel(owner, own_hub, tailscale):
    run_here(owner, "expose")
    run_here(owner, "expose", "--url", PROXY)
    assert tailscale.config == {}
    assert "Stop your proxy" in run_here(owner, "expose", "--off").stdout


def test_a_new_address_names_those_who_must_reconnect(owner, own_hub):
    client = own_hub.sign_in(client_name="My phone")
    own_hub.join("laptop")
    warnings = run_here(owner, "expose", "--url", PROXY).stderr
    assert f"My phone ({client.id})" in warnings
    assert "laptop" in warnings
    assert not client.has_access()
    assert run_here(owner, "expose", "--url", PROXY).stderr == ""
