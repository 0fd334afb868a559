"""`serve --port` on a home that was served on another port before."""

import socket

import trio

from shadowclone_hub.system import parking
from shadowclone_hub.system.tailscale import PARKED
from tests.support.in_process import run_here, write_program
from tests.support.tailscale import serving
from tests.support.waiting import until


def status(owner):
    return owner.json_here("status")


def old_port_taken(hub):
    """Also makes sure that the next port is another."""
    hub.stop()
    return socket.create_server(("127.0.0.1", hub.port))


def test_clients_of_the_old_loopback_address_are_named(owner, own_hub):
    own_hub.sign_in(client_name="My editor")
    with old_port_taken(own_hub):
        assert "My editor" in owner.serve().output


def test_tailscale_follows_the_hub(owner, own_hub, tailscale):
    run_here(owner, "expose")
    own_hub.sign_in()
    with old_port_taken(own_hub):
        owner.run("serve", exits=1)
        assert tailscale.config == serving({"/": PARKED}, public=True)
        owner.serve()
    assert tailscale.config == serving({"/": status(owner)["port"]}, public=True)
    assert status(owner)["clients"] == 1


def test_when_tailscale_cannot_follow_that_is_the_next_step(owner, own_hub, tailscale):
    run_here(owner, "expose", "--tailnet")
    tailscale.set(daemon=False)
    with old_port_taken(own_hub):
        assert f"port {own_hub.port}, and Tailscale may publish it" in owner.serve().output
    assert run_here(owner, "status").stdout.endswith("shadowclone-hub expose --tailnet\n")
    tailscale.set(daemon=True)
    moved = serving({"/": status(owner)["port"]}, public=False)
    until(lambda: tailscale.config == moved, "Tailscale to follow")


def test_a_tailscale_that_hangs_does_not_hold_up_the_hub(owner, own_hub, tailscale, monkeypatch):
    run_here(owner, "expose", "--tailnet")
    own_hub.stop()
    write_program(owner, "tailscale", "exec sleep 1000")
    monkeypatch.setenv("PATH", owner.env["PATH"])
    monkeypatch.setattr(parking, "MOVE_SECONDS", 0.1)
    problem = trio.run(parking.move_mounts, owner.home, own_hub.authority.settings)
    assert problem == "Tailscale did not answer."


def test_the_owner_of_a_proxy_is_told(owner, own_hub):
    run_here(owner, "expose", "--url", "https://hub.example.com")
    with old_port_taken(own_hub):
        output = owner.serve().output
    assert f"Point your proxy at http://127.0.0.1:{status(owner)['port']}" in output
