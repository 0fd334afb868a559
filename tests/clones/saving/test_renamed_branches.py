"""A commit on a branch that the owner renamed is named, and then followed."""

import pytest

from tests.support.warnings import warning_text


def rename_and_commit(own_node, branch, name):
    own_node.git("branch", "-m", branch, name)
    own_node.git("switch", "-q", name)
    own_node.owner.commit(own_node.repository, {name: "the owner's"})
    own_node.git("switch", "-q", "main")


def test_each_renaming_is_named_and_followed_even_with_no_workspace(own_node):
    clone = own_node.finish("run: echo 1 > a")
    own_node.call("archive", id=clone["id"])
    files = {"README.md", "a"}
    for branch, name in [(clone["branch"], "one"), ("one", "two"), (clone["branch"], "three")]:
        rename_and_commit(own_node, branch, name)
        read = own_node.clone(clone["id"])
        moved = warning_text(read, "branch_moved")
        assert f"changed {name} " in moved or name in own_node.saved_files(read)
        files.add(name)
        assert own_node.saved_files(own_node.resume(clone, f"say: {name}")) == files


@pytest.mark.parametrize("earlier", ["checked out", "merged"])
def test_a_renaming_is_followed_after_the_work_has_left_that_branch(own_node, earlier):
    clone = own_node.finish("run: echo 1 > a")
    if earlier == "merged":
        own_node.git("merge", "-q", clone["branch"])
    else:
        own_node.git("switch", "-q", clone["branch"])
        own_node.resume(clone, "run: echo 2 > a")
    rename_and_commit(own_node, clone["branch"], "feature")
    after = own_node.resume(clone, "run: echo 3 > b")
    assert own_node.saved_files(after) == {"README.md", "a", "b", "feature"}
