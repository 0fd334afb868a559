"""Keeping up with the base and the owner, and finishing."""

import json
import shutil

import pytest
import trio

from shadowclone_hub.mcp.render import render
from tests.support.puppet import HOLD, prompts
from tests.support.warnings import codes, warning_text


def test_a_merged_in_base_is_not_shown_as_the_clones_change(own_node):
    clone = own_node.finish("run: echo mine > a")
    id = clone["id"]
    newer = own_node.owner.commit(own_node.repository, {"theirs": "1\n"})
    assert own_node.clone(id)["behind"] == 1
    own_node.call("send", id=id, base="main", text="run: cp theirs b")
    clone = own_node.reaches(id, "done")
    assert clone["behind"] == 0
    assert clone["base"]["commit"] == newer
    assert prompts(own_node, id)[-1].startswith("I merged main")
    assert clone["changes"] == {"files": 2, "added": 2, "removed": 0}
    assert "b/theirs" not in own_node.text(id, "diff")
    turn = own_node.text(id, "diff", since="turn")
    assert "b/b" in turn
    assert "+mine" not in turn
    assert "b/theirs" not in turn


def test_a_conflict_is_left_to_the_agent_by_name(own_node):
    clone = own_node.finish("run: echo mine > README.md")
    own_node.owner.commit(own_node.repository, {"README.md": "theirs\n"})
    own_node.call(
        "send",
        id=clone["id"],
        base="main",
        text="run: echo both > README.md; git commit -qam Merge",
    )
    clone = own_node.reaches(clone["id"], "done")
    assert "conflict:\n- README.md" in prompts(own_node, clone["id"])[-1]
    assert clone["behind"] == 0
    assert own_node.saved(clone, "README.md") == "both"


def test_the_owners_own_commit_is_taken_in_at_the_next_message(own_node):
    clone = own_node.finish("run: echo 1 > a")
    own_node.git("switch", "-q", clone["branch"])
    theirs = own_node.owner.commit(own_node.repository, {"by-hand": "2"})
    own_node.git("switch", "-q", "main")
    after = own_node.resume(clone, "run: cp by-hand b")
    assert after["branch"] == clone["branch"]
    assert own_node.saved(after, "b") == "2"
    own_node.git("merge-base", "--is-ancestor", theirs, after["branch"])


def test_archive_hides_a_clone_and_frees_its_workspace_until_a_message_comes(own_node):
    id = own_node.start(HOLD)
    assert "Let it end" in own_node.refusal("archive", id=id)["message"]
    own_node.wait_for_file(id, "holding")
    own_node.call("stop", id=id)
    assert own_node.call("archive", id=id)["clone"]["archived"]
    assert own_node.call("list")["clones"] == []
    assert not own_node.workspace(id).exists()
    assert [clone["id"] for clone in own_node.call("list", state="archived")["clones"]] == [id]

    clone = own_node.resume({"id": id}, "run: cp holding b")
    assert clone["archived"] is False
    assert "b" in own_node.saved_files(clone)


def test_archive_keeps_a_workspace_that_holds_more_than_its_branch(own_node):
    id = own_node.finish("run: echo 1 > a")["id"]
    (own_node.workspace(id) / "a").write_text("By hand")
    assert "unsaved" in codes(own_node.call("archive", id=id)["clone"])
    assert (own_node.workspace(id) / "a").read_text() == "By hand"


def test_prune_takes_only_what_is_merged_or_empty_and_will_not_resume(own_node):
    merged = own_node.finish("run: echo 1 > a")
    empty = own_node.finish("say: Nothing.")
    open_work = own_node.finish("run: echo 2 > b")
    resuming = own_node.finish("fail: The model is overloaded (529)", "failed")
    own_node.git("merge", "-q", "--no-ff", "-m", "Merge", merged["branch"])
    assert own_node.clone(merged["id"])["merged"] is True
    assert own_node.clone(empty["id"])["merged"] is False
    assert "+1" in own_node.text(merged["id"], "diff")

    pruned = own_node.owner.json("clone", "prune")
    assert {each["id"]: each["why"] for each in pruned} == {
        merged["id"]: "merged",
        empty["id"]: "empty",
    }
    assert {c["id"] for c in own_node.call("list")["clones"]} == {open_work["id"], resuming["id"]}
    branches = own_node.git("branch", "--format=%(refname:short)").split()
    assert set(branches) == {"main", open_work["branch"], resuming["branch"]}
    assert own_node.owner.run("clone", "prune").stdout == "Archived 0 clones.\n"
    assert own_node.saved(own_node.resume(merged, "run: cp a c"), "c") == "1"


