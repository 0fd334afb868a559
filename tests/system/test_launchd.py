"""launchd cannot be had here, so a script with its habits stands in for `launchctl`."""

import os
import plistlib

import pytest

from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.cli.hub import installing
from shadowclone_hub.system import service
from tests.support.in_process import run_here, write_program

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


def test_a_link_that_exits_is_not_started_again(owner, plist):
    owner.home.link_file.write_text("{}")
    agent = plistlib.loads(run_here(owner, "service", "--print").stdout.encode())
    assert (agent["ProgramArguments"][-1], agent["KeepAlive"]) == ("link", {"Crashed": True})


def test_a_service_that_does_not_come_up_is_not_called_running(owner, plist, monkeypatch):
    monkeypatch.setattr(installing, "START_SECONDS", 0)
    failed = run_here(owner, "service", exits=1)
    assert "hub.log" in failed.stderr
    assert "running" not in failed.stdout
