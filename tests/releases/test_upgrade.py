"""A release is upgraded in place, under its clones."""

import contextlib
import json
import signal
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from shadowclone_hub.base.locks import FileLock
from tests.support.commands import Phone, add_project
from tests.support.installation import RELEASES
from tests.support.puppet import prompts_of
from tests.support.systemd import UserSystemd
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.slow

HOLD = "run: touch holding; sleep 600"
# Upgrades the home, and is killed as it comes to the write whose number it is given.
KILLED_UPGRADE = """
import itertools, os, signal, sys
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.schema import open_unmigrated
from shadowclone_hub.base.upgrade import drain

writes, run = itertools.count(), Database.run

def run_or_die(db, sql, *parameters):
    if next(writes) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
    run(db, sql, *parameters)

Database.run = run_or_die
home = Home.from_environment()
drain(home, open_unmigrated(home), print)
"""


def old_runners(owner, id):
    found = []
    for process in owner.processes():
        with contextlib.suppress(psutil.Error):
            if {"shadowclone_hub.clones.runner", id} <= set(process.cmdline()):
                found.append(process)
    return found


def hold(owner, phone, task="", **arguments):
    id = phone.start(f"{task}\n{HOLD}", **arguments)
    until((owner.home.workspace(id) / "holding").exists, "the clone to work")
    return id


