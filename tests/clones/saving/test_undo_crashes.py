"""An undo's runner is killed or stopped at seeded random moments."""

import contextlib
import random
import time

import psutil
import pytest

from shadowclone_hub.node.operations import undoing
from tests.clones.saving.test_undo import tip, turns, two_turns
from tests.support.waiting import until

SEED = 20_270_102
ROUNDS = 4


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(undoing, "_WAIT_SECONDS", 0)


def holds_turn(own_node, clone, number):
    record = turns(own_node, clone)
    assert [turn["undone"] for turn in record] == [False, number == 1]
    assert tip(own_node, clone) == record[number - 1]["commit"]
    workspace = own_node.workspace(clone["id"])
    assert own_node.owner.git(workspace, "rev-parse", "HEAD") == tip(own_node, clone)
    assert own_node.owner.git(workspace, "status", "--porcelain") == ""


def kill_after(own_node, id, programs):
    """Kill the runner once it was seen to start so many programs. False if it ended first."""
    [runner] = until(lambda: own_node.runners(id))[:1]
    seen = set()
    with contextlib.suppress(psutil.Error):
        while runner.status() != psutil.STATUS_ZOMBIE:
            seen.update(child.pid for child in runner.children())
            if len(seen) >= programs:
                runner.kill()
                return True
            time.sleep(0.002)
    return False


@pytest.mark.slow
def test_a_kill_at_any_step_loses_nothing_and_the_undo_ends(own_node):
    chance = random.Random(SEED)
    clone = two_turns(own_node)
    kills = 0
    for round in range(ROUNDS):
        own_node.wait_for_runners()
        until(lambda: not own_node.runners(clone["id"]))
        number = 1 + round % 2
        own_node.call("undo", id=clone["id"], turn=number)
        kills += kill_after(own_node, clone["id"], round * 9 + chance.randrange(9))
        assert own_node.reaches(clone["id"], "done")["warnings"] == []
        holds_turn(own_node, clone, number)
    assert kills


def test_an_undo_that_is_stopped_before_its_job_begins_still_holds(own_node):
    own_node.configure(max_clones=1)
    clone = two_turns(own_node)
    other = own_node.start("run: sleep 100")
    assert own_node.call("undo", id=clone["id"])["clone"]["state"] == "queued"
    own_node.call("stop", id=clone["id"])
    assert own_node.clone(clone["id"])["state"] == "stopped"
    holds_turn(own_node, clone, 1)
    own_node.call("stop", id=other)
