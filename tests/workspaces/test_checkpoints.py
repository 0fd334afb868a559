"""Nothing that the check does is taken for work."""

import pytest

from shadowclone_hub import workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.git.command import GitError
from shadowclone_hub.workspaces.checkpoints import git_folder
from tests.support.programs import program
from tests.workspaces.clone import COMMIT, Saboteur

STATE = "git for-each-ref; git symbolic-ref HEAD; git status --porcelain; git stash list; cat a"
HARMS = {
    "files": "touch coverage; echo changed > a; rm README.md; mkdir -p x/y; touch x/y/z",
    "commit": f"echo changed > a; touch junk; {COMMIT} Check; git tag checked",
    "checkout": "git switch -q main; git branch -D @{-1}; git gc -q --prune=now",
    "index": "touch x.log; git add -f x.log; git rm -q --cached a",
    "stash": "echo changed > a; git stash -q",
    "merge": f"git switch -qc x main; echo x > a; {COMMIT} X; git switch -q -; ! git merge x",
    "ignoring": "echo junk >> .gitignore; mkdir d; echo x > d/.gitignore; touch junk d/x",
    "unignoring": "rm .gitignore; echo '!*.log' > kept/.gitignore",
    "hiding": "git update-index --skip-worktree a; echo changed > a; echo a >> .git/info/exclude",
    "repository": "git init -q nested; rm a; mkdir a; touch a/b",
    "deep": "mkdir -p .git/$(yes d/ | head -1100 | tr -d '\\n'); chmod 0 .git/d",
    "no git": "rm -rf .git",
}


@pytest.fixture
def clone(project):
    project.commit({".gitignore": "*.log\n"})
    return project.finish("echo 1 > a; mkdir kept; touch kept/agent.log")


@pytest.mark.parametrize("harm", HARMS)
def test_the_check_is_undone(clone, harm):
    before = clone.run(STATE)
    saved = clone.ws.ledger.saved
    checkpoint = clone.do(workspaces.take_checkpoint)
    clone.run(f"touch check.log; {HARMS[harm]}")
    undone = clone.do(workspaces.restore_checkpoint, checkpoint)
    assert harm != "files" or undone == ["README.md", "a", "coverage", "x/y/z"]
    assert clone.run(STATE) == before
    assert clone.save().commit == saved
    assert clone.unsaved is None
    assert clone.changes().text.endswith("):\n  kept/agent.log\n")
    clone.run("echo 2 > a")
    assert clone.do(workspaces.restore_checkpoint, checkpoint) == []
    assert clone.run("cat a") == "2"


@pytest.mark.usefixtures("in_each_mode")
def test_after_a_killed_runner_neither_a_view_nor_a_save_has_the_checks_work(clone):
    saved = clone.ws.ledger.saved
    clone.do(workspaces.take_checkpoint)
    clone.run(HARMS["commit"])
    assert "junk" not in clone.diff().text
    assert "check was cut short" in clone.do(workspaces.unsaved)
    assert clone.save().commit == saved
    assert clone.unsaved is None


def test_an_undoing_that_was_cut_short_goes_on(clone):
    saved = clone.ws.ledger.saved
    checkpoint = clone.do(workspaces.take_checkpoint)
    clone.run(HARMS["commit"])
    saboteur = Saboteur(clone.project.owner, program("git"))
    for victim in (1, 6, 12):
        saboteur.arm(victim, "kill -9 $$")
        with pytest.raises(GitError):
            clone.do(workspaces.restore_checkpoint, checkpoint)
    assert clone.save().commit == saved


def test_what_was_left_unsaved_outlives_the_check(clone):
    clone.turn("truncate -s 60M big; git init -q nested")
    assert clone.do(workspaces.restore_checkpoint, clone.do(workspaces.take_checkpoint)) == []
    assert clone.run("ls -d big nested").split() == ["big", "nested"]


@pytest.mark.parametrize(
    ("limit", "at_it", "past_it"),
    [
        ("BYTES", "truncate -s 1000 junk", "truncate -s 1001 junk"),
        ("FILES", "seq 1000 | xargs touch", "touch more"),
        ("DEPTH", "mkdir -p $(yes d/ | head -50 | tr -d '\\n')", "mkdir e; mv d e"),
    ],
)
def test_the_limits_of_the_backup_of_git(project, monkeypatch, limit, at_it, past_it):
    clone = project.start()
    git = clone.path / ".git"
    usual = [path for path in git.rglob("*") if not path.is_relative_to(git / "objects")]
    size = sum(path.stat().st_size for path in usual if path.is_file())
    if so_far := {"BYTES": size, "FILES": len(usual)}.get(limit):
        monkeypatch.setattr(git_folder, f"MOST_BACKUP_{limit}", so_far + 1000)
    clone.run(f"cd .git; {at_it}")
    assert clone.do(workspaces.restore_checkpoint, clone.do(workspaces.take_checkpoint)) == []
    clone.run(f"cd .git; {past_it}")
    with pytest.raises(OwnerError, match="too large to back up"):
        clone.do(workspaces.take_checkpoint)
    assert not [*clone.ws.side.rglob("before-check")]
