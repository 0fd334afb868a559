"""A node's smaller limits, each at it and past it."""

from datetime import UTC, datetime, timedelta

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.clones import schedules, turns
from shadowclone_hub.clones.recap import recap_of
from shadowclone_hub.clones.records import Delivery, Exchange
from shadowclone_hub.clones.spent import spent_by
from shadowclone_hub.model.results import MOST_SPENT, QuestionKind, Usage
from shadowclone_hub.model.sizes import CUT
from shadowclone_hub.runner.jobs.merge import MOST_ROUNDS
from tests.support.merging import add


def test_the_gaps_in_an_attachment(own_node):
    own_node.configure(max_clones=0)
    part = {"id": own_node.start("A task"), "name": "a.txt", "data": "eA==", "size": 300}
    for offset in range(0, 200, 2):
        own_node.call("attach", **part, offset=offset)
    assert own_node.refusal("attach", **part, offset=200)["code"] == "limit"
    own_node.call("attach", **part, offset=1)


def test_the_lines_that_go_with_a_comment(own_node):
    clone = own_node.finish("run: seq -f row%g 60 > rows; printf '%0200d\\n%0201d\\n' 1 1 > long")
    own_node.wait_for_runners()
    own_node.configure(max_clones=0)
    own_node.call("send", id=clone["id"], comments=["rows:1-41:Why?", "long:1:Why?"])
    [message] = own_node.store.messages(clone["id"], Delivery.PENDING)
    assert "row40" in message.text
    assert "row41" not in message.text
    assert f"1 | {1:0200}\n" in message.text
    assert f"2 | {0:0200}…\n" in message.text


def test_the_firings_that_a_schedule_remembers(own_node, monkeypatch):
    monkeypatch.setattr(schedules, "_MOST_FIRINGS", 2)
    id = own_node.call("schedule", task="a", when="@yearly", timezone="UTC")["schedule"]["id"]
    stored = schedules.Schedules(own_node.db, own_node.clock)
    times = [datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days) for days in range(3)]
    for time in times:
        stored.note_firing(id, time)
    assert [stored.has_fired(id, time) for time in times] == [False, True, True]


@pytest.fixture
def queued(own_node):
    own_node.configure(max_clones=0)
    return own_node.store.clone(own_node.start("A task"))


def add_answers(own_node, clone, numbers):
    for number in numbers:
        exchange = Exchange(kind=QuestionKind.QUESTION, text="?", answer=f"<{number}>", caller="me")
        own_node.store.turns.add_exchange(clone, exchange)


def test_the_answers_that_a_recap_tells(own_node, queued):
    own_node.store.turns.begin(queued)
    add_answers(own_node, queued, range(20))
    assert "<0>" in recap_of(own_node.context, queued, None)
    add_answers(own_node, queued, [20])
    recap = recap_of(own_node.context, queued, None)
    assert [number for number in range(21) if f"<{number}>" not in recap] == [0]


def test_the_answers_that_a_turn_keeps(own_node, queued, monkeypatch):
    monkeypatch.setattr(turns, "_MOST_EXCHANGES", 2)
    own_node.store.turns.begin(queued)
    add_answers(own_node, queued, range(3))
    kept = own_node.store.turns.latest(queued.id).exchanges
    assert [each.answer for each in kept] == ["<1>", "<2>"]


@pytest.mark.parametrize("count", [MOST_SPENT, MOST_SPENT + 1])
def test_the_oldest_turns_spending_is_joined_and_none_is_lost(own_node, queued, count):
    for _ in range(count):
        own_node.store.turns.begin(queued)
        with own_node.store.turns.editing(queued) as turn:
            turn.usage = Usage(input_tokens=1)
    spent = spent_by(own_node.db, queued.id)
    assert len(spent) == MOST_SPENT
    assert sum(each.usage.input_tokens for each in spent) == count


def test_the_output_of_a_run(own_node):
    own_node.register(mode=Mode.UNRESTRICTED)
    id = own_node.finish("say: Done.")["id"]

    def output(zeros):
        own_node.call("run", id=id, command=f"printf A%0{zeros}d 0")
        return own_node.reaches(id, "done")["run"]["output"]

    assert output(5998) == f"A{0:05998}\n"
    assert output(5999) == f"{CUT}{0:05994}\n"


@pytest.mark.slow
@pytest.mark.parametrize("moves", [MOST_ROUNDS - 1, MOST_ROUNDS])
def test_how_often_a_base_may_move_during_a_merge(own_node, moves):
    git = f"git -C {own_node.repository}"
    move = f"(cd {own_node.repository}; echo 1 >> README.md; git commit -qam Moved)"
    first = int(own_node.git("rev-list", "--count", "main"))
    id = own_node.finish(add("a"))["id"]
    check = f"[ $({git} rev-list --count main) = {first + moves} ] || {move}"
    own_node.register(merge=True, check=check)
    own_node.attempt("merge", id=id)
    assert own_node.reaches(id, "done")["merged"] == (moves < MOST_ROUNDS)
    assert own_node.git("log", "--format=%s", "main").count("Moved") == moves
