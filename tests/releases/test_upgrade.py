"""The last release is upgraded in place, while its runners go on."""

import contextlib

import psutil
import pytest

from tests.support.commands import Phone, add_project
from tests.support.puppet import HOLD
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.slow


def runners(owner, id):
    found = []
    for process in owner.processes():
        with contextlib.suppress(psutil.Error):
            found += [process] * ({"shadowclone_hub.clones.runner", id} <= set(process.cmdline()))
    return found


def hold(owner, phone, task="", **arguments):
    id = phone.start(f"{task}\n{HOLD}\nrun: rm go holding", **arguments)
    until((owner.home.workspace(id) / "holding").exists, "the clone to work")
    return id


def release(owner, id):
    (owner.home.workspace(id) / "go").touch()


def test_a_working_a_waiting_and_a_queued_clone_and_a_request_id_outlast_it(old_owner):
    owner, installation = old_owner
    repository = add_project(owner)
    owner.run("config", "set", "max-clones", 1)
    hub = owner.serve()
    with Phone.of(owner, owner.url) as phone:
        assert "features" not in phone.call("list")["nodes"][0]
        waiting = phone.reaches(phone.start("ask: echo waited >> result"), "waiting")
        working = hold(owner, phone, "run: echo worked >> result")
        start = {"task": "run: echo queued >> result", "request_id": "started before"}
        queued = phone.start(**start)
        send = {"id": working, "text": "run: echo told >> result", "request_id": "sent before"}
        phone.call("send", **send)
        assert phone.clone(queued)["state"] == "queued"

        installation.upgrade()
        # Today's commands change the format under the old hub, which must go on all the same.
        assert len(owner.json("clone", "list")["clones"]) == 3
        assert phone.clone(working)["state"] == "working"
        assert hub.end() == 0
        hub = owner.serve(port=None)

        assert phone.call("list")["nodes"][0]["features"]
        again = phone.call("start", **start)
        assert (again["clone"]["id"], again["repeated"]) == (queued, True)
        assert phone.call("send", **send)["repeated"]
        assert phone.clone(waiting["id"])["questions"] == waiting["questions"]
        release(owner, working)
        ended = [phone.reaches(id, "done") for id in (working, queued)]
        phone.allow(waiting)
        ended.append(phone.reaches(waiting["id"], "done"))
        phone.call("send", id=working, text="run: echo again >> result")
        phone.reaches(working, "done")

        results = [owner.git(repository, "show", f"{clone['branch']}:result") for clone in ended]
        assert results == ["worked\ntold\nagain", "queued", "waited"]
        assert len(phone.call("list")["clones"]) == 3
    assert "Traceback" not in hub.output


def test_an_old_runner_that_ends_harms_neither_a_parked_clone_nor_one_that_waits(old_owner):
    """As it ends, it rescues the clones that have no runner and starts the queued ones."""
    owner, installation = old_owner
    repository = add_project(owner)
    owner.run("config", "set", "max-clones", 4)
    hub = owner.serve()
    with Phone.of(owner, owner.url) as phone:
        old = hold(owner, phone)
        installation.upgrade()
        assert hub.end() == 0
        owner.run("config", "set", "park-minutes", 0.001)
        owner.serve(port=None)
        source = hold(owner, phone, "run: echo source >> result")
        follower = phone.start("run: echo follower >> result", **{"from": source})
        parked = phone.reaches(phone.start("run: echo parked >> result\nask: true"), "waiting")
        until(lambda: not runners(owner, parked["id"]), "the clone to be parked")

        release(owner, old)
        phone.reaches(old, "done")
        until(lambda: not runners(owner, old), "the old runner to leave")

        now = phone.clone(parked["id"])
        assert (now["state"], now["questions"]) == ("waiting", parked["questions"])
        assert phone.clone(follower)["state"] == "queued"
        assert not owner.home.workspace(follower).exists()
        phone.allow(parked)
        release(owner, source)
        ended = [phone.reaches(id, "done") for id in (parked["id"], follower)]
        results = [owner.git(repository, "show", f"{clone['branch']}:result") for clone in ended]
        assert results == ["parked", "source\nfollower"]


def test_what_an_old_hub_was_told_of_newer_clones_counts_once_it_is_restarted(old_owner):
    """It starts today's runners, but knows nothing of parking, resuming or plans."""
    owner, installation = old_owner
    repository = add_project(owner)
    hub = owner.serve()
    with Phone.of(owner, owner.url) as phone:
        installation.upgrade()
        owner.run("config", "set", "park-minutes", 0.001)
        task = "run: echo began >> result\nask: echo allowed >> result"
        answered, stopped = (phone.start(task, title=title) for title in ("One", "Two"))
        for id in (answered, stopped):
            until(lambda id=id: phone.clone(id)["state"] == "stopped", "it to be parked")
        phone.allow(phone.clone(answered))
        phone.call("stop", id=stopped)

        broken = hold(owner, phone)
        for runner in runners(owner, broken):
            runner.kill()
        phone.reaches(broken, "interrupted")
        phone.call("stop", id=broken)

        owner.run("lock")  # or else the old hub would be asked, and lacks `kind`
        planning = owner.json("clone", "start", "--kind", "plan", "say: A plan.")["clone"]["id"]
        assert hub.process.wait(PATIENCE) == 1  # it cannot read the plan
        owner.run("unlock")
        owner.serve(port=None)

        assert phone.reaches(planning, "waiting")["questions"][0]["text"] == "A plan."
        until(lambda: phone.clone(answered)["state"] == "done", "the answer to count")
        assert owner.git(repository, "show", f"shadowclone/{answered}:result") == "began"
        until(lambda: phone.clone(stopped)["state"] == "stopped", "the stop to count")
        until(lambda: phone.clone(broken)["resume_at"] is None, "the other stop to count")
        assert phone.clone(broken)["state"] == "interrupted"
