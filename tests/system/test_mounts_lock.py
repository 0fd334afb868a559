"""`expose` and a hub never change the mounts at once, or one would undo what the other did."""

import pytest

from shadowclone_hub.base.locks import FileLock, is_held
from shadowclone_hub.cli.access import address
from shadowclone_hub.system.tailscale import Tailscale
from tests.support.in_process import run_here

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
