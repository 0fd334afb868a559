"""What `doctor` says of sleep, with stand-ins for the programs that it asks."""

import sys

import pytest

from shadowclone_hub.system.idle_sleep import IdleSleep, idle_sleep
from tests.support.in_process import run_here, write_program

PMSET = """\
echo "Battery Power:
 displaysleep         2
 sleep                1
AC Power:
 Sleep On Power Button 1
 displaysleep         10
 sleep                {}
 disksleep            10\""""
GSETTINGS = """\
echo "$2 sleep-inactive-ac-timeout 900
$2 sleep-inactive-ac-type '{}'
$2 sleep-inactive-battery-type 'suspend'\""""


@pytest.mark.parametrize(
    ("minutes", "expected"), [(20, IdleSleep(20, "sudo pmset -c sleep 0")), (0, None)]
)
async def test_a_macs_sleep_on_mains_power(owner, monkeypatch, minutes, expected):
    monkeypatch.setattr(sys, "platform", "darwin")
    write_program(owner, "pmset", PMSET.format(minutes))
    monkeypatch.setenv("PATH", str(owner.bin))
    assert await idle_sleep() == expected


def test_a_machine_that_sleeps_when_idle_or_under_its_clones(owner, own_hub, doctor):
    write_program(owner, "gsettings", GSETTINGS.format("nothing"))
    assert "keeps this machine awake" in doctor("ok")["sleep"]
    write_program(owner, "gsettings", GSETTINGS.format("suspend"))
    write_program(owner, "systemd-inhibit", "echo 'Access denied' >&2; exit 1")
    note = doctor("note")["sleep"]
    assert "after 15 idle minutes" in note
    assert "sleep-inactive-ac-type nothing`" in note
    assert "cannot keep it awake (Access denied)." in note
    run_here(owner, "config", "set", "keep-awake", "off")
    assert "keep-awake on" in doctor("note")["sleep"]
