"""What the owner takes out of their history, no later clone can read."""

import pytest

from tests.workspaces.test_store import SECRET, add_submodule, forget, inodes, readable, stores


def purge_last_commit(project):
    project.git("reset", "-q", "--hard", "HEAD^")
    forget(project)


@pytest.mark.usefixtures("with_lfs", "in_each_mode")
def test_a_new_clone_cannot_read_it_and_an_earlier_one_keeps_its_base(project):
    project.commit({"leak": SECRET, "leak.bin": f"{SECRET} in LFS"})
    earlier = project.start()
    purge_last_commit(project)
    later = project.start()
    assert SECRET not in readable(later)
    assert later.run("git fsck --no-dangling; cat old.bin") == "old content"
    earlier.refresh()
    assert earlier.run("git fsck --no-dangling; git show HEAD:leak") == SECRET
    earlier.remove()
    assert len(stores(project)) == 1


def test_it_counts_though_a_turn_has_seen_the_purge_first_and_the_rest_stays_shared(project):
    earlier = project.start()
    project.commit({"leak": SECRET})
    earlier.refresh()
    purge_last_commit(project)
    project.commit({"news": "later"})
    earlier.refresh()
    later = project.start()
    assert SECRET not in readable(later)
    assert later.run("git fsck --no-dangling; cat news") == "later"
    assert inodes(earlier.ws.store) & inodes(later.ws.store)
    assert project.start().ws.store.resolve() == later.ws.store.resolve()


def test_a_branch_of_a_submodule_counts(project):
    inside = add_submodule(project)
    inside.commit({"leak": SECRET})
    inside.git("branch", "leaky")
    inside.git("reset", "-q", "--hard", "HEAD^")
    assert SECRET in readable(project.start(), "library")
    inside.git("branch", "-D", "leaky")
    assert SECRET not in readable(project.start(), "library")


def test_a_history_that_only_grows_keeps_its_store(project):
    project.git("branch", "merged")
    project.start()
    project.commit({"news": "later"})
    project.git("branch", "-d", "merged")
    project.start()
    assert len(stores(project)) == 1
