import contextlib
import re
import signal
import sqlite3
import subprocess

import psutil
import pytest
import trio

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.cli.access import stop_clones
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.node.local import LocalNode
from tests.support.hub import ServedHub
from tests.support.in_process import run_here
from tests.support.machine import FakeMachine
from tests.support.programs import program
from tests.support.puppet import set_up_puppet
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import until


def with_a_repository(owner):
    set_up_puppet(owner)
    run_here(owner, "repo", "add", owner.repository(), "--mode", "ask")
    return owner


def clone(owner, *arguments):
    return owner.json_here("clone", *arguments)


def states(owner):
    return sorted(each["state"] for each in clone(owner, "list")["clones"])


def running(owner, word):
    found = []
    for process in owner.processes():
        with contextlib.suppress(psutil.Error):
            found += [process] * (word in process.cmdline())
    return found


@pytest.fixture
def laptop(owner, new_owner):
    with_a_repository(owner).serve()
    laptop = with_a_repository(new_owner("laptop"))
    code = owner.pairing_code("--node")
    run_here(laptop, "join", owner.url, "--code", code, "--name", "laptop", "--no-service")
    laptop.link = laptop.spawn("link")
    until(lambda: any(n["online"] and n["name"] == "laptop" for n in clone(owner, "list")["nodes"]))
    return laptop


def test_a_lock_lists_the_clones_that_go_on(owner):
    id = clone(with_a_repository(owner), "start", "run: sleep 1000")["clone"]["id"]
    assert id in run_here(owner, "lock").stdout
    owner.serve()
    with connect(owner.url) as http:
        assert http.get("/").status_code == 423
        assert states(owner) == ["working"]
        run_here(owner, "unlock")
        assert http.get("/").status_code == 200


def test_stop_clones_stops_them_on_every_node_and_starts_no_queued_one(owner, laptop):
    run_here(owner, "config", "set", "max-clones", "1")
    clone(laptop, "start", "run: sleep 1000")
    clone(owner, "start", "run: sleep 1000")
    queued = clone(owner, "start", "say: Never.")["clone"]["id"]
    until(lambda: states(owner) == ["queued", "working", "working"])
    assert "Stopped 3 clones" in run_here(owner, "lock", "--stop-clones").stdout
    assert owner.json_here("status")["locked"]
    until(lambda: (states(owner), states(laptop)) == (["stopped"] * 2, ["stopped"]))
    assert not owner.home.workspace(queued).exists()


@pytest.mark.slow
def test_stop_clones_empties_what_is_remembered_once_on_every_node(owner, laptop):
    def remember(machine):
        [listed] = machine.json_here("repo", "list")
        run_here(machine, "repo", "add", listed["path"], "--remember-command", "make")

    def remembered(machine):
        [listed] = machine.json_here("repo", "list")
        return listed["remembered_commands"]

    def link_again():
        laptop.link = laptop.spawn("link")
        until(lambda: owner.json_here("nodes")[0]["online"], "the laptop to link")
        clone(owner, "sessions", "--node", "laptop")  # answered after all earlier frames

    def unlink():
        laptop.link.end()
        until(lambda: not owner.json_here("nodes")[0]["online"], "the laptop to be offline")

    remember(owner)
    remember(laptop)
    unlink()
    run_here(owner, "lock", "--stop-clones")
    assert remembered(owner) == []
    run_here(owner, "unlock")
    link_again()
    assert remembered(laptop) == []
    remember(laptop)
    unlink()
    link_again()
    assert remembered(laptop) == ["make"]


@pytest.mark.slow
def test_stop_clones_cancels_the_resumes_of_every_node(owner, laptop):
    for each in (owner, laptop):
        clone(each, "start", "run: sleep 1000")
        until(lambda each=each: running(each, "sleep"), "the agent's command")
        [runner] = each.runners()
        runner.kill()

    def resumes(machine):
        return [
            each["resume_at"] for each in clone(machine, "list")["clones"] if each.get("resume_at")
        ]

    until(lambda: len(resumes(owner)) == 2, "both to be due")
    run_here(owner, "lock", "--stop-clones")
    assert resumes(owner) == resumes(laptop) == []
    assert not {"queued", "working"} & {*states(owner), *states(laptop)}


@pytest.mark.slow
def test_a_node_that_hangs_or_is_offline_is_named_and_the_hub_is_locked(owner, laptop, monkeypatch):
    id = clone(laptop, "start", "run: sleep 1000")["clone"]["id"]
    until(lambda: states(owner) == ["working"])
    laptop.link.process.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(stop_clones, "OTHER_NODES_SECONDS", 1)
        failed = run_here(owner, "lock", "--stop-clones", exits=1)
    assert id in failed.stdout
    assert "1 clone did not stop" in failed.stderr
    assert "laptop: It did not" in failed.stderr
    assert owner.json_here("status")["locked"]
    laptop.link.end(signal.SIGKILL)
    run_here(owner, "unlock")
    until(lambda: not owner.json_here("nodes")[0]["online"])
    assert "laptop: It is offline" in run_here(owner, "lock", "--stop-clones", exits=1).stderr


