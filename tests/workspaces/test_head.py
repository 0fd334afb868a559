"""Wherever the agent leaves HEAD, its branch keeps its work."""

import pytest

from shadowclone_hub import workspaces
from tests.workspaces.clone import COMMIT


@pytest.mark.parametrize(
    "leave", ["switch -q main", "switch -q --detach main", "switch -q --orphan nothing"]
)
def test_an_agent_that_stays_elsewhere_does_not_empty_its_branch(project, leave):
    clone = project.finish("git switch -qc feature; echo 1 > a")
    work = clone.ws.ledger.saved
    assert clone.turn(f"git {leave}").commit == work
    assert clone.run("git branch --show-current; cat a").split() == [clone.branch, "1"]
    assert clone.do(workspaces.unsaved) is None


def test_a_visit_to_a_branch_of_the_owners_does_not_make_that_the_work(project):
    project.git("switch", "-qc", "theirs")
    project.commit({"theirs": "x"})
    project.git("switch", "-q", "main")
    clone = project.start()
    assert clone.turn("git switch -q theirs").commit == clone.ws.base.commit


def test_edits_made_elsewhere_come_along_or_are_stashed_and_named(project):
    clone = project.finish("echo 1 > a; echo mine > README.md")
    clone.turn("git switch -q main; echo 2 | tee a b README.md; git add b")
    assert [clone.saved(name) for name in ("a", "b", "README.md")] == ["1", "2", "mine"]
    assert "stash" in clone.unsaved
    assert clone.run("git show stash:README.md stash^3:a").split() == ["2", "2"]


def test_commits_made_elsewhere_are_kept_and_named(project):
    clone = project.finish("echo 1 > a")
    clone.turn(f"git switch -q --detach main; echo 2 > b; {COMMIT} Astray")
    assert clone.saved_files() == {"README.md", "a"}
    assert "left-" in clone.unsaved


def test_a_merge_that_is_unfinished_elsewhere_leaves_the_branch_alone(project):
    clone = project.finish("echo 1 > a")
    work = clone.ws.ledger.saved
    saved = clone.turn(
        f"git switch -qc x main; touch x; {COMMIT} X; git switch -q main\n"
        "git merge -q --no-ff --no-commit x"
    )
    assert saved.commit == work
    assert saved.unfinished == "merge"
