"""`run`, `undo`, questions and parking, each after another."""

from shadowclone_hub.model.results import CloneWarning
from shadowclone_hub.model.warnings import Warn
from tests.support.warnings import codes


def test_the_check_does_not_make_good_a_question_that_failed(own_node):
    own_node.register(check="test -e a")
    id = own_node.finish("run: touch a")["id"]
    own_node.call("send", id=id, text="fail: No answer.", kind="question")
    own_node.reaches(id, "failed")
    own_node.call("run", id=id)
    clone = own_node.reaches(id, "failed")
    assert clone["checked"] == "passed"
    own_node.resume(clone, "say: An answer.")


def test_messages_go_and_come_back_with_their_turns(own_node):
    own_node.register()
    id = own_node.resume(own_node.finish("run: touch a"), "run: touch b")["id"]

    def is_listed_at(turn):
        own_node.call("undo", id=id, turn=turn)
        return "run: touch b" in [each["text"] for each in own_node.reaches(id, "done")["messages"]]

    assert not is_listed_at(1)
    assert is_listed_at(2)


def test_a_parked_turn_keeps_its_warnings_until_the_next(own_node):
    own_node.register()
    clone = own_node.park(own_node.finish("run: touch a\nask: touch b", "waiting"))
    with own_node.store.editing(clone["id"]) as stored:
        stored.work.warnings = (CloneWarning(Warn.BRANCH_MOVED, "It moved."),)
    clone = own_node.answer(clone, "deny")
    assert codes(clone) == ["branch_moved"]
    assert own_node.resume(clone, "run: touch c")["warnings"] == []


def test_a_check_at_the_start_does_not_say_that_the_agent_changed_nothing(own_node):
    own_node.register(check="true")
    id = own_node.finish("run: touch a")["id"]
    own_node.call("undo", id=id)
    own_node.reaches(id, "stopped")
    own_node.call("run", id=id)
    assert own_node.reaches(id, "stopped")["warnings"] == []


def test_a_run_is_outdated_while_the_work_is_another(own_node):
    own_node.register(check="true")
    id = own_node.finish("run: touch a")["id"]
    own_node.call("run", id=id)
    clone = own_node.reaches(id, "done")
    assert not clone["run_outdated"]
    assert own_node.resume(clone, "run: touch b")["run_outdated"]
    own_node.call("undo", id=id)
    assert not own_node.reaches(id, "done")["run_outdated"]