class SlowNode(FakeMachine):
    """Fails its first lists, and takes a while over each stop."""

    failures = stopping = most_at_once = 0

    async def call(self, call, by):
        if call.operation == "list" and self.failures:
            self.failures -= 1
            raise Refusal(Code.OFFLINE, "It is away.")
        self.stopping += 1
        self.most_at_once = max(self.most_at_once, self.stopping)
        await trio.sleep(0.1)
        self.stopping -= 1
        return await super().call(call, by)


@pytest.mark.parametrize(("failures", "why", "at_once"), [(2, None, 16), (3, "It is away.", 0)])
async def test_a_node_gets_three_tries_and_16_stops_at_once(autojump_clock, failures, why, at_once):
    node = SlowNode("laptop")
    progress = stop_clones._Progress([])
    node.failures = failures
    for _ in range(17):
        node.put()
    await stop_clones._stop_there(node, "laptop", progress)
    assert progress.why == why
    assert node.most_at_once == at_once


def test_a_clone_that_is_slow_to_end_here_is_named(owner, monkeypatch):
    slow = FakeMachine().put()

    async def stop_all(*_):
        return [slow]

    monkeypatch.setattr(LocalNode, "stop_all", stop_all)
    failed = run_here(owner, "lock", "--stop-clones", exits=1)
    assert slow.id in failed.stdout
    assert "slow to end" in failed.stderr


@pytest.mark.slow
def test_a_crowd_of_waiting_clones_all_stop_or_are_named(owner):
    crowd = 10
    run_here(with_a_repository(owner), "config", "set", "max-clones", crowd)
    for n in range(crowd):
        clone(owner, "start", f"ask: echo {n}")
    with open_clones_database(owner.home) as db:
        node = LocalNode(owner.home, db, utc_now, owner.env)

        def all_are(state):
            return [each.state for each in node.report().clones.values()] == [state] * crowd

        until(lambda: all_are("waiting"), "all to wait")
        done = run_here(owner, "lock", "--stop-clones", exits=None)
        if done.returncode:
            assert "They have the order" in done.stderr
            until(lambda: all_are("stopped"))
        assert all_are("stopped")


def test_lock_works_while_another_program_holds_the_database(owner):
    with ServedHub(owner.home) as hub:
        client = hub.sign_in()
        with contextlib.closing(sqlite3.connect(owner.home.hub_database)) as other:
            other.execute("BEGIN IMMEDIATE")
            run_here(owner, "lock")
            assert client.rpc("tools/list").status_code == 423
        run_here(owner, "unlock")
        assert client.has_access()


@pytest.fixture
def small_disk(owner):
    """Puts the hub's home on a tmpfs. Gives a function that runs a shell line there."""
    root = owner.home.root
    root.mkdir()
    mount = 'mount -t tmpfs -o size=120m none "$0" && echo ready && exec cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([program("unshare"), "-rm", "sh", "-c", mount, root], **pipes) as holder:
        assert holder.stdout.readline() == b"ready\n"
        enter = (program("nsenter"), "-t", str(holder.pid), "-U", "-m", "--preserve-credentials")
        owner.command = (*enter, *owner.command)
        yield lambda line: subprocess.run([*enter, "sh", "-c", line, root], capture_output=True)


FILL = 'cat /dev/zero >> "$0/filler"'


@pytest.mark.slow
def test_lock_and_stop_clones_work_on_a_full_disk(owner, small_disk):
    set_up_puppet(owner)
    owner.run("agent", "add", "puppet", "--", "puppet")  # again, on the small disk
    owner.run("repo", "add", owner.repository(), "--mode", "ask", "--agent", "puppet")
    hub = owner.serve()
    with connect(owner.url) as http:
        client = sign_in(http, owner.json_here("pair")["code"])
        id = owner.json("clone", "start", "ask: echo")["clone"]["id"]
        until(
            lambda: client.result("shadowclone_sessions", operation="list")["clones"][0][
                "questions"
            ]
        )
        assert b"No space left" in small_disk(FILL).stderr
        owner.run("lock")
        assert client.rpc("tools/list").status_code == 423
        owner.run("lock", "--stop-clones")
        assert owner.json("clone", "show", id)["clone"]["state"] == "stopped"
        hub.end()
        small_disk('rm "$0/filler"')
        owner.serve(port=None)
        assert client.rpc("tools/list").status_code == 423
        owner.run("unlock")
        assert client.has_access()


def test_a_stopped_hub_is_locked_on_a_full_disk(owner, small_disk):
    owner.run("status")
    assert b"No space left" in small_disk(FILL).stderr
    assert "The hub is locked" in owner.run("lock").stdout
    refusal = owner.run("unlock", exits=1).stderr
    assert re.match(r"The hub was not unlocked\. .*hub\.db .* Free some disk space", refusal)
    small_disk('rm "$0/filler"')
    assert owner.json_here("status")["locked"]


def test_a_stopped_hub_says_why_it_cannot_stop_another_nodes_clones(owner, own_hub):
    own_hub.join("laptop")
    own_hub.stop()
    warning = run_here(owner, "lock", "--stop-clones").stderr
    assert "may have clones or schedules that go on. It cannot be reached while the hub" in warning
