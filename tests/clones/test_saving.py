"""Saving, as a whole clone's owner sees it. tests/workspaces has the rest."""

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.errors import OwnerError
from tests.support.in_process import write_program
from tests.support.programs import program

COMMIT = "git add -A && git commit -qm"


def test_what_a_branch_cannot_carry_is_named_and_its_workspace_kept(desk):
    desk.configure(keep_days=0)
    desk.git("branch", "shadowclone")
    clone = desk.finish("run: echo 1 > a; git stash -qu; echo 2 > edit")
    assert (clone["branch"], desk.saved(clone, "edit")) == (f"shadowclone-{clone['id']}", "2")
    assert "a stash" in clone["reason"]
    desk.tidy()
    assert desk.workspace(clone["id"]).exists()


def test_an_unfinished_rebase_is_not_done_and_loses_no_file(desk):
    clone = desk.finish(
        f"run: git switch -qc side; echo 1 > a; {COMMIT} Side; git switch -q -\n"
        f"run: echo 2 > a; {COMMIT} Own; touch late; {COMMIT} Late; git rebase side",
        "failed",
    )
    assert ("rebase" in clone["reason"], "late" in desk.saved_files(clone)) == (True, True)
    clone = desk.resume(clone, "run: echo 3 > a; git add a; GIT_EDITOR=: git rebase --continue")
    assert (desk.saved(clone, "a"), "kept" in clone["reason"]) == ("3", False)


def test_a_failed_save_fails_the_clone_and_a_later_one_saves_all(desk):
    desk.configure(keep_days=0)
    moved = desk.repository.with_name("moved")
    clone = desk.finish(f"run: echo 1 > a; mv {desk.repository} {moved}", "failed")
    assert "could not be saved" in clone["reason"]
    assert "+1" in desk.text(clone["id"], "diff")
    desk.tidy()
    moved.rename(desk.repository)
    clone = desk.resume(clone, "say: Try again.")
    assert (desk.saved(clone, "a"), "kept" in clone["reason"]) == ("1", False)


def test_a_get_outlives_a_git_that_is_killed(desk):
    clone = desk.finish("run: echo 1 > a")
    write_program(desk.owner, "git", "kill -9 $$")
    assert desk.clone(clone["id"])["changes"] == clone["changes"]
    with pytest.raises(OwnerError, match="signal 9"):
        desk.call("get", id=clone["id"], view="diff")


@pytest.mark.slow
def test_a_sandboxed_clone_has_the_owners_refs_submodules_and_lfs_and_encrypts(desk):
    program("bwrap")
    program("git-lfs")
    desk.owner.install("git-crypt")
    library = desk.owner.repository("library")
    desk.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library)
    desk.git("lfs", "install", "--local")
    desk.git("crypt", "init")
    rules = "*.bin filter=lfs\nsecret filter=git-crypt\n"
    desk.owner.commit(desk.repository, {".gitattributes": rules, "old.bin": "content\n"})
    desk.register(mode=Mode.SANDBOXED, check="git diff --stat main...HEAD; touch junk")
    clone = desk.finish("run: cat old.bin library/README.md > seen; echo hunter2 > secret")
    desk.owner.commit(desk.repository, {"news": "x"})
    clone = desk.resume(clone, "run: git pull --no-edit && cp news copy")
    assert (desk.saved(clone, "seen"), desk.saved(clone, "copy")) == ("content\nA project.", "x")
    assert desk.git("cat-file", "--filters", f"{clone['branch']}:secret") == "hunter2"
    assert "hunter2" not in desk.git("cat-file", "--batch", "--batch-all-objects")
    assert (clone["changes"]["files"], clone["behind"], "kept" in clone["reason"]) == (3, 0, False)
