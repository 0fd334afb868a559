"""A waiting clone that has no process."""

import pytest

from tests.support.puppet import HOLD, prompts
from tests.support.waiting import until

TASK = "run: echo 1 > a\nask: echo ran >> n"


@pytest.mark.parametrize("by", ["time", "reboot"])
def test_a_parked_clone_is_saved_and_keeps_its_question(own_node, by):
    clone = own_node.finish(TASK, "waiting")
    id = clone["id"]
    if by == "time":
        own_node.configure(park_minutes=0.001)
    else:
        for process in own_node.owner.processes():
            process.kill()
    until(
        lambda: own_node.clone(id)["branch"] and not own_node.owner.processes(), "it to be parked"
    )
    parked = own_node.clone(id)
    for field in ("state", "questions", "updated_at", "reason"):
        assert parked[field] == clone[field]
    assert own_node.saved(parked, "a") == "1"

    own_node.configure(park_minutes=30, max_clones=0)  # an answer needs no slot
    clone = own_node.answer(parked, "allow")
    assert "has now allowed it" in prompts(own_node, id)[-1]
    assert "n" not in own_node.saved_files(clone)


def test_what_was_allowed_while_parked_is_not_asked_again_but_only_once(own_node):
    clone = own_node.finish(TASK, "waiting")
    own_node.call("send", id=clone["id"], text="ask: echo ran >> n\nask: echo ran >> n")
    until(lambda: not own_node.store.clone(clone["id"]).life.wake, "the runner to notice")
    clone = own_node.answer(own_node.park(clone), "allow", "waiting")
    assert (own_node.workspace(clone["id"]) / "n").read_text() == "ran\n"
    assert own_node.saved(own_node.answer(clone, "deny"), "n") == "ran"


def test_a_denial_with_words_reaches_the_next_process(own_node):
    clone = own_node.answer(own_node.park(own_node.finish(TASK, "waiting")), "Use another file")
    for words in ("Use another file", "has now denied it"):
        assert words in prompts(own_node, clone["id"])[-1]


def test_a_parked_clone_can_be_stopped_or_told_something_else(own_node):
    first, second = (own_node.park(own_node.finish(f"{TASK} # {n}", "waiting")) for n in range(2))
    assert own_node.refusal("archive", id=first["id"])["code"] == "invalid"
    stopped = own_node.call("stop", id=first["id"])["clone"]
    assert stopped["state"] == "stopped"
    assert stopped["questions"] == []
    assert own_node.saved(stopped, "a") == "1"
    told = own_node.resume(second, "run: touch b")
    assert told["questions"] == []
    assert own_node.saved_files(told) == {"README.md", "a", "b"}


def test_a_parked_clone_takes_no_slot_and_is_listed_first(own_node):
    own_node.configure(max_clones=1)
    parked = own_node.park(own_node.finish(TASK, "waiting"))
    assert own_node.call("list")["nodes"][0]["free_slots"] == 1
    working = own_node.start(HOLD)
    assert [clone["id"] for clone in own_node.call("list")["clones"]] == [parked["id"], working]
