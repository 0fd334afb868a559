"""Questions, plans, and the agent's own to-do list."""

import json

from tests.support.puppet import prompts
from tests.support.warnings import warning_text


def test_a_question_has_no_setup_check_or_branch_until_it_becomes_a_change(own_node):
    own_node.register(setup="touch set-up", check="test -e set-up")
    clone = own_node.finish("run: touch stray\nsay: It holds a project.", kind="question")
    id = clone["id"]
    assert clone["kind"] == "question"
    assert clone["report"] == "It holds a project."
    assert clone["branch"] is None
    assert clone["check"] is None
    assert own_node.git("branch") == "* main"
    assert "diff" not in clone["reason"]
    assert not (own_node.workspace(id) / "set-up").exists()
    assert "A project." in own_node.text(id, "file", path="README.md")

    own_node.call("send", id=id, kind="change", text="run: touch a")
    clone = own_node.reaches(id, "done")
    assert clone["kind"] == "change"
    assert clone["check"]["passed"] is True
    assert own_node.saved_files(clone) == {"README.md", "a"}


def test_a_plan_is_revised_and_approved_and_nothing_is_saved_before(own_node):
    clone = own_node.finish("run: touch early\nsay: First paint.", "waiting", kind="plan")
    [plan] = clone["questions"]
    assert plan["kind"] == "plan"
    assert plan["text"] == "First paint."
    assert plan["options"] == ["approve"]

    revised = own_node.call("answer", id=clone["id"], question=plan["id"], text="say: First sand.")
    assert "new plan" in revised["notice"]
    clone = own_node.reaches(clone["id"], "waiting")
    assert [question["text"] for question in clone["questions"]] == ["First sand."]
    assert clone["kind"] == "plan"
    assert own_node.git("branch") == "* main"

    clone = own_node.answer(clone, "Approve.")
    assert clone["kind"] == "change"
    assert own_node.saved_files(clone) == {"README.md"}
    assert "approve your plan" in prompts(own_node, clone["id"])[-1]


def test_a_change_that_goes_on_as_a_question_keeps_its_work_and_adds_none(own_node):
    clone = own_node.finish("run: echo 1 > a")
    strays = "run: echo 2 > a; git commit -qam Stray; touch stray"
    own_node.call("send", id=clone["id"], kind="question", text=f"{strays}\nsay: Because.")
    clone = own_node.reaches(clone["id"], "done")
    assert clone["report"] == "Because."
    assert own_node.saved(clone, "a") == "1"
    assert own_node.saved_files(clone) == {"README.md", "a"}
    assert clone["changes"]["files"] == 1
    assert not (own_node.workspace(clone["id"]) / "stray").exists()
    assert "`base`" in own_node.refusal("send", id=clone["id"], base="main")["message"]
    plan = {"task": "More", "from": clone["id"], "kind": "plan", "base": "main"}
    assert "`base`" in own_node.refusal("start", **plan)["message"]


def test_a_base_is_given_up_if_the_clone_becomes_a_question_before_it_starts(own_node):
    own_node.configure(max_clones=0)
    id = own_node.start("say: Because.")
    own_node.call("send", id=id, base="main")
    own_node.call("send", id=id, kind="question")
    own_node.configure(max_clones=1)
    clone = own_node.reaches(id, "done")
    assert clone["report"] == "Because."
    assert "main" in warning_text(clone, "base_not_merged")


def test_progress_is_the_agents_own_list(own_node):
    entries = [
        {"content": "Sand", "status": "completed"},
        {"content": "Paint", "status": "pending"},
    ]
    update = {"sessionUpdate": "plan", "entries": entries}
    line = json.dumps({"method": "session/update", "params": {"update": update}}).encode()
    progress = own_node.finish(f"raw: {line!r}")["progress"]
    assert progress == [{"text": "Sand", "done": True}, {"text": "Paint", "done": False}]
