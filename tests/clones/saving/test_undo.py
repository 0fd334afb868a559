"""`undo` takes the files, the branch, the conversation and the state back to the end of a turn."""

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.puppet import prompts
from tests.support.warnings import codes


def two_turns(own_node, state="done"):
    first = own_node.finish("run: echo one > a\nsay: Wrote a.")
    return own_node.resume(first, "run: echo two > a; touch b\nsay: Wrote b.", state)


def undo(own_node, clone, state="done", **arguments):
    own_node.call("undo", id=clone["id"], **arguments)
    return own_node.reaches(clone["id"], state)


def turns(own_node, clone):
    return own_node.call("get", id=clone["id"], view="turns")["turns"]


def tip(own_node, clone):
    return own_node.git("rev-parse", clone["branch"])


def commit_on(own_node, clone, name, *options):
    """The owner commits a file on the clone's branch, and leaves the branch again."""
    own_node.git("switch", "-q", clone["branch"])
    (own_node.repository / name).write_text("the owner's\n")
    own_node.git("add", name)
    own_node.git("commit", "-qm", f"Add {name}", *options)
    own_node.git("switch", "-q", "-")


def test_all_goes_back_and_forward_again_and_the_check_is_not_repeated(own_node, tmp_path):
    runs = tmp_path / "runs"
    own_node.register(check=f"echo >> {runs}; test ! -e b")
    clone = two_turns(own_node, "failed")
    id = clone["id"]
    one, two = (turn["commit"] for turn in turns(own_node, clone))
    checks = runs.read_text()

    back = undo(own_node, clone)
    assert tip(own_node, back) == one
    assert (own_node.workspace(id) / "a").read_text() == "one\n"
    assert not (own_node.workspace(id) / "b").exists()
    assert back["checked"] == "passed"
    assert back["outcome"] == back["report"] == "Wrote a."
    assert back["warnings"] == []
    assert [turn["undone"] for turn in turns(own_node, back)] == [False, True]

    forward = undo(own_node, clone, "failed", turn=2)
    assert tip(own_node, forward) == two
    assert (own_node.workspace(id) / "b").exists()
    assert forward["checked"] == "failed"
    assert runs.read_text() == checks


def test_the_next_turn_hears_no_undone_one_and_each_turn_has_its_own_diff(own_node):
    clone = two_turns(own_node)
    id = clone["id"]
    undo(own_node, clone)
    own_node.resume(clone, "run: touch c")
    recap = prompts(own_node, id)[-1]
    assert "Wrote a." in recap
    assert "touch b" not in recap
    assert "Wrote b." not in recap
    assert own_node.saved_files(clone) & {"a", "b", "c"} == {"a", "c"}

    def changed(**arguments):
        files = own_node.call("get", id=id, view="changes", **arguments)["files"]
        return [file["path"] for file in files]

    assert [changed(turn=number) for number in (1, 2, 3)] == [["a"], ["a", "b"], ["c"]]
    assert changed(since="1") == ["c"]
    assert own_node.refusal("get", id=id, turn=4)["code"] == "not_found"

    # The same call, but a turn came between. It passes over the undone turn.
    undo(own_node, clone)
    assert [turn["undone"] for turn in turns(own_node, clone)] == [False, True, True]
    assert own_node.call("undo", id=id)["repeated"]
    assert own_node.saved(clone, "a") == "one"


def test_turn_0_is_the_start_and_undone_work_outlives_the_workspace_and_gc(own_node):
    clone = two_turns(own_node)
    id = clone["id"]
    start = undo(own_node, clone, "stopped", turn=0)
    assert tip(own_node, start) == own_node.git("rev-parse", "HEAD")
    assert start["outcome"] is None
    assert "undo" not in start["actions"]
    assert own_node.refusal("undo", id=id)["code"] == "invalid"
    assert own_node.refusal("undo", id=id, turn=3)["code"] == "not_found"

    own_node.call("archive", id=id)
    assert not own_node.workspace(id).exists()
    own_node.git("reflog", "expire", "--expire=now", "--all")
    own_node.git("gc", "-q", "--prune=now")
    undo(own_node, clone, turn=2)
    assert own_node.saved(clone, "a") == "two"
    # The first call's words again, which the undo between has made new.
    assert not own_node.call("undo", id=id, turn=0)["repeated"]


