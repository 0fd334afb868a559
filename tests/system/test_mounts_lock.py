"""`expose` and a hub never change the mounts at once, or one would undo what the other did."""

import threading

import pytest

from shadowclone_hub.base.locks import FileLock, is_held
from shadowclone_hub.cli.access import address
from shadowclone_hub.system import parking
from shadowclone_hub.system.tailscale import PARKED, Tailscale
from tests.support.in_process import run_here
from tests.support.tailscale import serving

CHANGES = [("--tailnet",), ("--off",)]


@pytest.fixture(autouse=True)
def _exposed(owner, own_hub, tailscale):
    own_hub.stop()
    run_here(owner, "expose")


@pytest.mark.parametrize("options", CHANGES)
def test_expose_holds_the_lock_whenever_it_changes_a_mount(owner, monkeypatch, options):
    held = []
    run = Tailscale._run

    async def watched(self, *arguments, **more):
        if "status" not in arguments:
            held.append(is_held(owner.home.lock_file("mounts")))
        return await run(self, *arguments, **more)

    monkeypatch.setattr(Tailscale, "_run", watched)
    run_here(owner, "expose", *options)
    assert held == [True]


def test_expose_changes_nothing_while_another_holds_it(owner, tailscale, monkeypatch):
    monkeypatch.setattr(address, "_LOCK_SECONDS", 0.05)
    before = tailscale.config
    with FileLock.take(owner.home.lock_file("mounts")):
        run_here(owner, "expose", "--off", exits=1)
    assert tailscale.config == before


def test_the_parker_of_a_killed_hub_outwaits_an_expose(owner, own_hub, tailscale, monkeypatch):
    monkeypatch.setenv("PATH", owner.env["PATH"])
    tailscale.set(config=serving({"/": own_hub.authority.settings.read().port}, public=True))
    lock = FileLock.take(owner.home.lock_file("mounts"))
    move_mounts = parking.move_mounts

    async def only_when_free(*arguments):
        assert not is_held(owner.home.lock_file("mounts"))  # or its own short wait would run out
        await move_mounts(*arguments)

    monkeypatch.setattr(parking, "move_mounts", only_when_free)
    threading.Timer(0.2, lock.close).start()
    parking._park_after_a_kill(owner.home)
    assert tailscale.config == serving({"/": PARKED}, public=True)
