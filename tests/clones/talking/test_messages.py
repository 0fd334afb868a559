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
from tests.support.warnings import codes


def test_an_agent_that_cannot_load_is_told_the_task_and_its_last_report(own_node):
    set_up_puppet(own_node.owner, "--forgetful")
    clone = own_node.resume(
        own_node.finish("Paint it. say: no\nsay: I painted."), "Now varnish it."
    )
    for words in ("Paint it.", "last report was:\n> I painted.", "Now varnish it."):
        assert words in prompts(own_node, clone["id"])[-1]
    assert "recap" in codes(clone)


def test_a_message_that_arrived_unconfirmed_is_not_given_again(own_node):
    clone = own_node.finish("Only once.\nexit: 1", "failed")
    own_node.resume(clone, "say: Go on.")
    assert prompts(own_node, clone["id"]) == ["Only once.\nexit: 1", "say: Go on."]


def test_a_message_follows_the_repository_as_it_is_registered_now(own_node):
    own_node.register(mode=Mode.UNRESTRICTED)
    clone = own_node.finish("ask: true")
    own_node.register(mode=Mode.ASK)
    clone = own_node.answer(own_node.resume(clone, "ask: true", "waiting"), "deny")
    own_node.owner.run("repo", "remove", "project")
    assert (
        "no longer registered" in own_node.refusal("send", id=clone["id"], text="More")["message"]
    )


@pytest.mark.parametrize("end", ["failed", "interrupted"])
def test_an_unread_message_does_not_hide_a_bad_end(own_node, end):
    id = own_node.start(f"{HOLD}\nfail: The sky fell")
    own_node.wait_for_file(id, "holding")
    own_node.call("send", id=id, text="run: touch read")
    until(lambda: not own_node.store.clone(id).life.wake, "the runner to notice")
    if end == "failed":
        (own_node.workspace(id) / "go").touch()
    else:
        own_node.kill_runner(id)
    clone = own_node.reaches(id, end)
    assert [message["delivered"] for message in clone["messages"]] == [False]
    assert "read" in own_node.saved_files(own_node.resume(clone, "say: Go on."))


def test_a_message_that_a_dying_runner_never_noticed_starts_another(own_node):
    id = own_node.start(HOLD)
    own_node.wait_for_file(id, "holding")
    [runner] = own_node.runners(id)
    until(lambda: own_node.clone(id)["activity"].startswith("$ "), "the runner to fall idle")
    with own_node.db.transaction():  # so that it is not frozen inside one of its own
        runner.suspend()
    own_node.call("send", id=id, text="run: touch read")
    own_node.kill_runner(id)
    assert "read" in own_node.saved_files(own_node.reaches(id, "done"))


def launched(own_node):
    """A working clone whose runner the test plays."""
    own_node.configure(max_clones=0)
    id = own_node.start("A task")
    own_node.store.apply(id, Launched())
    return id, own_node.store


def test_a_message_right_after_a_stop_is_kept_from_the_dying_agent(own_node):
    id, store = launched(own_node)
    writes.stop(own_node.context, id)
    writes.send(own_node.context, Send(id=id, text="Another way"), "the test")
    assert store.hand_over(id) == []
    store.finish(id, Ending(State.STOPPED))
    assert store.clone(id).state == "queued"


@pytest.mark.parametrize("end", ["done", "failed", "limited", "waiting"])
def test_a_message_and_then_a_stop_just_as_the_turn_ends_leave_it_stopped(own_node, end):
    id, store = launched(own_node)
    store.hand_over(id)
    writes.send(own_node.context, Send(id=id, text="More"), "the test")
    writes.stop(own_node.context, id)
    store.finish(id, Ending(State(end), may_pass=True))
    assert store.clone(id).state == "stopped"
    assert store.clone(id).life.resume_at is None


def test_unread_messages_are_bounded(own_node):
    own_node.configure(max_clones=0)
    id = own_node.start("The task")
    for number in range(MOST_UNREAD_MESSAGES - 1):
        own_node.call("send", id=id, text=f"Message {number}")
    assert own_node.refusal("send", id=id, text="One more")["code"] == "limit"