def test_a_turn_that_had_failed_is_failed_again_in_the_sandbox(own_node):
    own_node.register(mode=Mode.SANDBOXED)
    clone = own_node.finish("run: touch a\nfail: No more.", "failed")
    own_node.resume(clone, "run: rm a; touch b")
    undo(own_node, clone, "failed")
    assert {path.name for path in own_node.workspace(clone["id"]).glob("[ab]")} == {"a"}


def test_an_approved_plan_waits_for_approval_again(own_node):
    plan = own_node.finish("say: Write a.", "waiting", kind="plan")
    clone = own_node.answer(plan, "approve")
    back = undo(own_node, clone, "waiting")
    assert back["kind"] == "plan"
    assert [each["text"] for each in back["questions"]] == ["Write a."]
    assert own_node.answer(back, "approve")["kind"] == "change"


@pytest.mark.parametrize("where", ["branch", "workspace", "workspace, then run"])
def test_undoing_the_owners_work_needs_confirming_and_loses_none(own_node, where):
    clone = two_turns(own_node)
    if where == "branch":
        commit_on(own_node, clone, "mine")
    else:
        (own_node.workspace(clone["id"]) / "mine").write_text("the owner's\n")
    if where.endswith("run"):
        own_node.register(check="true")
        own_node.call("run", id=clone["id"])
        own_node.reaches(clone["id"], "done")
    assert own_node.refusal("undo", id=clone["id"])["code"] == "needs_confirm"
    assert "mine" in own_node.saved_files(clone)
    before = tip(own_node, clone)
    own_node.confirmed("undo", id=clone["id"])
    assert own_node.reaches(clone["id"], "done")["branch"] == clone["branch"]
    assert own_node.saved_files(clone) & {"a", "b", "mine"} == {"a"}
    assert own_node.git("for-each-ref", f"--contains={before}")


def test_it_crosses_no_rewrite_of_the_owners_and_no_merge(own_node):
    clone = two_turns(own_node)
    id = clone["id"]
    commit_on(own_node, clone, "mine", "--amend")
    assert own_node.refusal("undo", id=id)["code"] == "invalid"
    assert own_node.refusal("undo", id=id, turn=2)["code"] == "invalid"

    own_node.git("merge", "-q", clone["branch"])
    assert own_node.refusal("undo", id=id)["code"] == "invalid"
    assert "undo" not in own_node.clone(id)["actions"]
    clone = own_node.resume(clone, "run: touch c")
    assert own_node.refusal("undo", id=id, turn=1)["code"] == "invalid"
    undo(own_node, clone, "stopped")
    assert tip(own_node, clone) == own_node.git("rev-parse", "HEAD")


def test_a_checked_out_branch_stays_as_it_is(own_node):
    clone = two_turns(own_node)
    own_node.git("switch", "-q", clone["branch"])
    back = undo(own_node, clone)
    assert "b" in own_node.saved_files(clone)
    assert "b" not in own_node.saved_files(back)
    assert codes(back) == ["branch_moved"]


def test_a_merge_of_the_base_that_was_left_unfinished_is_undone(own_node):
    clone = own_node.finish("run: echo one > a")
    before = tip(own_node, clone)
    (own_node.repository / "a").write_text("other\n")
    own_node.git("add", "a")
    own_node.git("commit", "-qm", "Add another a")
    own_node.call("send", id=clone["id"], base="main")
    own_node.reaches(clone["id"], "failed")
    back = undo(own_node, clone)
    assert tip(own_node, back) == before
    assert (own_node.workspace(clone["id"]) / "a").read_text() == "one\n"
    assert codes(back) == ["conflicts"]
