"""Starting: the queue, its limits, and what a start refuses."""

import attrs
import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.clock import FakeClock
from tests.support.puppet import HOLD
from tests.support.waiting import until


def states(own_node):
    return {clone["id"]: clone["state"] for clone in own_node.call("list")["clones"]}


def test_the_queue_moves_oldest_first_with_no_hub(own_node):
    own_node.configure(max_clones=1)
    order = own_node.owner.user_home / "order"
    ids = [own_node.start(HOLD), *(own_node.start(f"run: echo {n} >> {order}") for n in range(3))]
    assert [states(own_node)[id] for id in ids] == ["working", "queued", "queued", "queued"]
    assert own_node.call("list")["nodes"][0]["free_slots"] == 0
    assert own_node.call("stop", id=ids[2])["clone"]["state"] == "stopped"
    own_node.wait_for_file(ids[0], "holding")
    (own_node.workspace(ids[0]) / "go").touch()
    until(lambda: order.exists() and order.read_text() == "0\n2\n")

    own_node.resume({"id": ids[2]}, "say: After all.")
    assert order.read_text() == "0\n2\n1\n"


def test_a_waiting_clone_holds_no_slot_and_goes_on_above_the_limit(own_node):
    own_node.configure(max_clones=1)
    asking = own_node.start("ask: touch allowed")
    holding = own_node.start(HOLD)
    clone = own_node.reaches(asking, "waiting")
    own_node.wait_for_file(holding, "holding")
    assert list(states(own_node)) == [asking, holding]
    answered = own_node.call(
        "answer", id=asking, question=clone["questions"][0]["id"], text="ALLOW"
    )
    assert answered["clone"]["state"] in ("working", "done")
    assert answered["clone"]["questions"] == []
    assert "allowed" in own_node.saved_files(own_node.reaches(asking, "done"))
    assert states(own_node)[holding] == "working"


def test_a_queued_clone_takes_the_mode_of_the_moment_that_it_starts(own_node):
    own_node.configure(max_clones=0)
    own_node.register(mode=Mode.UNRESTRICTED)
    id = own_node.start("ask: true")
    own_node.owner.run("repo", "add", own_node.repository, "--mode", "ask", "--name", "renamed")
    own_node.configure(max_clones=1)
    assert own_node.reaches(id, "waiting")["repository"] == "renamed"


def test_another_repository_of_the_same_name_gets_none_of_its_work(own_node):
    clone = own_node.finish("run: echo 1 > a")
    own_node.register(own_node.owner.repository("other", {"other": "x"}))
    assert "another repository" in own_node.resume(clone, "run: echo 2 > a", "failed")["reason"]
    assert own_node.git("branch") == "* main"


def test_a_lock_that_cannot_be_opened_holds_up_no_other_clone(own_node, caplog):
    holding = own_node.start(HOLD)
    own_node.wait_for_file(holding, "holding")
    (lock := own_node.context.home.clone_lock(holding)).rename(aside := lock.with_name("aside"))
    lock.symlink_to(lock.name)
    own_node.finish("say: Done.")
    assert states(own_node)[holding] == "working"
    assert holding in caplog.text
    until(lambda: len(own_node.owner.runners()) == 1)
    aside.replace(lock)
    (own_node.owner.home.logs / "runners.log").unlink()  # the other runner has named it too


def test_the_daily_limit_at_and_just_past(own_node):
    own_node.clock = FakeClock()
    own_node.configure(daily_clones=2, max_clones=0)
    own_node.start("One"), own_node.start("Two")
    refusal = own_node.refusal("start", task="Three")
    assert refusal["code"] == "limit"
    assert len(states(own_node)) == 2
    assert "daily-clones" in refusal["message"]
    own_node.clock.advance(days=1)
    own_node.start("Three")


@pytest.mark.parametrize(
    ("arguments", "code", "choice"),
    [
        ({"repository": "/etc"}, "not_found", "project"),
        ({"agent": "nobody"}, "not_found", "puppet"),
        ({"agent": "claude"}, "not_found", "not on PATH"),
        ({"model": "--settings=x"}, "invalid", "model"),
    ],
)
def test_a_mistaken_start_names_the_choices(own_node, arguments, code, choice):
    refusal = own_node.refusal("start", task="say: Hi", **arguments)
    assert refusal["code"] == code
    assert states(own_node) == {}
    assert choice in refusal["message"]


def test_a_forks_clone_that_lost_its_sandbox_while_queued_stays_confined(own_node):
    own_node.configure(max_clones=0)
    id = own_node.start("run: touch ran")
    confined = attrs.evolve(own_node.store.clone(id).repository, mode=Mode.SANDBOXED)
    with own_node.store.editing(id) as clone:
        clone.request.from_fork = True
        clone.request.repository = confined
    own_node.configure(max_clones=1)
    clone = own_node.reaches(id, "failed")
    assert clone["mode"] == "sandboxed"
    assert "--mode sandboxed" in clone["reason"]
    assert not own_node.workspace(id).exists()


def test_a_lock_that_cannot_be_opened_holds_up_only_its_own_clone(own_node):
    own_node.configure(max_clones=0)
    broken = own_node.start("say: One")
    own_node.context.home.clone_lock(broken).mkdir()
    own_node.configure(max_clones=2)
    assert own_node.finish("say: Two")["report"] == "Two"
    assert states(own_node)[broken] == "queued"
    errors = own_node.owner.home.logs / "runners.log"
    until(lambda: not own_node.runners(), "the runner to leave")
    assert f"{broken} was not started" in errors.read_text()
    errors.unlink()
