"""The record of each turn, and what a summary derives from a clone's state."""

from shadowclone_hub.clones.records import Delivery, Exchange
from shadowclone_hub.model.results import QuestionKind, Usage
from shadowclone_hub.runner.spending import Spending
from tests.support.puppet import HOLD


def test_each_request_has_a_record_with_its_commits_and_its_report(own_node):
    base = own_node.git("rev-parse", "HEAD")
    clone = own_node.finish("run: echo 1 > a\nsay: One.")
    middle = own_node.git("rev-parse", clone["branch"])
    own_node.resume(clone, "run: echo 2 > b\nsay: Two.")
    tip = own_node.git("rev-parse", clone["branch"])

    first, second = own_node.store.turns.of(clone["id"])
    assert first.start_commit == base
    assert first.end_commit == middle
    assert second.start_commit == middle
    assert second.end_commit == tip
    assert first.report == "One."
    assert second.report == "Two."
    assert first.began_at <= first.ended_at <= second.began_at <= second.ended_at
    messages = own_node.store.messages(clone["id"], Delivery.DELIVERED)
    assert [message.turn for message in messages] == [1, 2]


def test_the_retries_after_a_failed_check_belong_to_one_turn(own_node):
    own_node.register(check="false")
    clone = own_node.finish("run: echo 1 > a", "failed")
    [turn] = own_node.store.turns.of(clone["id"])
    assert not turn.last_check.passed
    assert turn.last_check.commit == turn.end_commit


def test_a_merged_base_is_the_work_of_no_turn(own_node):
    clone = own_node.finish("run: echo 1 > a")
    before = own_node.git("rev-parse", clone["branch"])
    own_node.owner.commit(own_node.repository, {"theirs": "1\n"})
    own_node.call("send", id=clone["id"], base="main", text="run: echo 2 > b")
    own_node.reaches(clone["id"], "done")
    first, second = own_node.store.turns.of(clone["id"])
    assert first.end_commit == before
    assert own_node.git("diff", "--name-only", second.start_commit, second.end_commit) == "b"


def test_a_turn_keeps_what_was_asked_and_who_answered(own_node):
    clone = own_node.answer(own_node.finish("ask: touch a", "waiting"), "yes")
    [turn] = own_node.store.turns.of(clone["id"])
    [exchange] = turn.exchanges
    assert exchange == Exchange(
        QuestionKind.PERMISSION, "touch a", "allow", "the test", id=exchange.id
    )


def test_a_turn_keeps_the_plan_that_was_approved(own_node):
    clone = own_node.finish("say: Paint it red.", "waiting", kind="plan")
    own_node.answer(clone, "approve")
    planning, doing = own_node.store.turns.of(clone["id"])
    assert planning.approved_plan == "Paint it red."
    assert doing.approved_plan is None


def test_a_running_total_counts_once_even_after_it_restarts():
    spending = Spending(meter=Usage(input_tokens=100))
    for tokens in (130, 130, 20):
        spending = spending.after(Usage(input_tokens=tokens), running_total=True)
    assert spending.added == Usage(input_tokens=50)


def test_publish_is_among_the_actions_only_while_it_would_work(own_node):
    id = own_node.finish("run: echo 1 > a")["id"]
    empty = own_node.finish("say: Nothing to do.")["id"]
    assert own_node.listed(id)["actions"] == ["send", "undo", "archive"]
    own_node.register(publish=True)
    assert own_node.listed(id)["actions"] == ["send", "publish", "undo", "archive"]
    assert own_node.listed(empty)["actions"] == ["send", "undo", "archive"]


def test_a_queued_clone_names_the_one_thing_that_it_waits_for(own_node, monkeypatch):
    own_node.configure(max_clones=1)
    own_node.start(HOLD)
    id = own_node.start("say: Hello.")
    assert "free slot" in own_node.listed(id)["reason"]
    assert "disk" not in own_node.listed(id)["reason"]

    monkeypatch.setattr("shadowclone_hub.clones.scheduler.is_low_on_disk", lambda _: True)
    own_node.configure(max_clones=2)
    assert "disk" in own_node.listed(id)["reason"]
    assert "slot" not in own_node.listed(id)["reason"]
