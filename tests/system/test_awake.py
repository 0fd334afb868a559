"""Keeping the machine awake, with stand-ins for the programs that do it."""

import subprocess
import sys

import psutil
import pytest

from shadowclone_hub.system.awake import kept_awake
from tests.support.waiting import until

STAND_IN = """#!/bin/sh
case "$1" in {refused}) exit 1;; esac
echo "$$ $SHADOWCLONE_HUB_CLONE ${{A_KEY:-no-key}} $1" > {folder}/draft
/bin/mv {folder}/draft {folder}/held
for last; do :; done
exec "$last"
"""


def install(folder, name, refused="nothing"):
    (folder / name).write_text(STAND_IN.format(folder=folder, refused=refused))
    (folder / name).chmod(0o755)
    return {"PATH": str(folder), "A_KEY": "secret"}


def holder(folder):
    until((folder / "held").exists)
    pid, *words = (folder / "held").read_text().split()
    return psutil.Process(int(pid)), words


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("platform", "name", "refused", "asked"),
    [
        ("darwin", "caffeinate", "nothing", "-i"),
        ("linux", "systemd-inhibit", "nothing", "--what=idle:sleep"),
        ("linux", "systemd-inhibit", "*sleep", "--what=idle"),
    ],
)
async def test_the_lock_is_held_while_the_block_runs(
    tmp_path, monkeypatch, platform, name, refused, asked
):
    monkeypatch.setattr(sys, "platform", platform)
    async with kept_awake(install(tmp_path, name, refused)):
        process, words = holder(tmp_path)
        assert words == ["runner", "no-key", asked]
        assert not has_ended(process)
    until(lambda: has_ended(process))


def test_the_lock_ends_with_a_killed_process(tmp_path):
    script = """
import os, trio
from shadowclone_hub.system.awake import kept_awake
async def main():
    async with kept_awake(os.environ):
        await trio.sleep_forever()
trio.run(main)
"""
    environ = install(tmp_path, "systemd-inhibit")
    with subprocess.Popen([sys.executable, "-c", script], env=environ) as runner:
        try:
            process, _ = holder(tmp_path)
        finally:
            runner.kill()
    until(lambda: has_ended(process))


@pytest.mark.parametrize("installed", [False, True])
async def test_without_a_lock_the_block_runs_and_its_error_comes_out_bare(tmp_path, installed):
    environ = install(tmp_path, "systemd-inhibit" if installed else "other", refused="*")
    with pytest.raises(KeyError):
        async with kept_awake(environ):
            raise KeyError
