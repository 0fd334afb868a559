"""Questions, plans, and the agent's own to-do list."""

import json

from tests.support.puppet import prompts


def test_a_question_has_no_setup_check_or_branch_until_it_becomes_a_change(desk):
    desk.register(setup="touch set-up", check="test -e set-up")
    clone = desk.finish("run: touch stray\nsay: It holds a project.", kind="question")
    id = clone["id"]
    assert (clone["kind"], clone["report"]) == ("question", "It holds a project.")
    assert (clone["branch"], clone["check"], desk.git("branch")) == (None, None, "* main")
    assert ("diff" in clone["reason"], (desk.workspace(id) / "set-up").exists()) == (False, False)
    assert "A project." in desk.text(id, "file", path="README.md")

    desk.call("send", id=id, kind="change", text="run: touch a")
    clone = desk.reaches(id, "done")
    assert (clone["kind"], clone["check"]["passed"]) == ("change", True)
    assert desk.saved_files(clone) == {"README.md", "a"}


def test_a_plan_is_revised_and_approved_and_nothing_is_saved_before(desk):
    clone = desk.finish("run: touch early\nsay: First paint.", "waiting", kind="plan")
    [plan] = clone["questions"]
    assert (plan["kind"], plan["text"], plan["options"]) == ("plan", "First paint.", ["approve"])

    revised = desk.call("answer", id=clone["id"], question=plan["id"], text="say: First sand.")
    assert "new plan" in revised["notice"]
    clone = desk.reaches(clone["id"], "waiting")
    assert [question["text"] for question in clone["questions"]] == ["First sand."]
    assert (clone["kind"], desk.git("branch")) == ("plan", "* main")

    clone = desk.answer(clone, "Approve.")
    assert (clone["kind"], desk.saved_files(clone)) == ("change", {"README.md"})
    assert "approve your plan" in prompts(desk, clone["id"])[-1]


def test_a_change_that_goes_on_as_a_question_keeps_its_work_and_adds_none(desk):
    clone = desk.finish("run: echo 1 > a")
    strays = "run: echo 2 > a; git commit -qam Stray; touch stray"
    desk.call("send", id=clone["id"], kind="question", text=f"{strays}\nsay: Because.")
    clone = desk.reaches(clone["id"], "done")
    assert (clone["report"], desk.saved(clone, "a")) == ("Because.", "1")
    assert (desk.saved_files(clone), clone["changes"]["files"]) == ({"README.md", "a"}, 1)
    assert not (desk.workspace(clone["id"]) / "stray").exists()
    assert "merges nothing" in desk.refusal("send", id=clone["id"], base="main")["message"]
    plan = {"task": "More", "from": clone["id"], "kind": "plan", "base": "main"}
    assert "merges nothing" in desk.refusal("start", **plan)["message"]


def test_a_base_is_given_up_if_the_clone_becomes_a_question_before_it_starts(desk):
    desk.configure(max_clones=0)
    id = desk.start("say: Because.")
    desk.call("send", id=id, base="main")
    desk.call("send", id=id, kind="question")
    desk.configure(max_clones=1)
    clone = desk.reaches(id, "done")
    assert (clone["report"], "main was not merged" in clone["reason"]) == ("Because.", True)


def test_progress_is_the_agents_own_list(desk):
    entries = [
        {"content": "Sand", "status": "completed"},
        {"content": "Paint", "status": "pending"},
    ]
    update = {"sessionUpdate": "plan", "entries": entries}
    line = json.dumps({"method": "session/update", "params": {"update": update}}).encode()
    progress = desk.finish(f"raw: {line!r}")["progress"]
    assert progress == [{"text": "Sand", "done": True}, {"text": "Paint", "done": False}]
