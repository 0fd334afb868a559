import shutil
import socket
from types import SimpleNamespace

import pytest

from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.doctor import machine
from tests.support.in_process import run_here
from tests.support.ntfy import PRIVATE, TOKEN, Ntfy


def test_steps_not_yet_taken_are_notes(owner, own_hub, doctor):
    assert doctor() == {}
    assert doctor("note").keys() >= {"public URL", "clients", "pushes", "service", "repositories"}


def test_a_hub_that_is_stopped_or_has_lost_its_port(owner, own_hub, broken):
    own_hub.stop()
    assert "`shadowclone-hub serve`" in broken("hub")
    shown = run_here(owner, "doctor", exits=1)
    assert shown.stdout.split()[:2] == ["broken", "hub"]
    assert shown.stderr.startswith("Broken: hub.")
    with socket.create_server(("127.0.0.1", own_hub.port)):
        assert f"another program has port {own_hub.port}" in broken("hub")


def test_a_hub_that_holds_its_lock_and_does_not_answer(owner, own_hub, broken):
    own_hub.stop()
    with FileLock.take(owner.home.listening_lock):
        assert "stuck" in broken("hub")


def test_a_locked_hub(own_hub, broken):
    own_hub.configure(locked=True)
    assert "shadowclone-hub unlock" in broken("hub")


def test_a_client_that_lost_access_and_a_node_that_is_away(owner, own_hub, doctor):
    run_here(owner, "clients", "revoke", own_hub.sign_in(client_name="My phone").id)
    own_hub.join("laptop")
    assert "My phone lost it (revoked)" in doctor("note")["clients"]
    assert "Offline: laptop" in doctor("note")["nodes"]


def test_a_full_disk(own_hub, doctor, broken, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    monkeypatch.setattr(machine, "LEAST_FREE_BYTES", 10**9)
    assert doctor("ok")["disk"] == "1.0 GB free"
    monkeypatch.setattr(machine, "LEAST_FREE_BYTES", 10**9 + 1)
    assert "keep-days" in broken("disk")


@pytest.mark.parametrize("name", ["hub.db", "clones.db"])
def test_a_damaged_database(owner, broken, name):
    owner.home.create()
    (owner.home.state / name).write_bytes(b"damaged" * 1000)
    assert f"{name} is damaged" in broken("databases")


@pytest.mark.programs
def test_pushes_that_would_not_arrive(owner, own_hub, doctor, broken, tmp_path):
    with Ntfy(tmp_path / "ntfy", **PRIVATE) as ntfy:
        run_here(owner, "notify", "--url", ntfy.url)
        assert "notify --token" in broken("pushes")
        run_here(owner, "notify", "--token", TOKEN)
        assert "pushes" in doctor("ok")
        assert ntfy.pushes() == []
    assert "out of reach" in broken("pushes")
