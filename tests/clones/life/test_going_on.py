"""Resuming by itself, and going on with another agent."""

import pytest
import trio

from shadowclone_hub.clones.recap import as_inherited, recap_of
from shadowclone_hub.clones.records import PULL_REQUEST, Delivery, StoredMessage
from shadowclone_hub.model.quoting import quote_data
from tests.support.puppet import HOLD, prompts, set_up_puppet
from tests.support.waiting import until
from tests.support.warnings import warning_text

OVERLOADED = "fail: The model is overloaded (529)"


def interrupted(own_node):
    id = own_node.start(HOLD)
    own_node.wait_for_file(id, "holding")
    own_node.kill_runner(id)
    return own_node.reaches(id, "interrupted")


def test_an_interrupted_clone_goes_on_at_its_time_and_is_told_why(own_node):
    clone = interrupted(own_node)
    assert clone["resume_at"] in clone["reason"]
    own_node.at(clone["resume_at"]).advance(seconds=-1)
    own_node.upkeep()
    own_node.clock.advance(seconds=1)
    assert own_node.clone(clone["id"])["state"] == "interrupted"  # a mere command wakes nothing
    own_node.upkeep()
    clone = own_node.reaches(clone["id"], "done")
    assert clone["resume_at"] is None
    assert "may have half run" in prompts(own_node, clone["id"])[1]


@pytest.mark.slow
def test_a_running_hub_resumes_by_itself(own_node):
    clone = own_node.finish(OVERLOADED, "failed")
    own_node.owner.serve()
    own_node.set_time(clone["id"], "resume_at", own_node.clock())
    until(lambda: own_node.clone(clone["id"])["state"] == "done")


@pytest.mark.parametrize("cancel", ["stop", "archive", "stop all", "setting"])
def test_what_cancels_resuming(own_node, cancel):
    clone = own_node.finish(OVERLOADED, "failed")
    if cancel == "setting":
        own_node.configure(resume=False)
    elif cancel == "stop all":
        assert trio.run(own_node.node.stop_all, "the test") == []
    else:
        own_node.call(cancel, id=clone["id"])
    own_node.at(clone["resume_at"])
    own_node.upkeep()
    clone = own_node.clone(clone["id"])
    assert clone["state"] == "failed"
    assert clone["resume_at"] is None
    assert "by itself" not in clone["reason"]


def test_an_error_that_does_not_pass_is_tried_three_times(own_node):
    set_up_puppet(own_node.owner, f"--always={OVERLOADED}")
    clone = own_node.finish("A task", "failed")
    while clone["resume_at"]:
        own_node.at(clone["resume_at"])
        own_node.upkeep()
        clone = own_node.reaches(clone["id"], "failed")
    assert len(prompts(own_node, clone["id"])) == 1 + 3
    assert own_node.resume(clone, "Again", "failed")["resume_at"]


def test_another_agent_takes_the_same_clone_over_from_a_recap(own_node):
    set_up_puppet(own_node.owner, name="second")
    clone = own_node.finish("Paint it.\nrun: echo 1 > wall\nsay: One coat.")
    clone = own_node.resume(clone, "In blue.\nsay: Two coats.")
    assert own_node.refusal("send", id=clone["id"], agent="nobody")["code"] == "not_found"
    sent = own_node.call("send", id=clone["id"], agent="second", text="run: cp wall door")
    assert sent["clone"]["agent"] == "second"
    clone = own_node.reaches(clone["id"], "done")
    assert clone["agent"] == "second"
    assert own_node.saved(clone, "door") == "1"
    for words in ("Paint it.", "In blue.", "One coat.", "Two coats.", "work so far", "wall"):
        assert words in prompts(own_node, clone["id"])[-1]


def test_a_recap_that_is_cut_keeps_a_strangers_words_fenced(own_node):
    own_node.configure(max_clones=0)
    id = own_node.start("A task")
    log = quote_data("A stranger's words. " * 5000)
    own_node.store.post(StoredMessage(clone_id=id, text=log, caller=PULL_REQUEST))
    for message in own_node.store.messages(id, Delivery.PENDING):
        own_node.store.set_delivery(message.id, Delivery.DELIVERED)
    recap = recap_of(own_node.context, own_node.store.clone(id), None)
    assert recap.endswith(log.splitlines()[-1])
    assert "owner" not in recap
    assert as_inherited(log[-80_000:]) == log[-80_000:]
    assert as_inherited(log[-80_001:]).endswith(quote_data(log[-80_000:]))


def test_a_switch_during_a_turn_waits_for_the_next(own_node):
    set_up_puppet(own_node.owner, "--always=run: touch by-second", name="second")
    id = own_node.start(HOLD)
    own_node.wait_for_file(id, "holding")
    own_node.call("send", id=id, agent="second", text="run: touch asked")
    (own_node.workspace(id) / "go").touch()
    assert {"by-second", "asked"} <= own_node.saved_files(own_node.reaches(id, "done"))
    assert len(prompts(own_node, id)) == 2


def test_the_fallback_takes_over_at_a_usage_limit_and_only_once(own_node):
    set_up_puppet(own_node.owner, "--always=run: cp a b", name="second")
    own_node.register(fallback="second")
    clone = own_node.finish("run: echo 1 > a\nfail: Usage limit reached")
    assert clone["agent"] == "second"
    assert own_node.saved(clone, "b") == "1"
    assert "second" in warning_text(clone, "fallback")
    assert own_node.resume(clone, "fail: Usage limit reached", "limited")["agent"] == "second"


def test_a_fallback_that_is_not_installed_is_named(own_node):
    own_node.register(fallback="codex")
    clone = own_node.finish("fail: Usage limit reached", "limited")
    assert clone["agent"] == "puppet"
    assert "codex" in warning_text(clone, "fallback")