def stored_format(owner):
    with contextlib.closing(sqlite3.connect(owner.home.clones_database)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def upgrade_with_a_kill_at_each_write(owner):
    for write in range(1000):
        command = [owner.command[0], "-c", KILLED_UPGRADE, str(write)]
        done = subprocess.run(command, env=owner.env, capture_output=True, timeout=PATIENCE)
        if done.returncode != -signal.SIGKILL:
            assert done.returncode == 0, done.stderr
            return write
    raise AssertionError("the upgrade never ended")


def test_no_kill_of_an_upgrade_loses_a_clones_work_or_wakes_a_stopped_one(old_owner):
    owner, installation = old_owner
    repository = add_project(owner)
    owner.run("config", "set", "resume", "off")
    owner.run("config", "set", "park-minutes", 0.001)
    owner.env["AWS_SECRET_ACCESS_KEY"] = "nobody-asked-for-this"
    hub = owner.serve()
    with Phone.of(owner, owner.url) as phone:
        parked = phone.reaches(phone.start("run: echo parked >> result\nask: true"), "waiting")
        until(lambda: not old_runners(owner, parked["id"]), "the clone to be parked")
        owner.run("config", "set", "park-minutes", 30)
        waiting = phone.reaches(phone.start("run: echo waited >> result\nask: true"), "waiting")
        stopped = hold(owner, phone, "run: echo stopped >> result")
        phone.call("stop", id=stopped)
        interrupted = hold(owner, phone, "run: echo interrupted >> result")
        old_runners(owner, interrupted)[0].kill()
        phone.reaches(interrupted, "interrupted")
        owner.run("config", "set", "max-clones", 1)
        working = hold(owner, phone, "run: echo worked >> result")
        chained = phone.start("run: echo chained >> result", **{"from": working})
        start = {"task": "run: echo queued >> result", "request_id": "started before"}
        queued = phone.start(**start)
        assert phone.clone(queued)["state"] == "queued"

        installation.upgrade()
        assert "shadowclone-hub service" in owner.run("clone", "list", exits=1).stderr
        assert hub.end() == 0
        assert "shadowclone-hub service" in owner.run("repo", "list", exits=1).stderr
        assert stored_format(owner) == 2
        assert upgrade_with_a_kill_at_each_write(owner) > 10
        assert not owner.home.environment_file.exists()
        hub = owner.serve(port=None)

        again = phone.call("start", **start)
        assert again["repeated"]
        assert again["clone"]["id"] == queued
        for before in (parked, waiting):
            asked = [{"multiple": False, "cut": False, **each} for each in before["questions"]]
            assert phone.clone(before["id"])["questions"] == asked
            phone.allow(before)
        expected = {
            parked["id"]: ("done", "parked"),
            waiting["id"]: ("done", "waited"),
            working: ("done", "worked"),
            chained: ("done", "worked\nchained"),
            queued: ("done", "queued"),
            stopped: ("stopped", "stopped"),
            interrupted: ("interrupted", "interrupted"),
        }
        for id, (state, result) in expected.items():
            branch = phone.reaches(id, state)["branch"]
            assert owner.git(repository, "show", f"{branch}:result") == result
        assert len(phone.call("list")["clones"]) == len(expected)
    last_prompt = json.loads(prompts_of(owner, working).read_text().splitlines()[-1])
    assert last_prompt.count("while the hub was upgraded") == 1
    assert "nobody-asked-for-this" not in owner.home.environment_file.read_text()
    assert "Traceback" not in hub.output
    assert (owner.home.logs / "runners.log").read_text() == ""


@pytest.mark.parametrize("old_owner", RELEASES, indirect=True)
def test_serve_drains_each_release_and_its_workspaces_go_on(old_owner):
    owner, installation = old_owner
    repository = add_project(owner)
    hub = owner.serve()
    with Phone.of(owner, owner.url) as phone:
        done = phone.start("run: echo one > result; echo aside > stashed; git stash -uq -- stashed")
        phone.reaches(done, "done")
        send = {"id": done, "text": "run: echo two >> result", "request_id": "sent before"}
        phone.call("send", **send)
        phone.reaches(done, "done")
        working = hold(owner, phone, "run: echo worked >> result")

        installation.upgrade()
        assert hub.end() == 0
        assert f"waiting for {working} to be saved" in owner.serve(port=None).output
        assert phone.call("send", **send)["repeated"]
        phone.call("send", id=done, text="run: git stash pop -q; cat stashed >> result")
        for id, result in {done: "one\ntwo\naside", working: "worked"}.items():
            branch = phone.reaches(id, "done")["branch"]
            assert owner.git(repository, "show", f"{branch}:result") == result


@pytest.mark.parametrize("old_owner", RELEASES, indirect=True)
def test_lock_stops_the_clones_of_a_release_that_still_runs(old_owner):
    owner, installation = old_owner
    repository = add_project(owner)
    owner.run("config", "set", "max-clones", 1)
    hub = owner.serve()
    with Phone.of(owner, owner.url) as phone:
        working = hold(owner, phone, "run: echo worked >> result")
        queued = phone.start("run: echo queued >> result")

        installation.upgrade()
        assert "Stopped 2 clones" in owner.run("lock", "--stop-clones").stdout
        assert "locked" in phone.client.http.get("/.well-known/oauth-authorization-server").text
        assert owner.git(repository, "show", f"shadowclone/{working}:result") == "worked"
        assert hub.end() == 0
        owner.run("unlock")
        owner.serve(port=None)
        for id in (working, queued):
            assert phone.clone(id)["state"] == "stopped"


def test_an_upgrade_waits_for_no_terminal_and_stops_no_clone_meanwhile(old_owner):
    owner, installation = old_owner
    add_project(owner)
    hub = owner.serve()
    with Phone.of(owner, owner.url) as phone:
        opened = phone.reaches(phone.start("say: Done."), "done")["id"]
        working = hold(owner, phone)
    assert hub.end() == 0
    installation.upgrade()
    # As `clone open` leaves things: it works, and the terminal has its lock.
    with FileLock.take(owner.home.clone_lock(opened), PATIENCE):
        with contextlib.closing(sqlite3.connect(owner.home.clones_database)) as db, db:
            db.execute("UPDATE clones SET state = 'working' WHERE id = ?", [opened])
        assert f"{opened} is open in a terminal" in owner.run("serve", exits=1).stderr
    assert old_runners(owner, working)
    assert stored_format(owner) == 2


@pytest.mark.programs
def test_service_replaces_the_earlier_releases_service(old_owner):
    owner, installation = old_owner
    repository = add_project(owner)
    assert owner.serve().end() == 0  # which saves a free port
    with tempfile.TemporaryDirectory() as runtime, UserSystemd(owner, Path(runtime)) as systemd:
        systemd.expect("shadowclone-hub")
        owner.run("service")
        with Phone.of(owner, owner.url) as phone:
            working = hold(owner, phone, "run: echo worked >> result")
            installation.upgrade()
            assert "Upgraded the records" in owner.run("service").stdout
            branch = phone.reaches(working, "done")["branch"]
        owner.run("service", "--remove")
    assert owner.git(repository, "show", f"{branch}:result") == "worked"
