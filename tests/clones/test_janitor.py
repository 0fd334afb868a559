import os

import pytest
import trio

from shadowclone_hub.node.operations.starting import plan_start
from tests.support.waiting import until


def test_a_workspace_goes_after_its_days_and_a_message_brings_it_back(desk):
    desk.register(setup="echo ready >> log")
    clone = desk.finish(
        "run: echo 1 > a; mkdir -p .git/x/$(yes y/ | head -1100 | tr -d '\\n'); chmod 500 .git/x"
    )
    id = clone["id"]
    desk.at(clone["updated_at"])
    desk.clock.advance(days=7, seconds=-1)
    desk.tidy()
    assert desk.workspace(id).exists()

    desk.clock.advance(seconds=1)
    desk.tidy()
    assert (desk.workspace(id).exists(), desk.clone(id)["workspace"]) == (False, None)
    assert "+1" in desk.text(id, "diff")

    clone = desk.resume(clone, "run: cp a b")
    assert (clone["branch"], desk.saved(clone, "b")) == (f"shadowclone/{id}", "1")
    assert desk.text(id, "log").count("setup: $ echo ready") == 2


def test_a_record_goes_after_30_days_and_its_branch_never(desk):
    clone = desk.finish("run: echo 1 > a")
    id, home = clone["id"], desk.owner.home
    desk.at(clone["updated_at"])
    desk.clock.advance(days=30, seconds=-1)
    desk.tidy()
    assert home.agent_folder(id).exists()

    desk.clock.advance(seconds=1)
    desk.tidy()
    assert desk.refusal("get", id=id)["code"] == "not_found"
    assert list(home.root.rglob(f"*{id}*")) == []
    assert desk.saved(clone, "a") == "1"


def test_what_the_owner_did_in_a_workspace_keeps_it_and_its_record(desk):
    clone = desk.finish("run: echo 1 > a")
    id = clone["id"]
    (desk.workspace(id) / "a").write_text("By hand")
    desk.at(clone["updated_at"])
    desk.clock.advance(days=365)
    desk.tidy()
    assert (desk.clone(id)["state"], "not on its branch" in desk.clone(id)["reason"]) == (
        "done",
        True,
    )

    desk.owner.git(desk.workspace(id), "checkout", "a")
    desk.tidy()
    assert not desk.workspace(id).exists()


def test_an_old_arrival_goes_only_if_its_clone_was_never_stored(desk):
    desk.configure(max_clones=0)
    arrivals = [desk.owner.home.arrival(id) for id in (desk.start("A task"), "aaaaaaaa")]
    for arrival in arrivals:
        arrival.mkdir()
        os.utime(arrival, (0, 0))
    desk.tidy()
    assert [arrival.exists() for arrival in arrivals] == [True, False]


def test_a_waiting_clone_is_never_tidied(desk):
    clone = desk.finish("ask: true", "waiting")
    desk.at(clone["updated_at"])
    desk.clock.advance(days=365)
    desk.park(clone)
    desk.tidy()
    assert desk.workspace(clone["id"]).exists()


@pytest.mark.slow
def test_a_lock_that_cannot_be_opened_ends_neither_the_hub_nor_the_sweep(desk):
    broken, other = desk.finish("run: echo 1 > a"), desk.finish("run: echo 2 > a")
    desk.wait_for_runners()
    desk.site.lock_of(broken["id"]).unlink()
    desk.site.lock_of(broken["id"]).mkdir()
    desk.configure(keep_days=0)
    hub = desk.owner.serve()
    hub.wait_for(f"{broken['id']} was not tidied")
    until(lambda: not desk.workspace(other["id"]).exists())
    assert hub.end() == 0


def test_the_commits_that_a_killed_start_held_are_let_go(desk):
    source = desk.finish("run: echo 1 > a")
    desk.configure(max_clones=0)
    stored, refs = desk.start("Stored", **{"from": source["id"]}), desk.git("for-each-ref")
    trio.run(plan_start, desk.site, desk.parse("start", task="Killed", **{"from": source["id"]}))
    assert desk.git("for-each-ref") != refs
    for left in desk.owner.home.scratch.iterdir():
        os.utime(left, (0, 0))
    desk.tidy()
    assert desk.git("for-each-ref") == refs
    assert list(desk.owner.home.scratch.iterdir()) == [desk.owner.home.arrival(stored)]
