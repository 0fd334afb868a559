"""While the hub is stopped, Tailscale publishes nothing that takes its ports."""

import signal

import pytest
import trio

from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.settings import HubSettings, Settings
from shadowclone_hub.system import parking
from shadowclone_hub.system.tailscale import PARKED
from tests.support.in_process import run_here
from tests.support.tailscale import NAME, serving
from tests.support.waiting import until


def published(tailscale):
    """The loopback ports to which the hub's address and the previews' lead."""
    sites = tailscale.config["Web"].values()
    return [int(site["Handlers"]["/"]["Proxy"].rpartition(":")[2]) for site in sites]


def ports_of(hub):
    settings = hub.authority.settings.read()
    return [settings.port, settings.port_of_previews]


@pytest.fixture
def exposed(owner, own_hub, tailscale):
    own_hub.stop()
    run_here(owner, "expose", "--previews")
    return own_hub


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL])
def test_the_mounts_lead_to_the_ports_only_while_the_hub_has_them(owner, exposed, tailscale, end):
    assert published(tailscale) == [PARKED, PARKED]
    hub = owner.serve(port=None)
    assert published(tailscale) == ports_of(exposed)
    hub.process.send_signal(end)
    hub.process.wait()
    until(lambda: not owner.processes(), "all of the hub to end")
    assert published(tailscale) == [PARKED, PARKED]
    assert len(tailscale.config["AllowFunnel"]) == 2


def test_a_tailscale_that_comes_up_later_is_led_to_the_hub(owner, exposed, tailscale):
    tailscale.set(daemon=False)
    owner.serve(port=None)
    tailscale.set(daemon=True)
    until(lambda: published(tailscale) == ports_of(exposed), "the mounts to move")


def test_what_has_taken_the_mount_stays(owner, exposed, tailscale):
    other = serving({"/": 3000}, public=False)
    tailscale.set(config=other)
    hub = owner.serve(port=None)
    hub.process.terminate()
    hub.process.wait()
    assert tailscale.config == other


def test_a_parked_mount_is_no_fault_and_can_be_removed(owner, exposed, tailscale):
    findings = owner.json_here("doctor", exits=None)
    assert {each["check"]: each["verdict"] for each in findings}["tailscale"] == "ok"
    run_here(owner, "expose", "--off")
    assert tailscale.config == {}


def test_a_hub_that_starts_while_another_tailnet_is_in_use_is_led_to_later(
    owner, exposed, tailscale
):
    parked = tailscale.config
    tailscale.set(name="desk.work.ts.net", config=None)
    owner.serve(port=None)
    tailscale.set(name=NAME, config=parked)
    until(lambda: published(tailscale) == ports_of(exposed), "the mounts to move")


async def test_a_mount_that_is_parked_under_a_running_hub_comes_back(
    owner, exposed, tailscale, monkeypatch, nursery
):
    """As after an `expose` that was cut short, having waited for approval while the hub started."""
    monkeypatch.setenv("PATH", owner.env["PATH"])
    monkeypatch.setattr(parking, "LOOK_SECONDS", 0.1)
    parked = tailscale.config
    with FileLock.take(owner.home.listening_lock):
        await nursery.start(parking.lead_here_while_running, owner.home, exposed.authority.settings)
        tailscale.set(config=parked)
        await trio.to_thread.run_sync(
            until, lambda: published(tailscale) == ports_of(exposed), "the mounts to move"
        )


def test_another_home_does_not_take_a_stopped_hubs_mount(owner, exposed, tailscale):
    owner.env["SHADOWCLONE_HUB_HOME"] = str(owner.folder / "second")
    with open_hub_database(Home(owner.folder / "second")) as db:
        Settings(db, HubSettings).change(port=exposed.port)  # one that nothing listens on
    assert "another home" in owner.run("expose", exits=1).stderr
