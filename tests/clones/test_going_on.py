"""Resuming by itself, and going on with another agent."""

import pytest
import trio

from shadowclone_hub.clones.recap import as_inherited, recap_of
from shadowclone_hub.clones.records import PULL_REQUEST, Delivery, StoredMessage
from shadowclone_hub.model.quoting import fence
from tests.support.puppet import HOLD, prompts, set_up_puppet
from tests.support.waiting import until

OVERLOADED = "fail: The model is overloaded (529)"


def interrupted(desk):
    id = desk.start(HOLD)
    desk.wait_for_file(id, "holding")
    desk.kill_runner(id)
    return desk.reaches(id, "interrupted")


def test_an_interrupted_clone_goes_on_at_its_time_and_is_told_why(desk):
    clone = interrupted(desk)
    assert clone["resume_at"] in clone["reason"]
    desk.at(clone["resume_at"]).advance(seconds=-1)
    desk.upkeep()
    desk.clock.advance(seconds=1)
    assert desk.clone(clone["id"])["state"] == "interrupted"  # a mere command wakes nothing
    desk.upkeep()
    clone = desk.reaches(clone["id"], "done")
    assert clone["resume_at"] is None
    assert "may have half run" in prompts(desk, clone["id"])[1]


@pytest.mark.slow
def test_a_running_hub_resumes_by_itself(desk):
    clone = desk.finish(OVERLOADED, "failed")
    desk.owner.serve()
    desk.store.update(clone["id"], resume_at=desk.clock())
    until(lambda: desk.clone(clone["id"])["state"] == "done")


@pytest.mark.parametrize("cancel", ["stop", "archive", "stop all", "setting"])
def test_what_cancels_resuming(desk, cancel):
    clone = desk.finish(OVERLOADED, "failed")
    if cancel == "setting":
        desk.configure(resume=False)
    elif cancel == "stop all":
        assert trio.run(desk.node.stop_all, "the test") == []
    else:
        desk.call(cancel, id=clone["id"])
    desk.at(clone["resume_at"])
    desk.upkeep()
    clone = desk.clone(clone["id"])
    assert (clone["state"], clone["resume_at"]) == ("failed", None)
    assert "by itself" not in clone["reason"]


def test_an_error_that_does_not_pass_is_tried_three_times(desk):
    set_up_puppet(desk.owner, f"--always={OVERLOADED}")
    clone = desk.finish("A task", "failed")
    while clone["resume_at"]:
        desk.at(clone["resume_at"])
        desk.upkeep()
        clone = desk.reaches(clone["id"], "failed")
    assert len(prompts(desk, clone["id"])) == 1 + 3
    assert desk.resume(clone, "Again", "failed")["resume_at"]


def test_another_agent_takes_the_same_clone_over_from_a_recap(desk):
    set_up_puppet(desk.owner, name="second")
    clone = desk.finish("Paint it.\nrun: echo 1 > wall\nsay: One coat.")
    clone = desk.resume(clone, "In blue.\nsay: Two coats.")
    assert desk.refusal("send", id=clone["id"], agent="nobody")["code"] == "not_found"
    sent = desk.call("send", id=clone["id"], agent="second", text="run: cp wall door")
    assert sent["clone"]["agent"] == "second"
    clone = desk.reaches(clone["id"], "done")
    assert (clone["agent"], desk.saved(clone, "door")) == ("second", "1")
    for words in ("Paint it.", "In blue.", "One coat.", "Two coats.", "work so far", "wall"):
        assert words in prompts(desk, clone["id"])[-1]


def test_a_recap_that_is_cut_keeps_a_strangers_words_fenced(desk):
    desk.configure(max_clones=0)
    id, log = desk.start("A task"), fence("A stranger's words. " * 5000)
    desk.store.post(StoredMessage(clone_id=id, text=log, caller=PULL_REQUEST))
    for message in desk.store.messages(id, Delivery.PENDING):
        desk.store.mark(message.id, Delivery.DELIVERED)
    recap = recap_of(desk.site, desk.store.clone(id), None)
    assert (recap.endswith(log.splitlines()[-1]), "owner" in recap) == (True, False)
    assert as_inherited(log[-80_000:]) == log[-80_000:]
    assert as_inherited(log[-80_001:]).endswith(fence(log[-80_000:]))


def test_a_switch_during_a_turn_waits_for_the_next(desk):
    set_up_puppet(desk.owner, "--always=run: touch by-second", name="second")
    id = desk.start(HOLD)
    desk.wait_for_file(id, "holding")
    desk.call("send", id=id, agent="second", text="run: touch asked")
    (desk.workspace(id) / "go").touch()
    assert {"by-second", "asked"} <= desk.saved_files(desk.reaches(id, "done"))
    assert len(prompts(desk, id)) == 2


def test_the_fallback_takes_over_at_a_usage_limit_and_only_once(desk):
    set_up_puppet(desk.owner, "--always=run: cp a b", name="second")
    desk.register(fallback="second")
    clone = desk.finish("run: echo 1 > a\nfail: Usage limit reached")
    assert (clone["agent"], desk.saved(clone, "b")) == ("second", "1")
    assert "second took over" in clone["reason"]
    assert desk.resume(clone, "fail: Usage limit reached", "limited")["agent"] == "second"


def test_a_fallback_that_is_not_installed_is_named(desk):
    desk.register(fallback="codex")
    reason = desk.finish("fail: Usage limit reached", "limited")["reason"]
    assert "fallback, codex, is not installed" in reason
