"""A setup that the owner adds or corrects reaches the clones that already have a workspace."""

import pytest

from shadowclone_hub.agents.kind import Mode


@pytest.mark.parametrize("first", [None, "echo old > installed"])
def test_it_runs_once_before_the_next_command_or_turn(own_node, first):
    own_node.owner.commit(own_node.repository, {".gitignore": "installed\n"})
    own_node.register(mode=Mode.UNRESTRICTED, setup=first)
    clone = own_node.finish("run: touch work")
    own_node.register(mode=Mode.UNRESTRICTED, setup="echo new >> installed")

    own_node.call("run", id=clone["id"], command="grep -c new installed")
    assert own_node.reaches(clone["id"], "done")["run"]["output"] == "1\n"

    own_node.resume(clone, "run: touch more")
    assert (own_node.workspace(clone["id"]) / "installed").read_text().count("new") == 1


def test_a_merge_in_between_does_not_hide_it(own_node):
    own_node.register(mode=Mode.UNRESTRICTED, setup="true")
    clone = own_node.finish("run: touch work")
    own_node.register(mode=Mode.UNRESTRICTED, setup="touch new", check="false", merge=True)
    own_node.attempt("merge", id=clone["id"])
    assert own_node.reaches(clone["id"], "done")["merge"]["state"] == "check_failed"

    own_node.call("run", id=clone["id"], command="test -f new")
    assert own_node.reaches(clone["id"], "done")["run"]["exit"] == 0
