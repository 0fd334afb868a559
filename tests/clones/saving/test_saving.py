"""Saving, as a whole clone's owner sees it. tests/workspaces has the rest."""

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.errors import OwnerError
from tests.support.in_process import write_program
from tests.support.programs import program
from tests.support.warnings import codes, warning_text

COMMIT = "git add -A && git commit -qm"


def test_what_a_branch_cannot_carry_is_named_and_its_workspace_kept(own_node):
    own_node.configure(keep_days=0)
    own_node.git("branch", "shadowclone")
    clone = own_node.finish("run: echo 1 > a; git stash -qu; echo 2 > edit")
    assert clone["branch"] == f"shadowclone-{clone['id']}"
    assert own_node.saved(clone, "edit") == "2"
    assert "stash" in warning_text(clone, "not_on_branch")
    own_node.tidy()
    assert own_node.workspace(clone["id"]).exists()


def test_an_unfinished_rebase_is_not_done_and_loses_no_file(own_node):
    clone = own_node.finish(
        f"run: git switch -qc side; echo 1 > a; {COMMIT} Side; git switch -q -\n"
        f"run: echo 2 > a; {COMMIT} Own; touch late; {COMMIT} Late; git rebase side",
        "failed",
    )
    assert "rebase" in clone["reason"]
    assert "late" in own_node.saved_files(clone)
    clone = own_node.resume(clone, "run: echo 3 > a; git add a; GIT_EDITOR=: git rebase --continue")
    assert own_node.saved(clone, "a") == "3"
    assert "unsaved" not in codes(clone)


def test_a_failed_save_fails_the_clone_and_a_later_one_saves_all(own_node):
    own_node.configure(keep_days=0)
    moved = own_node.repository.with_name("moved")
    clone = own_node.finish(f"run: echo 1 > a; mv {own_node.repository} {moved}", "failed")
    assert "could not be saved" in clone["reason"]
    assert "+1" in own_node.text(clone["id"], "diff")
    own_node.tidy()
    moved.rename(own_node.repository)
    clone = own_node.resume(clone, "say: Try again.")
    assert own_node.saved(clone, "a") == "1"
    assert "unsaved" not in codes(clone)


def test_a_get_outlives_a_git_that_is_killed(own_node):
    clone = own_node.finish("run: echo 1 > a")
    write_program(own_node.owner, "git", "kill -9 $$")
    assert own_node.clone(clone["id"])["changes"] == clone["changes"]
    with pytest.raises(OwnerError, match="signal 9"):
        own_node.call("get", id=clone["id"], view="diff")


@pytest.mark.slow
def test_a_sandboxed_clone_has_the_owners_refs_submodules_and_lfs_and_encrypts(own_node):
    program("bwrap")
    program("git-lfs")
    own_node.owner.install("git-crypt")
    library = own_node.owner.repository("library")
    own_node.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library)
    own_node.git("lfs", "install", "--local")
    own_node.git("crypt", "init")
    rules = "*.bin filter=lfs\nsecret filter=git-crypt\n"
    own_node.owner.commit(own_node.repository, {".gitattributes": rules, "old.bin": "content\n"})
    own_node.register(mode=Mode.SANDBOXED, check="git diff --stat main...HEAD; touch junk")
    clone = own_node.finish("run: cat old.bin library/README.md > seen; echo hunter2 > secret")
    own_node.owner.commit(own_node.repository, {"news": "x"})
    clone = own_node.resume(clone, "run: git pull --no-edit && cp news copy")
    assert own_node.saved(clone, "seen") == "content\nA project."
    assert own_node.saved(clone, "copy") == "x"
    assert own_node.git("cat-file", "--filters", f"{clone['branch']}:secret") == "hunter2"
    assert "hunter2" not in own_node.git("cat-file", "--batch", "--batch-all-objects")
    assert clone["changes"]["files"] == 3
    assert clone["behind"] == 0
    assert "unsaved" not in codes(clone)
