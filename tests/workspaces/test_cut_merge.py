"""A merge of ours that is cut short leaves nothing that looks like work."""

import pytest

from shadowclone_hub import workspaces
from shadowclone_hub.git.command import GitError


def test_a_killed_merge_is_taken_back_and_uncommitted_edits_survive(project):
    project.commit({"changed": "old", "deleted": "old"})
    clone = project.finish("echo 1 > mine")
    project.git("rm", "-q", "deleted")
    project.commit({"changed": "new", "folder/added": "new", "z": "new"})
    clone.run(
        "echo 'z filter=kill' > .git/info/attributes; echo 2 > mine\n"
        "git config filter.kill.smudge 'kill -9 $PPID'"
    )
    with pytest.raises(GitError):
        clone.do(workspaces.merge, project.base())
    assert (clone.path / "folder/added").exists()
    assert clone.save().unsaved is None
    assert project.git("diff", "--name-only", clone.ws.base.commit, clone.branch) == "mine"
    assert clone.saved("mine") == "2"
    clone.run("rm .git/info/attributes")
    assert clone.do(workspaces.merge, project.base()).conflicts == ()
