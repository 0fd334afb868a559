"""A waiting clone that has no process."""

import pytest

from tests.support.puppet import HOLD, prompts
from tests.support.waiting import until

TASK = "run: echo 1 > a\nask: echo ran >> n"


@pytest.mark.parametrize("by", ["time", "reboot"])
def test_a_parked_clone_is_saved_and_keeps_its_question(desk, by):
    clone = desk.finish(TASK, "waiting")
    id = clone["id"]
    if by == "time":
        desk.configure(park_minutes=0.001)
    else:
        for process in desk.owner.processes():
            process.kill()
    until(lambda: desk.clone(id)["branch"] and not desk.owner.processes(), "it to be parked")
    parked = desk.clone(id)
    for field in ("state", "questions", "updated_at", "reason"):
        assert parked[field] == clone[field]
    assert desk.saved(parked, "a") == "1"

    desk.configure(park_minutes=30, max_clones=0)  # an answer needs no slot
    clone = desk.answer(parked, "allow")
    assert "has now allowed it" in prompts(desk, id)[-1]
    assert "n" not in desk.saved_files(clone)


def test_what_was_allowed_while_parked_is_not_asked_again_but_only_once(desk):
    clone = desk.finish(TASK, "waiting")
    desk.call("send", id=clone["id"], text="ask: echo ran >> n\nask: echo ran >> n")
    until(lambda: not desk.store.clone(clone["id"]).wake, "the runner to notice")
    clone = desk.answer(desk.park(clone), "allow", "waiting")
    assert (desk.workspace(clone["id"]) / "n").read_text() == "ran\n"
    assert desk.saved(desk.answer(clone, "deny"), "n") == "ran"


def test_a_denial_with_words_reaches_the_next_process(desk):
    clone = desk.answer(desk.park(desk.finish(TASK, "waiting")), "Use another file")
    for words in ("Use another file", "has now denied it"):
        assert words in prompts(desk, clone["id"])[-1]


def test_a_parked_clone_can_be_stopped_or_told_something_else(desk):
    first, second = (desk.park(desk.finish(f"{TASK} # {n}", "waiting")) for n in range(2))
    assert desk.refusal("archive", id=first["id"])["code"] == "invalid"
    stopped = desk.call("stop", id=first["id"])["clone"]
    assert (stopped["state"], stopped["questions"], desk.saved(stopped, "a")) == (
        "stopped",
        [],
        "1",
    )
    told = desk.resume(second, "run: touch b")
    assert (told["questions"], desk.saved_files(told)) == ([], {"README.md", "a", "b"})


def test_a_parked_clone_takes_no_slot_and_is_listed_first(desk):
    desk.configure(max_clones=1)
    parked = desk.park(desk.finish(TASK, "waiting"))
    assert desk.call("list")["nodes"][0]["free_slots"] == 1
    working = desk.start(HOLD)
    assert [clone["id"] for clone in desk.call("list")["clones"]] == [parked["id"], working]
