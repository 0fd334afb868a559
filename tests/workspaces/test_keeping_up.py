"""The moving base, merging into a workspace, and knowing when the work is merged."""

import attrs
import pytest

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.git.command import GitError
from shadowclone_hub.workspaces import Merge
from shadowclone_hub.workspaces.workspace import MOST_OWN_COMMITS
from tests.support.programs import program
from tests.workspaces.clone import COMMIT, Saboteur

LINES = "".join(f"{number}\n" for number in range(30))


def facts(clone):
    standing = clone.standing()
    return standing.base.commit, standing.files, standing.behind, standing.merged


@pytest.mark.parametrize("command", ["git merge -q --no-edit main", "git rebase -q main"])
def test_the_base_follows_what_the_work_holds(project, command):
    clone = project.finish("printf '1\\n2\\n' > a; rm README.md")
    first = clone.ws.base.commit
    project.commit({"news": "1"})
    second = project.commit({"news": "2"})
    assert attrs.astuple(clone.standing())[1:7] == (2, 2, 1, 2, None, None)
    assert facts(clone)[0] == first
    clone.refresh()
    clone.run(command)
    project.commit({"news": "3"})
    assert "news" not in clone.diff().text
    clone.save()
    assert facts(clone) == (second, 2, 1, False)


def test_an_empty_clone_that_catches_up_is_still_empty_and_not_merged(project):
    clone = project.finish("true")
    newest = project.commit({"news": "x"})
    assert clone.do(workspaces.merge, project.base()) == Merge(newest)
    clone.save()
    assert facts(clone) == (newest, 0, 0, False)


@pytest.mark.parametrize("how", ["fast-forward", "merge", "squash", "rebase", "on origin"])
def test_a_merged_clone_says_so_and_keeps_its_diff(project, how):
    project.commit({"lines": LINES})
    origin = project
    project = project.copy()
    clone = project.finish(f"sed -i 1d lines; {COMMIT} First; echo 1 > a")
    start = clone.ws.base.commit
    if how == "squash":
        project.commit({"lines": f"{LINES}before\n"})
    elif how in ("merge", "rebase"):
        project.commit({"news": "x"})
    assert facts(clone)[3] is False
    if how == "rebase":
        project.git("cherry-pick", f"main..{clone.branch}")
    elif how == "on origin":
        origin.git("pull", "-q", project.path, clone.branch)
        project.git("fetch", "-q")
    else:
        project.git("merge", "-q", "--squash" if how == "squash" else "--no-edit", clone.branch)
    if how == "squash":
        project.commit({})
        project.commit({"a": "after"})
    base, files, _, merged = facts(clone)
    assert base == start
    assert files == 2
    assert merged is True
    assert clone.diff().text.startswith("2 files changed")

    merged_tip = clone.ws.ledger.saved
    clone.turn("echo more > more")
    base, files, _, merged = facts(clone)
    assert (base, files) == ((start, 3) if how in ("squash", "rebase") else (merged_tip, 1))
    assert merged is False


@pytest.mark.parametrize("commits", [MOST_OWN_COMMITS - 1, MOST_OWN_COMMITS, MOST_OWN_COMMITS + 1])
def test_a_merged_clone_keeps_its_diff_however_many_commits_it_made(project, commits):
    clone = project.start()
    start = clone.ws.base.commit
    branch = clone.run("git symbolic-ref HEAD")
    head = f"commit {branch}\ncommitter A <a@example.com> 0 +0000\ndata 0\n"
    stream = [f"{head}M 644 inline {number}\ndata 0\n" for number in range(commits)]
    (clone.path / ".git/stream").write_text(f"reset {branch}\nfrom {start}\n{''.join(stream)}")
    clone.turn("git fast-import --quiet < .git/stream; git reset -q --hard")
    assert len(clone.ws.ledger.own) == min(commits, MOST_OWN_COMMITS)
    project.git("merge", "-q", clone.branch)
    assert facts(clone) == (start, commits, 0, True)


def test_a_base_that_was_rewritten_or_is_gone(project):
    root = project.git("rev-parse", "HEAD")
    project.git("switch", "-qc", "topic")
    project.commit({"draft": "x"})
    clone = project.finish("echo 1 > a")
    project.git("reset", "-q", "--hard", root)
    rewritten = project.commit({"final": "x"})
    assert facts(clone) == (root, 2, 1, False)
    assert "b/draft" in clone.diff().text  # a merge would bring it back
    clone.turn("git rebase -q --onto topic HEAD~")
    assert facts(clone) == (rewritten, 1, 0, False)
    project.git("switch", "-q", "main")
    project.git("branch", "-D", "topic")
    assert facts(clone) == (rewritten, 1, None, False)


def test_a_killed_git_never_changes_the_standing(project):
    clone = project.finish("echo 1 > a")
    project.commit({"a": "other"})
    saboteur = Saboteur(project.owner, program("git"))
    clone.do(workspaces.standing)
    for victim in range(1, saboteur.count + 1):
        saboteur.arm(victim, "kill -9 $$")
        with pytest.raises(GitError):
            clone.do(workspaces.standing)


