"""Keeping up with the base and the owner, and finishing."""

import json
import shutil

import pytest
import trio

from shadowclone_hub.mcp.render import render
from tests.support.puppet import HOLD, prompts


def test_a_merged_in_base_is_not_shown_as_the_clones_change(desk):
    clone = desk.finish("run: echo mine > a")
    id, newer = clone["id"], desk.owner.commit(desk.repository, {"theirs": "1\n"})
    assert desk.clone(id)["behind"] == 1
    desk.call("send", id=id, base="main", text="run: cp theirs b")
    clone = desk.reaches(id, "done")
    assert (clone["behind"], clone["base"]["commit"]) == (0, newer)
    assert prompts(desk, id)[-1].startswith("I merged main")
    assert clone["changes"] == {"files": 2, "added": 2, "removed": 0}
    assert "b/theirs" not in desk.text(id, "diff")
    turn = desk.text(id, "diff", since="turn")
    assert ("b/b" in turn, "+mine" in turn, "b/theirs" in turn) == (True, False, False)


def test_a_conflict_is_left_to_the_agent_by_name(desk):
    clone = desk.finish("run: echo mine > README.md")
    desk.owner.commit(desk.repository, {"README.md": "theirs\n"})
    desk.call(
        "send",
        id=clone["id"],
        base="main",
        text="run: echo both > README.md; git commit -qam Merge",
    )
    clone = desk.reaches(clone["id"], "done")
    assert "conflict:\n- README.md" in prompts(desk, clone["id"])[-1]
    assert (clone["behind"], desk.saved(clone, "README.md")) == (0, "both")


def test_the_owners_own_commit_is_taken_in_at_the_next_message(desk):
    clone = desk.finish("run: echo 1 > a")
    desk.git("switch", "-q", clone["branch"])
    theirs = desk.owner.commit(desk.repository, {"by-hand": "2"})
    desk.git("switch", "-q", "main")
    after = desk.resume(clone, "run: cp by-hand b")
    assert (after["branch"], desk.saved(after, "b")) == (clone["branch"], "2")
    desk.git("merge-base", "--is-ancestor", theirs, after["branch"])


def test_archive_hides_a_clone_and_frees_its_workspace_until_a_message_comes(desk):
    id = desk.start(HOLD)
    assert "Let it end" in desk.refusal("archive", id=id)["message"]
    desk.wait_for_file(id, "holding")
    desk.call("stop", id=id)
    assert desk.call("archive", id=id)["clone"]["archived"]
    assert (desk.call("list")["clones"], desk.workspace(id).exists()) == ([], False)
    assert [clone["id"] for clone in desk.call("list", state="archived")["clones"]] == [id]

    clone = desk.resume({"id": id}, "run: cp holding b")
    assert (clone["archived"], "b" in desk.saved_files(clone)) == (False, True)


def test_archive_keeps_a_workspace_that_holds_more_than_its_branch(desk):
    id = desk.finish("run: echo 1 > a")["id"]
    (desk.workspace(id) / "a").write_text("By hand")
    assert "workspace is kept" in desk.call("archive", id=id)["clone"]["reason"]
    assert (desk.workspace(id) / "a").read_text() == "By hand"


def test_prune_takes_only_what_is_merged_or_empty_and_will_not_resume(desk):
    merged, empty = desk.finish("run: echo 1 > a"), desk.finish("say: Nothing.")
    open_work = desk.finish("run: echo 2 > b")
    resuming = desk.finish("fail: The model is overloaded (529)", "failed")
    desk.git("merge", "-q", "--no-ff", "-m", "Merge", merged["branch"])
    assert (desk.clone(merged["id"])["merged"], desk.clone(empty["id"])["merged"]) == (True, False)
    assert "+1" in desk.text(merged["id"], "diff")

    pruned = desk.owner.json("clone", "prune")
    assert {each["id"]: each["why"] for each in pruned} == {
        merged["id"]: "merged",
        empty["id"]: "empty",
    }
    assert {c["id"] for c in desk.call("list")["clones"]} == {open_work["id"], resuming["id"]}
    branches = desk.git("branch", "--format=%(refname:short)").split()
    assert set(branches) == {"main", open_work["branch"], resuming["branch"]}
    assert desk.owner.run("clone", "prune").stdout == "Archived 0 clones.\n"
    assert desk.saved(desk.resume(merged, "run: cp a c"), "c") == "1"


