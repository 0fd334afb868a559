"""Each message reaches the agent once, whatever becomes of its runner."""

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.clones.states import Ending, Launched
from shadowclone_hub.model.calls import Send
from shadowclone_hub.model.results import State
from shadowclone_hub.node.operations import writes
from shadowclone_hub.node.operations.writes import MOST_UNREAD_MESSAGES
from tests.support.puppet import HOLD, prompts, set_up_puppet
from tests.support.waiting import until


def test_an_agent_that_cannot_load_is_told_the_task_and_its_last_report(desk):
    set_up_puppet(desk.owner, "--forgetful")
    clone = desk.resume(desk.finish("Paint it. say: no\nsay: I painted."), "Now varnish it.")
    for words in ("Paint it.", "last report was:\n> I painted.", "Now varnish it."):
        assert words in prompts(desk, clone["id"])[-1]
    assert "conversation was lost" in clone["reason"]


def test_a_message_that_arrived_unconfirmed_is_not_given_again(desk):
    clone = desk.finish("Only once.\nexit: 1", "failed")
    desk.resume(clone, "say: Go on.")
    assert prompts(desk, clone["id"]) == ["Only once.\nexit: 1", "say: Go on."]


def test_a_message_follows_the_repository_as_it_is_registered_now(desk):
    desk.register(mode=Mode.UNRESTRICTED)
    clone = desk.finish("ask: true")
    desk.register(mode=Mode.ASK)
    clone = desk.answer(desk.resume(clone, "ask: true", "waiting"), "deny")
    desk.owner.run("repo", "remove", "project")
    assert "no longer registered" in desk.refusal("send", id=clone["id"], text="More")["message"]


@pytest.mark.parametrize("end", ["failed", "interrupted"])
def test_an_unread_message_does_not_hide_a_bad_end(desk, end):
    id = desk.start(f"{HOLD}\nfail: The sky fell")
    desk.wait_for_file(id, "holding")
    desk.call("send", id=id, text="run: touch read")
    until(lambda: not desk.store.clone(id).wake, "the runner to notice")
    if end == "failed":
        (desk.workspace(id) / "go").touch()
    else:
        desk.kill_runner(id)
    clone = desk.reaches(id, end)
    assert [message["delivered"] for message in clone["messages"]] == [False]
    assert "read" in desk.saved_files(desk.resume(clone, "say: Go on."))


def test_a_message_that_a_dying_runner_never_noticed_starts_another(desk):
    id = desk.start(HOLD)
    desk.wait_for_file(id, "holding")
    [runner] = desk.runners(id)
    until(lambda: desk.clone(id)["activity"].startswith("$ "), "the runner to fall idle")
    with desk.db.transaction():  # so that it is not frozen inside one of its own
        runner.suspend()
    desk.call("send", id=id, text="run: touch read")
    desk.kill_runner(id)
    assert "read" in desk.saved_files(desk.reaches(id, "done"))


def launched(desk):
    """A working clone whose runner the test plays."""
    desk.configure(max_clones=0)
    id = desk.start("A task")
    desk.store.apply(id, Launched())
    return id, desk.store


def test_a_message_right_after_a_stop_is_kept_from_the_dying_agent(desk):
    id, store = launched(desk)
    writes.stop(desk.site, id)
    writes.send(desk.site, Send(id=id, text="Another way"), "the test")
    assert store.hand_over(id) == []
    store.finish(id, Ending(State.STOPPED))
    assert store.clone(id).state == "queued"


@pytest.mark.parametrize("end", ["done", "failed", "limited", "waiting"])
def test_a_message_and_then_a_stop_just_as_the_turn_ends_leave_it_stopped(desk, end):
    id, store = launched(desk)
    store.hand_over(id)
    writes.send(desk.site, Send(id=id, text="More"), "the test")
    writes.stop(desk.site, id)
    store.finish(id, Ending(State(end), may_pass=True))
    assert (store.clone(id).state, store.clone(id).resume_at) == ("stopped", None)


def test_unread_messages_are_bounded(desk):
    desk.configure(max_clones=0)
    id = desk.start("The task")
    for number in range(MOST_UNREAD_MESSAGES - 1):
        desk.call("send", id=id, text=f"Message {number}")
    assert desk.refusal("send", id=id, text="One more")["code"] == "limit"
