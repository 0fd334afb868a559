"""What a setup leaves where git does not ignore it is no work, until the agent touches it."""

import pytest

from shadowclone_hub import workspaces

SETUP = "mkdir env; echo 1 | tee env/a env/b env/c env/d new; echo 2 >> lock; rm gone"


@pytest.fixture
def clone(project):
    project.commit({"lock": "1\n", "gone": "1\n"})
    return project.start(setup=SETUP)


def changed(clone):
    return clone.project.git("diff", "--name-only", f"main...{clone.branch}").split()


@pytest.mark.usefixtures("in_each_mode")
def test_only_what_the_agent_wrote_moved_or_added_is_saved(clone):
    assert clone.warning.code == "setup_files"
    assert "(env/, gone, lock, new)" in clone.warning.text
    assert clone.diff().text.strip() == "0 files changed"
    assert clone.turn("true").commit == clone.ws.base.commit
    # The first keeps its size and its time.
    clone.turn("echo 2 > env/a; touch -r env/b env/a; mv new env/c; git add env/d; touch env/e")
    assert changed(clone) == ["env/a", "env/c", "env/d", "env/e"]
    clone.turn("echo 3 >> lock")
    assert clone.saved("lock").split() == ["1", "2", "3"]
    assert clone.unsaved is None
    assert clone.do(workspaces.unsaved) is None


def test_a_check_that_writes_them_again_makes_no_work_of_them(clone):
    clone.turn("touch work")
    checkpoint = clone.do(workspaces.take_checkpoint)
    clone.run("echo again | tee env/a lock")
    clone.do(workspaces.restore_checkpoint, checkpoint)
    assert clone.do(workspaces.unsaved) is None
    clone.turn("echo agent > env/a")
    assert changed(clone) == ["env/a", "work"]


def test_a_merge_brings_the_owners_file_in_place_of_the_setups(project, clone):
    clone.turn("touch work")
    project.commit({"new": "the owner's\n"})
    assert clone.do(workspaces.merge, project.base()).conflicts == ()
    clone.turn("true")
    assert changed(clone) == ["work"]
    assert clone.run("cat new lock") == "the owner's\n1\n2"


def test_a_setup_that_leaves_only_ignored_files_gives_no_warning(project):
    project.commit({".gitignore": "env\n"})
    assert project.start(setup="mkdir env; touch env/a").warning is None