def test_list_waits_until_one_busy_clone_is_busy_no_more(desk):
    assert desk.call("list", wait=50)["clones"] == []
    holding, asking = desk.start(HOLD), desk.start("ask: true")
    listed = desk.call("list", wait=50)["clones"]
    assert [(c["id"], c["state"]) for c in listed] == [(asking, "waiting"), (holding, "working")]


def test_a_brief_poll_of_the_log_is_short(desk):
    desk.register(check="seq 2000")
    id = desk.finish(f"run: touch a\nsay: {'Report. ' * 500}")["id"]
    end = desk.call("get", id=id, view="log", cursor="latest")["resume"]
    call = desk.parse("get", id=id, view="log", cursor=end, brief=True)
    assert len(json.dumps(desk.call("get", id=id, view="log", cursor=end, brief=True))) < 1500
    assert len(render(trio.run(desk.node.call, call, "the test"))) < 1500


@pytest.mark.parametrize("lost", ["", ".git"])
def test_a_lost_workspace_is_made_again_and_files_that_are_left_are_saved(desk, lost):
    id = desk.finish("run: echo 1 > a; git stash -q -u; echo 2 > a")["id"]
    (desk.workspace(id) / "by-hand").touch()
    shutil.rmtree(desk.workspace(id) / lost)
    assert "+2" in desk.text(id, "diff")
    assert ("workspace is gone" in desk.clone(id)["reason"]) == (not lost)

    clone = desk.resume({"id": id}, "run: cp a b")
    assert (desk.saved(clone, "b"), "made again" in clone["reason"]) == ("2", True)
    assert ("by-hand" in desk.saved_files(clone)) == bool(lost)


def test_a_workspace_that_is_deleted_during_a_turn_is_not_said_to_be_kept(desk):
    clone = desk.resume(desk.finish("run: echo 1 > a"), 'run: rm -rf "$PWD"', "failed")
    assert "kept" not in clone["reason"]
    assert desk.saved(desk.resume(clone, "run: cp a b"), "b") == "1"


def test_only_the_get_that_ends_a_wait_goes_without_a_new_look(desk):
    id = desk.start("run: echo 1 > a")
    desk.wait_for_runners()
    desk.owner.commit(desk.repository, {"theirs": "1\n"})
    ended = desk.store.clone(id).updated_at
    desk.clock = lambda: ended
    assert [desk.clone(id)["behind"] for _ in range(2)] == [0, 1]


def test_a_base_that_cannot_be_merged_is_named_and_holds_up_no_message(desk):
    clone = desk.finish("run: echo 1 > a")
    id = clone["id"]
    desk.git("switch", "-q", "--orphan", "unrelated")
    desk.owner.commit(desk.repository, {"other": "1"})
    desk.git("switch", "-q", clone["branch"])
    desk.call("send", id=id, base="unrelated", text="say: Hello.")
    assert "unrelated is merged only if" in desk.reaches(id, "failed")["reason"]

    desk.owner.commit(desk.repository, {"a": "the owner's"})
    desk.git("switch", "-q", "main")
    (desk.workspace(id) / "a").write_text("the clone's")
    desk.owner.git(desk.workspace(id), "commit", "-qam", "Conflict")
    desk.call("send", id=id, base="main", text="run: echo both > a; git commit -qam Merge")
    clone = desk.reaches(id, "done")
    assert ("main was not merged" in clone["reason"], desk.saved(clone, "a")) == (True, "both")
