"""What reaches an agent: decisions in a recap, approvals that were taken back, attachments."""

import base64

from shadowclone_hub.clones.records import Exchange
from shadowclone_hub.model.results import QuestionKind
from tests.clones.reading.test_reading import says
from tests.support.puppet import HOLD, prompts, set_up_puppet
from tests.support.warnings import codes


def test_a_recap_tells_the_approved_plan_whole_and_the_answers(own_node):
    set_up_puppet(own_node.owner, name="second")
    clone = own_node.finish(says("'Step. ' * 1000 + 'Paint' + 'last.'"), "waiting", kind="plan")
    id = clone["id"]
    own_node.answer(clone, "approve")
    own_node.answer(own_node.resume(clone, "ask: touch $((6*7))", "waiting"), "deny")
    asked = Exchange(QuestionKind.QUESTION, "Which colour?", "Teal", "the test")
    own_node.store.turns.add_exchange(own_node.store.clone(id), asked)

    own_node.call("send", id=id, agent="second")
    own_node.reaches(id, "done")
    recap = prompts(own_node, id)[-1]
    assert f"approved was:\n> {'Step. ' * 1000}Paintlast.\n" in recap
    assert "asked:\n> Which colour?\n\nThe owner answered:\n> Teal" in recap
    assert "permission for:\n> touch $((6*7))\n\nThe owner answered:\n> deny" in recap


def test_a_stop_takes_back_only_an_approval_that_no_agent_has_heard(own_node):
    clone = own_node.finish("say: Drop the tables.", "waiting", kind="plan")
    id = clone["id"]
    own_node.configure(max_clones=1)
    other = own_node.start(HOLD)
    own_node.wait_for_file(other, "holding")
    own_node.call("answer", id=id, question=clone["questions"][0]["id"], text="approve")
    stopped = own_node.call("stop", id=id)
    assert "took back the approval" in stopped["notice"]
    assert stopped["clone"]["kind"] == "plan"
    assert "dropped" in codes(stopped["clone"])
    assert not any(turn.approved_plan for turn in own_node.store.turns.of(id))

    own_node.call("stop", id=other)
    clone = own_node.resume(clone, "say: Which tables, exactly?", "waiting")
    assert "approve your plan" not in "".join(prompts(own_node, id))
    own_node.answer(clone, "approve")
    assert own_node.call("stop", id=id)["clone"]["kind"] == "change"


def test_a_plan_whose_end_nobody_can_read_cannot_be_approved(own_node):
    clone = own_node.finish(says("'Step. ' * 6000"), "waiting", kind="plan")
    question = clone["questions"][0]["id"]
    refusal = own_node.refusal("answer", id=clone["id"], question=question, text="approve")
    assert refusal["code"] == "limit"
    assert own_node.answer(clone, "say: Short.", "waiting")["questions"][0]["text"] == "Short."


def test_the_same_words_are_a_repeat_only_with_the_same_attachments(own_node):
    id = own_node.finish("say: Ready.")["id"]

    def is_repeat(*contents):
        for content in contents:
            data = base64.b64encode(content).decode()
            own_node.call("attach", id=id, name="shot.txt", data=data, size=len(content))
        return own_node.call("send", id=id, text="Look at this screenshot")["repeated"]

    assert not is_repeat(b"one")
    assert not is_repeat(b"two")
    assert is_repeat(b"two")
    assert is_repeat()
    own_node.resume({"id": id}, "Something else")
    assert "".join(prompts(own_node, id)).count("Attached: ") == 2


def test_the_same_words_are_a_repeat_only_on_the_same_base(own_node):
    own_node.configure(max_clones=1)
    id = own_node.start(HOLD)

    def repeats():
        start = own_node.call("start", task=HOLD)
        return [start["repeated"], own_node.call("send", id=id, base="main")["repeated"]]

    assert repeats() == [True, False]
    assert repeats() == [True, True]
    own_node.owner.commit(own_node.repository, {"fix": "1\n"})
    assert repeats() == [False, False]
    assert repeats() == [True, True]
