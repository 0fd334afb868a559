"""`run`, a review and comments, through the two tools, with the work on a joined node."""

import pytest

from tests.clones.talking.test_reviews import FINDING, WORK, block, says
from tests.support.puppet import HOLD, prompts, set_up_puppet
from tests.support.waiting import until


@pytest.mark.slow
def test_work_on_a_joined_node_is_tried_reviewed_elsewhere_and_commented_on(fleet):
    desk, laptop, phone = fleet.desk, fleet.laptop, fleet.phone
    set_up_puppet(desk.owner, f"--always={says(block([FINDING]))}", name="critic")
    until(lambda: "critic" in phone.wait_for_node("desk")["agents"], "the hub to list it")
    id = phone.reaches(phone.start(WORK, node="laptop"), "done")["id"]
    phone.call("run", id=id, command="tail -1 numbers")
    assert phone.call("run", id=id, command="tail -1 numbers")["repeated"]
    assert phone.reaches(id, "done")["run"]["output"] == "5\n"

    phone.call("send", id=id, text=HOLD)
    laptop.wait_for_file(id, "holding")
    started = phone.call("start", kind="review", node="desk", **{"from": id})
    review = phone.reaches(started["clone"]["id"], "done")
    assert review["agent"] == "critic"
    assert review["findings"] == [FINDING]
    assert (desk.workspace(review["id"]) / "numbers").exists()

    phone.call("send", id=id, comments=review["findings"])
    (laptop.workspace(id) / "go").touch()
    phone.reaches(id, "done")
    assert "> 2 | 2" in prompts(laptop, id)[-1]
