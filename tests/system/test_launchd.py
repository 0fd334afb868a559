"""launchd cannot be had here, so a script with its habits stands in for `launchctl`."""

import os
import plistlib
import resource

import pytest

from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.cli.hub import install_service
from shadowclone_hub.cli.running import allow_many_connections
from shadowclone_hub.system import launchd, service
from tests.support.in_process import run_here, write_program
from tests.support.puppet import set_up_puppet
from tests.support.waiting import PATIENCE

# An agent lingers for one `print` after its `bootout`, and cannot be loaded twice.
LAUNCHCTL = """\
cd "$HOME"
case "$1 $2" in
  "print gui/"*/*) [ -e loaded ] || exit 113
                   echo "state = running"
                   if [ -e leaving ]; then rm leaving loaded; fi ;;
  bootout*) [ -e loaded ] && touch leaving ;;
  bootstrap*) [ ! -e loaded ] && echo "$2 $3" > loaded ;;
esac"""
AS_ON_A_MAC = """\
from shadowclone_hub import wiring
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.cli.main import main
from shadowclone_hub.system import service
service.ON_MACOS = True
run_link = wiring.run_link
{}
main()"""
INJECTED = {
    "bug": "wiring.run_link = lambda home: 1 / 0",
    "started by hand": "wiring.run_link = lambda h: FileLock.take(h.link_lock) and run_link(h)",
}


@pytest.fixture
def plist(owner, monkeypatch):
    monkeypatch.setattr(service, "ON_MACOS", True)
    write_program(owner, "launchctl", LAUNCHCTL)
    owner.home.create()
    return owner.user_home / "Library" / "LaunchAgents" / "shadowclone-hub.plist"


def test_install_restart_and_remove(owner, plist):
    owner.env["PATH"] += ":/opt/<a> & b"
    with FileLock.take(owner.home.serve_lock):  # so that `service` waits for no hub to come up
        run_here(owner, "service")
        run_here(owner, "service")
    assert (owner.user_home / "loaded").read_text() == f"gui/{os.getuid()} {plist}\n"
    agent = plistlib.loads(plist.read_bytes())
    assert agent["ProgramArguments"][-1] == "serve"
    assert agent["EnvironmentVariables"]["PATH"] == owner.env["PATH"]
    assert agent["AbandonProcessGroup"] is agent["KeepAlive"] is True
    run_here(owner, "service", "--remove")
    assert not plist.exists()
    assert not (owner.user_home / "loaded").exists()


@pytest.mark.parametrize(
    ("fault", "restarted"),
    [
        (None, False),  # the hub has removed the node
        ("damaged database", True),
        ("started by hand", True),
        ("bug", True),
    ],
)
def test_a_link_is_started_again_unless_its_hub_no_longer_wants_it(
    owner, plist, hub, fault, restarted
):
    code = hub.pairing_code("node")
    run_here(owner, "join", hub.url, "--code", code, "--name", "n1", "--no-service")
    with FileLock.take(owner.home.link_lock):
        run_here(owner, "service")
    agent = plistlib.loads(plist.read_bytes())
    assert agent["ProgramArguments"][-1] == "link"
    assert agent["KeepAlive"] == {"SuccessfulExit": False}
    hub.authority.nodes.remove("n1")
    if fault == "damaged database":
        owner.home.clones_database.write_bytes(b"damaged" * 1000)
    owner.env = agent["EnvironmentVariables"]
    owner.command = (owner.command[0], "-c", AS_ON_A_MAC.format(INJECTED.get(fault, "")))
    assert bool(owner.spawn("link").process.wait(PATIENCE)) is restarted
    assert "error: stopped" in (owner.home.logs / "link.log").read_text()


@pytest.mark.parametrize(
    ("folder", "warns"),
    [
        *[(name, True) for name in ("Documents/app", "desktop/app", "Downloads/a/b", "linked/app")],
        ("Library/Mobile Documents/app", True),
        ("Documents of mine/app", False),
    ],
)
def test_service_and_doctor_warn_of_a_folder_that_macos_protects(owner, plist, folder, warns):
    (owner.user_home / "Documents").mkdir()
    (owner.user_home / "linked").symlink_to("Documents")
    write_program(owner, "systemd-inhibit", "exit 0")
    set_up_puppet(owner)
    run_here(owner, "repo", "add", owner.repository(folder), "--mode", "ask")
    with FileLock.take(owner.home.serve_lock):
        assert ("Full Disk Access" in run_here(owner, "service").stderr) is warns
    findings = owner.json_here("doctor", exits=None)
    [found] = [each for each in findings if each["check"] == "folders"]
    assert (found["verdict"] == "note") is ("Full Disk Access" in found["detail"]) is warns


def test_a_launchctl_that_crashes_is_not_taken_for_a_stopped_service(owner, plist):
    write_program(owner, "launchctl", 'case "$1 $2" in "print gui/"*/*) kill -9 $$;; esac')
    assert "signal 9" in run_here(owner, "service", exits=1).stderr


def test_a_service_that_does_not_stop_is_named(owner, plist, monkeypatch):
    monkeypatch.setattr(launchd, "_STOP_SECONDS", 0.1)
    write_program(owner, "launchctl", "echo state = running")
    assert "did not stop" in run_here(owner, "service", exits=1).stderr


def test_the_file_limit_is_raised_as_far_as_macos_allows(monkeypatch):
    granted = []

    def set_limit(_, limits):
        if limits[0] > 24576:
            raise ValueError("not allowed to raise maximum limit")
        granted.append(limits[0])

    monkeypatch.setattr(resource, "getrlimit", lambda _: (256, resource.RLIM_INFINITY))
    monkeypatch.setattr(resource, "setrlimit", set_limit)
    allow_many_connections()
    assert granted == [10240]


def test_a_service_that_does_not_come_up_is_not_called_running(owner, plist, monkeypatch):
    monkeypatch.setattr(install_service, "START_SECONDS", 0)
    failed = run_here(owner, "service", exits=1)
    assert "hub.log" in failed.stderr
    assert "running" not in failed.stdout
