import os

import pytest
import trio

from shadowclone_hub.node.operations.starting import plan_start
from tests.support.waiting import until
from tests.support.warnings import codes


def test_a_workspace_goes_after_its_days_and_a_message_brings_it_back(own_node):
    own_node.register(setup="echo ready >> log")
    clone = own_node.finish(
        "run: echo 1 > a; mkdir -p .git/x/$(yes y/ | head -1100 | tr -d '\\n'); chmod 500 .git/x"
    )
    id = clone["id"]
    own_node.at(clone["updated_at"])
    own_node.clock.advance(days=7, seconds=-1)
    own_node.tidy()
    assert own_node.workspace(id).exists()

    own_node.clock.advance(seconds=1)
    own_node.tidy()
    assert not own_node.workspace(id).exists()
    assert own_node.clone(id)["workspace"] is None
    assert "+1" in own_node.text(id, "diff")

    clone = own_node.resume(clone, "run: cp a b")
    assert clone["branch"] == f"shadowclone/{id}"
    assert own_node.saved(clone, "b") == "1"
    assert own_node.text(id, "log").count("setup: $ echo ready") == 2


def test_after_30_days_a_clone_is_archived_and_loses_only_its_log_and_conversation(own_node):
    clone = own_node.finish("run: echo 1 > a\nsay: Made a.")
    id = clone["id"]
    home = own_node.owner.home
    own_node.at(clone["updated_at"])
    own_node.clock.advance(days=30, seconds=-1)
    own_node.tidy()
    assert home.agent_folder(id).exists()

    own_node.clock.advance(seconds=1)
    own_node.tidy()
    assert own_node.clone(id)["archived"]
    assert own_node.clone(id)["report"] == clone["report"]
    assert own_node.text(id, "log") == ""
    assert not home.agent_folder(id).exists()
    assert own_node.store.ended_in_list() == []
    assert id not in home.ids_with_passing_folders()

    clone = own_node.resume(clone, "run: cp a b")
    assert own_node.saved(clone, "b") == "1"


def test_what_the_owner_did_in_a_workspace_keeps_it_and_its_record(own_node):
    clone = own_node.finish("run: echo 1 > a")
    id = clone["id"]
    (own_node.workspace(id) / "a").write_text("By hand")
    own_node.at(clone["updated_at"])
    own_node.clock.advance(days=365)
    own_node.tidy()
    assert own_node.clone(id)["state"] == "done"
    assert "unsaved" in codes(own_node.clone(id))

    own_node.owner.git(own_node.workspace(id), "checkout", "a")
    own_node.tidy()
    assert not own_node.workspace(id).exists()


def test_an_old_arrival_goes_only_if_its_clone_was_never_stored(own_node):
    own_node.configure(max_clones=0)
    arrivals = [own_node.owner.home.arrival(id) for id in (own_node.start("A task"), "aaaaaaaa")]
    for arrival in arrivals:
        arrival.mkdir()
        os.utime(arrival, (0, 0))
    own_node.tidy()
    assert [arrival.exists() for arrival in arrivals] == [True, False]


def test_a_waiting_clone_is_never_tidied(own_node):
    clone = own_node.finish("ask: true", "waiting")
    own_node.at(clone["updated_at"])
    own_node.clock.advance(days=365)
    own_node.park(clone)
    own_node.tidy()
    assert own_node.workspace(clone["id"]).exists()


@pytest.mark.slow
def test_a_lock_that_cannot_be_opened_ends_neither_the_hub_nor_the_sweep(own_node):
    broken = own_node.finish("run: echo 1 > a")
    other = own_node.finish("run: echo 2 > a")
    own_node.wait_for_runners()
    own_node.context.home.clone_lock(broken["id"]).unlink()
    own_node.context.home.clone_lock(broken["id"]).mkdir()
    own_node.configure(keep_days=0)
    hub = own_node.owner.serve()
    hub.wait_for(f"{broken['id']} was not tidied")
    until(lambda: not own_node.workspace(other["id"]).exists())
    assert hub.end() == 0


def test_the_commits_that_a_killed_start_held_are_let_go(own_node):
    source = own_node.finish("run: echo 1 > a")
    own_node.configure(max_clones=0)
    stored = own_node.start("Stored", **{"from": source["id"]})
    refs = own_node.git("for-each-ref")
    trio.run(
        plan_start,
        own_node.context,
        own_node.parse("start", task="Killed", **{"from": source["id"]}),
    )
    assert own_node.git("for-each-ref") != refs
    for left in own_node.owner.home.scratch.iterdir():
        os.utime(left, (0, 0))
    own_node.tidy()
    assert own_node.git("for-each-ref") == refs
    assert list(own_node.owner.home.scratch.iterdir()) == [own_node.owner.home.arrival(stored)]