@pytest.mark.usefixtures("in_each_mode")
def test_a_conflict_with_the_base_is_left_to_the_agent_by_name(project):
    clone = project.finish("echo mine | tee README.md > 'b c'")
    before = clone.ws.ledger.saved
    newest = project.commit({"README.md": "theirs\n", "b c": "theirs\n", "news": "x"})
    assert clone.do(workspaces.merge, project.base()) == Merge(newest, ("README.md", "b c"))
    assert "news" not in clone.diff().text
    with pytest.raises(OwnerError, match="a merge is unfinished"):
        clone.do(workspaces.merge, project.base())
    clone.turn(f"echo both | tee README.md > 'b c'; {COMMIT} Resolved")
    assert facts(clone) == (newest, 2, 0, False)
    assert "-<<<<<<<" in clone.diff(since=before).text
    assert "conflict markers, which count as removed" in clone.changes(since=before).text
    assert "conflict markers" not in clone.changes().text


def test_a_merge_keeps_what_the_setup_changed(project):
    clone = project.start(setup="echo locked >> README.md")
    project.commit({"README.md": "New first line\nA project.\n"})
    assert clone.do(workspaces.merge, project.base()).conflicts == ()
    assert clone.run("cat README.md") == "New first line\nA project.\nlocked"


def test_the_owners_commits_on_the_branch_are_taken_in(project):
    clone = project.finish("echo 1 > a")
    assert clone.do(workspaces.take_in) is None
    branch = clone.branch
    project.git("switch", "-q", branch)
    theirs = project.commit({"fix": "x"})
    project.git("switch", "-q", "main")
    assert clone.do(workspaces.take_in) == Merge(theirs)
    clone.change(ledger=attrs.evolve(clone.ws.ledger, saved=theirs))
    clone.turn("cp fix b")
    assert clone.branch == branch
    assert project.git("rev-parse", f"{branch}^") == theirs


def test_a_branch_is_deleted_only_if_its_present_tip_is_merged(project):
    clone = project.finish("echo 1 > a")
    tip = clone.ws.ledger.saved
    branch = clone.branch
    project.git("branch", "shadowclone/other123", tip)
    project.git("update-ref", f"refs/remotes/origin/{branch}", tip)
    project.git("tag", "v1", tip)
    assert not clone.do(workspaces.delete_branch, None)
    project.git("switch", "-q", branch)
    assert not clone.do(workspaces.delete_branch, tip)
    project.commit({"later": "x"})
    project.git("switch", "-q", "main")
    project.git("merge", "-q", tip)
    assert not clone.do(workspaces.delete_branch, tip)
    project.git("branch", "-f", branch, tip)
    assert clone.do(workspaces.delete_branch, None)
    assert not clone.do(workspaces.delete_branch, None)


def test_the_diff_outlives_the_branch_of_a_squashed_pull_request(project):
    clone = project.finish("echo 1 > a")
    clone.remove()
    assert clone.do(workspaces.delete_branch, clone.ws.ledger.saved)
    project.git("gc", "-q", "--prune=now")
    assert project.git("branch", "-l", clone.branch) == ""
    assert clone.standing().files == 1


def take_in(clone, files):
    """The owner commits on the branch, and the runner takes that in."""
    project = clone.project
    project.git("switch", "-q", clone.branch)
    theirs = project.commit(files)
    project.git("switch", "-q", "main")
    merge = clone.do(workspaces.take_in)
    clone.change(ledger=attrs.evolve(clone.ws.ledger, saved=merge.commit))
    return theirs


@pytest.mark.parametrize("twist", ["none", "saved with markers first", "saved as one commit"])
def test_an_aborted_merge_takes_no_commit_of_the_owners_off_the_branch(project, twist):
    project.commit({".gitattributes": "*.key filter=locked\n"})
    clone = project.finish("echo 1 > a")
    first = clone.branch
    clone.run(f"echo mine > a; {COMMIT} Mine")
    theirs = take_in(clone, {"a": "theirs\n", "fix": "x"})
    if twist == "saved with markers first":
        clone.save()
    secret = f"echo x > a.key; {COMMIT} Key" if twist == "saved as one commit" else ""
    saved = clone.turn(f"git merge --abort; {secret}")
    assert clone.branch == f"{first}-2"
    assert clone.saved("a") == "mine"
    assert saved.warnings[0].code == "branch_moved"
    assert first in saved.warnings[0].text.split()
    assert project.git("show", f"{first}:fix") == "x"
    assert project.git("branch", "--contains", theirs).split() == [first]
    assert clone.save().warnings == ()
    assert clone.branch == f"{first}-2"


def test_an_aborted_merge_is_not_passed_off_as_done_by_the_next(project):
    clone = project.finish("echo 1 > a")
    clone.run(f"echo mine > a; {COMMIT} Mine")
    take_in(clone, {"a": "theirs\n", "fix": "x"})
    clone.run("git merge --abort")
    take_in(clone, {"more": "x"})
    assert clone.run("cat fix more") == "xx"


def test_a_rebase_that_keeps_the_owners_commits_keeps_the_branch(project):
    clone = project.finish("echo 1 > a")
    first = clone.branch
    take_in(clone, {"fix": "x"})
    project.commit({"news": "x"})
    clone.turn("git rebase -q main")
    assert clone.branch == first
    assert clone.saved("fix") == "x"
    assert clone.saved("news") == "x"
