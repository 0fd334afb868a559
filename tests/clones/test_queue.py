"""Starting: the queue, its limits, and what a start refuses."""

import attrs
import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.clock import FakeClock
from tests.support.puppet import HOLD
from tests.support.waiting import until


def states(desk):
    return {clone["id"]: clone["state"] for clone in desk.call("list")["clones"]}


def test_the_queue_moves_oldest_first_with_no_hub(desk):
    desk.configure(max_clones=1)
    order = desk.owner.user_home / "order"
    ids = [desk.start(HOLD), *(desk.start(f"run: echo {n} >> {order}") for n in range(3))]
    assert [states(desk)[id] for id in ids] == ["working", "queued", "queued", "queued"]
    assert desk.call("list")["nodes"][0]["free_slots"] == 0
    assert desk.call("stop", id=ids[2])["clone"]["state"] == "stopped"
    desk.wait_for_file(ids[0], "holding")
    (desk.workspace(ids[0]) / "go").touch()
    until(lambda: order.exists() and order.read_text() == "0\n2\n")

    desk.resume({"id": ids[2]}, "say: After all.")
    assert order.read_text() == "0\n2\n1\n"


def test_a_waiting_clone_holds_no_slot_and_goes_on_above_the_limit(desk):
    desk.configure(max_clones=1)
    asking, holding = desk.start("ask: touch allowed"), desk.start(HOLD)
    clone = desk.reaches(asking, "waiting")
    desk.wait_for_file(holding, "holding")
    assert list(states(desk)) == [asking, holding]
    answered = desk.call("answer", id=asking, question=clone["questions"][0]["id"], text="ALLOW")
    assert (answered["clone"]["state"], answered["clone"]["questions"]) in [
        ("working", []),
        ("done", []),
    ]
    assert "allowed" in desk.saved_files(desk.reaches(asking, "done"))
    assert states(desk)[holding] == "working"


def test_a_queued_clone_takes_the_mode_of_the_moment_that_it_starts(desk):
    desk.configure(max_clones=0)
    desk.register(mode=Mode.UNRESTRICTED)
    id = desk.start("ask: true")
    desk.owner.run("repo", "add", desk.repository, "--mode", "ask", "--name", "renamed")
    desk.configure(max_clones=1)
    assert desk.reaches(id, "waiting")["repository"] == "renamed"


def test_another_repository_of_the_same_name_gets_none_of_its_work(desk):
    clone = desk.finish("run: echo 1 > a")
    desk.register(desk.owner.repository("other", {"other": "x"}))
    assert "another repository" in desk.resume(clone, "run: echo 2 > a", "failed")["reason"]
    assert desk.git("branch") == "* main"


def test_a_lock_that_cannot_be_opened_holds_up_no_other_clone(desk, caplog):
    holding = desk.start(HOLD)
    desk.wait_for_file(holding, "holding")
    (lock := desk.site.lock_of(holding)).rename(aside := lock.with_name("aside"))
    lock.symlink_to(lock.name)
    desk.finish("say: Done.")
    assert (states(desk)[holding], holding in caplog.text) == ("working", True)
    until(lambda: len(desk.owner.runners()) == 1)
    aside.replace(lock)
    (desk.owner.home.logs / "runners.log").unlink()  # the other runner has named it too


def test_the_daily_limit_at_and_just_past(desk):
    desk.clock = FakeClock()
    desk.configure(daily_clones=2, max_clones=0)
    desk.start("One"), desk.start("Two")
    refusal = desk.refusal("start", task="Three")
    assert (refusal["code"], len(states(desk))) == ("limit", 2)
    assert "daily-clones" in refusal["message"]
    desk.clock.advance(days=1)
    desk.start("Three")


@pytest.mark.parametrize(
    ("arguments", "code", "choice"),
    [
        ({"repository": "/etc"}, "not_found", "project"),
        ({"agent": "nobody"}, "not_found", "puppet"),
        ({"agent": "claude"}, "not_found", "not on PATH"),
        ({"model": "--settings=x"}, "invalid", "model"),
    ],
)
def test_a_mistaken_start_names_the_choices(desk, arguments, code, choice):
    refusal = desk.refusal("start", task="say: Hi", **arguments)
    assert (refusal["code"], states(desk)) == (code, {})
    assert choice in refusal["message"]


def test_a_forks_clone_that_lost_its_sandbox_while_queued_stays_confined(desk):
    desk.configure(max_clones=0)
    id = desk.start("run: touch ran")
    confined = attrs.evolve(desk.store.clone(id).repository, mode=Mode.SANDBOXED)
    desk.store.update(id, from_fork=True, repository=confined)
    desk.configure(max_clones=1)
    clone = desk.reaches(id, "failed")
    assert (clone["mode"], "--mode sandboxed" in clone["reason"]) == ("sandboxed", True)
    assert not desk.workspace(id).exists()


def test_a_lock_that_cannot_be_opened_holds_up_only_its_own_clone(desk):
    desk.configure(max_clones=0)
    broken = desk.start("say: One")
    desk.site.lock_of(broken).mkdir()
    desk.configure(max_clones=2)
    assert (desk.finish("say: Two")["report"], states(desk)[broken]) == ("Two", "queued")
    errors = desk.owner.home.logs / "runners.log"
    until(lambda: not desk.runners(), "the runner to leave")
    assert f"{broken} was not started" in errors.read_text()
    errors.unlink()
