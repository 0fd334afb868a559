"""Writes are safe to repeat."""

import pytest
import trio

from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.model.calls import Start
from shadowclone_hub.node.local import LocalNode
from tests.support.clock import FakeClock
from tests.support.puppet import prompts_of


@pytest.fixture
def idle(own_node):
    """A node with no slots, on a clock that the test moves."""
    own_node.configure(max_clones=0)
    own_node.clock = FakeClock()
    return own_node


def started(own_node, **arguments):
    result = own_node.call("start", task="A task", **arguments)
    return result["clone"]["id"], result["repeated"]


def test_a_request_id_counts_for_24_hours(idle):
    id, _ = started(idle, request_id="mine")
    idle.clock.advance(hours=24, seconds=-1)
    assert started(idle, request_id="mine", node="elsewhere") == (id, True)
    idle.clock.advance(seconds=1)
    assert started(idle, request_id="mine")[1] is False


def test_a_request_id_with_other_arguments_is_refused(idle):
    started(idle, request_id="mine")
    assert idle.refusal("start", task="Another", request_id="mine")["code"] == "invalid"


def test_with_no_id_an_identical_start_is_a_repeat_for_two_minutes(idle):
    id, _ = started(idle)
    idle.clock.advance(seconds=119)
    repeat = idle.call("start", task="A task", request_id="auto-retried")
    assert repeat["clone"]["id"] == id
    assert repeat["repeated"] is True
    assert "new request_id" in repeat["notice"]
    idle.clock.advance(seconds=1)
    assert started(idle, request_id="auto-retried") == (id, True)
    assert started(idle)[1] is False


def test_an_id_of_ones_own_or_a_stop_forces_it(idle):
    first, _ = started(idle)
    second, repeated = started(idle, request_id="again")
    assert not repeated
    idle.call("stop", id=first), idle.call("stop", id=second)
    assert started(idle)[1] is False


def test_a_refusal_is_not_stored(idle):
    idle.configure(daily_clones=0)
    assert idle.refusal("start", task="A task", request_id="mine")["code"] == "limit"
    idle.configure(daily_clones=1)
    assert started(idle, request_id="mine")[1] is False
    assert started(idle, request_id="mine")[1] is True  # though the limit is reached again


def test_two_programs_racing_with_one_write_start_one_clone(idle):
    nodes = [
        LocalNode(
            idle.owner.home, open_clones_database(idle.owner.home), idle.clock, idle.owner.env
        )
        for _ in range(8)
    ]
    results = []

    async def start(node):
        results.append(await node.call(Start(task="A task", request_id="mine"), "a racer"))

    async def race():
        async with trio.open_nursery() as nursery:
            for node in nodes:
                nursery.start_soon(start, node)

    trio.run(race)
    assert len({result.clone.id for result in results}) == 1
    assert sorted(result.repeated for result in results) == [False] + [True] * 7


def test_the_same_send_twice_is_one_delivery_and_a_repeated_answer_is_no_error(own_node):
    id = own_node.finish("say: Ready.")["id"]
    sends = [own_node.call("send", id=id, text="ask: echo 1 >> n") for _ in range(2)]
    assert [send["repeated"] for send in sends] == [False, True]
    assert sends[0]["clone"]["state"] in ("queued", "working", "waiting")

    question = own_node.reaches(id, "waiting")["questions"][0]["id"]
    answers = [
        own_node.call("answer", id=id, question=question, text="allow", request_id="a")
        for _ in range(2)
    ]
    assert [answer["repeated"] for answer in answers] == [False, True]
    assert own_node.saved(own_node.reaches(id, "done"), "n") == "1"
    assert len(prompts_of(own_node.owner, id).read_text().splitlines()) == 2


def test_a_repeated_stop_does_not_stop_later_work(idle):
    id, _ = started(idle)
    idle.call("stop", id=id, request_id="halt")
    idle.call("send", id=id, text="Go on")
    repeat = idle.call("stop", id=id, request_id="halt")
    assert repeat["repeated"] is True
    assert repeat["clone"]["state"] == "queued"


def test_a_clock_that_steps_back_makes_no_later_message_a_repeat(idle):
    id, _ = started(idle)

    def is_repeat():
        return idle.call("send", id=id, text="Go on")["repeated"]

    assert not is_repeat()
    idle.clock.advance(seconds=-30)
    assert is_repeat()
    idle.clock.advance(hours=-3, minutes=110)
    assert not is_repeat()
    idle.clock.advance(minutes=71)  # just after the first one's time, for the second time
    assert not is_repeat()