def test_list_waits_until_one_busy_clone_is_busy_no_more(own_node):
    assert own_node.call("list", wait=50)["clones"] == []
    holding = own_node.start(HOLD)
    asking = own_node.start("ask: true")
    listed = own_node.call("list", wait=50)["clones"]
    assert [(c["id"], c["state"]) for c in listed] == [(asking, "waiting"), (holding, "working")]


def test_a_brief_poll_of_the_log_is_short(own_node):
    own_node.register(check="seq 2000")
    id = own_node.finish(f"run: touch a\nsay: {'Report. ' * 500}")["id"]
    end = own_node.call("get", id=id, view="log", cursor="latest")["resume"]
    call = own_node.parse("get", id=id, view="log", cursor=end, brief=True)
    assert len(json.dumps(own_node.call("get", id=id, view="log", cursor=end, brief=True))) < 2000
    assert len(render(trio.run(own_node.node.call, call, "the test"))) < 1500


@pytest.mark.parametrize("lost", ["", ".git"])
def test_a_lost_workspace_is_made_again_and_files_that_are_left_are_saved(own_node, lost):
    id = own_node.finish("run: echo 1 > a; git stash -q -u; echo 2 > a")["id"]
    (own_node.workspace(id) / "by-hand").touch()
    shutil.rmtree(own_node.workspace(id) / lost)
    assert "+2" in own_node.text(id, "diff")
    assert ("workspace is gone" in own_node.clone(id)["reason"]) == (not lost)

    clone = own_node.resume({"id": id}, "run: cp a b")
    assert own_node.saved(clone, "b") == "2"
    assert "workspace" in codes(clone)
    assert ("by-hand" in own_node.saved_files(clone)) == bool(lost)


def test_a_workspace_that_is_deleted_during_a_turn_is_not_said_to_be_kept(own_node):
    clone = own_node.resume(own_node.finish("run: echo 1 > a"), 'run: rm -rf "$PWD"', "failed")
    assert "unsaved" not in codes(clone)
    assert own_node.saved(own_node.resume(clone, "run: cp a b"), "b") == "1"


def test_a_get_looks_at_the_base_again_however_soon_it_comes(own_node):
    id = own_node.start("run: echo 1 > a")
    own_node.wait_for_runners()
    own_node.owner.commit(own_node.repository, {"theirs": "1\n"})
    ended = own_node.store.clone(id).life.updated_at
    own_node.clock = lambda: ended
    assert own_node.call("get", id=id, wait=5)["clone"]["behind"] == 1


def test_a_base_that_cannot_be_merged_is_named_and_holds_up_no_message(own_node):
    clone = own_node.finish("run: echo 1 > a")
    id = clone["id"]
    own_node.git("switch", "-q", "--orphan", "unrelated")
    own_node.owner.commit(own_node.repository, {"other": "1"})
    own_node.git("switch", "-q", clone["branch"])
    own_node.call("send", id=id, base="unrelated", text="say: Hello.")
    assert "unrelated is merged only if" in own_node.reaches(id, "failed")["reason"]

    own_node.owner.commit(own_node.repository, {"a": "the owner's"})
    own_node.git("switch", "-q", "main")
    (own_node.workspace(id) / "a").write_text("the clone's")
    own_node.owner.git(own_node.workspace(id), "commit", "-qam", "Conflict")
    own_node.call("send", id=id, base="main", text="run: echo both > a; git commit -qam Merge")
    clone = own_node.reaches(id, "done")
    assert "main" in warning_text(clone, "base_not_merged")
    assert own_node.saved(clone, "a") == "both"
