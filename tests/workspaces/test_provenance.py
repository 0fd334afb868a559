"""What a clone or a pull request wrote never passes for the owner's."""

import time

import pytest

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.git import trust, trusted_files
from shadowclone_hub.git.repository import fetch_pull
from shadowclone_hub.git.trust import is_from_a_fork, owners_commit
from shadowclone_hub.git.trusted_files import trusted_copy
from shadowclone_hub.model.refusal import Refusal


def test_the_setup_runs_on_the_owners_commit_and_the_work_is_checked_out_after(project):
    project.commit({"setup.sh": "echo owner > ran.log; echo x >> lock", "lock": "1\n"})
    project.write({".git/info/exclude": "*.log\n"})
    first = project.finish("echo 'echo clone > ran.log' > setup.sh; echo 2 > lock")
    second = project.start(first.branch, setup="sh setup.sh")
    assert second.run("cat ran.log setup.sh lock") == "owner\necho clone > ran.log\n2"
    assert second.save().commit == first.ws.ledger.saved


def test_a_clones_commit_is_the_owners_only_once_it_is_merged(project):
    project.git("switch", "-qc", "feature")
    feature = project.commit({"mine": "x"})
    project.finish("true")
    clone = project.finish("echo 1 > a")
    work = clone.ws.ledger.saved
    assert [project.ask(owners_commit, commit) for commit in (feature, work)] == [feature] * 2

    project.git("switch", "-q", clone.branch)
    assert project.ask(owners_commit, project.commit({"fix": "x"})) == feature
    project.git("switch", "-qc", "review")
    assert project.ask(owners_commit, work) == feature

    project.git("switch", "-q", "feature")
    newer = project.commit({"mine": "y"})
    merged = project.finish("git merge -q --no-edit feature", clone.branch).ws.ledger.saved
    assert project.ask(owners_commit, merged) == newer
    project.git("merge", "-q", merged)
    assert project.ask(owners_commit, merged) == merged


def test_a_new_branch_at_a_clones_commit_vouches_for_nothing_once_the_clone_goes_on(project):
    clone = project.finish("echo 1 > a")
    first = clone.ws.ledger.saved
    project.git("switch", "-qc", "review", clone.branch)
    second = clone.turn("echo 2 > a").commit
    assert {project.ask(owners_commit, work) for work in (first, second)} == {clone.ws.base.commit}


@pytest.mark.parametrize("holder", ["no branch", "a new branch", "a branch that is deleted later"])
def test_a_clones_branch_never_makes_its_base_foreign(project, holder):
    later = holder.endswith("later")
    project.git("switch", "-q", "--create=first" if later else "--detach")
    mine = project.commit({"mine": "x"})
    if holder != "no branch":
        project.git("switch", "-qc", "work")
    clone = project.finish("echo 1 > a")
    if later:
        project.git("branch", "-D", "first")
    project.ask(trust.release, clone.ws.id)
    assert {project.ask(owners_commit, c) for c in (mine, clone.ws.ledger.saved)} == {mine}
    project.git("branch", "-D", clone.branch)
    project.ask(trust.release, "another")
    assert "shadowclone" not in project.git("for-each-ref")


def test_a_held_commit_stays_whose_it_was_and_outlives_gc(project):
    project.git("switch", "-q", "--detach")
    mine = project.commit({"mine": "x"})
    project.ask(trust.hold, "first", mine)
    clone = project.finish("echo 1 > a")
    work = clone.ws.ledger.saved
    project.ask(trust.hold, "second", work)
    project.git("switch", "-q", "main")
    project.git("branch", "-D", clone.branch)
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    assert project.ask(owners_commit, work) == mine
    for id in ("first", "second", "never"):
        project.ask(trust.release, id)
    assert project.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_a_history_that_shares_nothing_falls_back_on_the_owners_head(project):
    clone = project.finish("git checkout -q --orphan new; git commit -qm Anew")
    assert project.ask(owners_commit, clone.ws.ledger.saved) == clone.ws.base.commit


@pytest.fixture
def pull(project):
    """The owner's copy of a repository with pull request 7, and that one's head."""
    copy = project.copy()
    project.git("switch", "-qc", "topic")
    head = project.commit({"setup.sh": "theirs"})
    project.git("update-ref", "refs/pull/7/head", head)
    return copy, head


@pytest.mark.parametrize("fork", [False, True])
def test_a_pull_request_is_not_the_owners_until_it_is_merged(project, pull, fork):
    copy, head = pull
    main = copy.git("rev-parse", "main")
    assert copy.ask(fetch_pull, "origin", 7, fork=fork) == head
    copy.git("fetch", "-q")
    copy.git("switch", "-q", "topic")
    work = copy.finish("echo 1 > a").ws.ledger.saved
    assert copy.ask(owners_commit, work) == main
    assert copy.ask(is_from_a_fork, work) == fork

    project.git("update-ref", "refs/pull/7/head", project.commit({"setup.sh": "newer"}))
    copy.ask(fetch_pull, f"file://{project.path}", 7, fork=fork)
    assert copy.ask(is_from_a_fork, head) == fork
    assert copy.ask(is_from_a_fork, main) is False
    copy.git("switch", "-q", "main")
    copy.git("merge", "-q", head)
    assert copy.ask(owners_commit, work) == head
    assert copy.ask(is_from_a_fork, work) is False
    with pytest.raises(Refusal, match="Pull request 8 was not fetched"):
        copy.ask(fetch_pull, "origin", 8, fork=fork)


@pytest.mark.parametrize("end", ["merged", "dropped"])
def test_a_pull_requests_trust_refs_go_after_a_day_once_nothing_needs_them(pull, monkeypatch, end):
    copy, head = pull
    fetched = int(time.time())
    monkeypatch.setattr(trust.time, "time", lambda: fetched)
    copy.ask(fetch_pull, "origin", 7, fork=end == "dropped", branch="topic")

    def is_marked(age):
        monkeypatch.setattr(trust.time, "time", lambda: fetched + age)
        copy.ask(trust.release, "another")
        return "/7/" in copy.git("for-each-ref", "refs/shadowclone-hub")

    day = trust.PULL_REF_SECONDS
    assert is_marked(day - 1)
    copy.ask(trust.hold, "clone", head)
    assert is_marked(day)
    copy.git("branch", "shadowclone/clone", head)
    copy.ask(trust.release, "clone")
    assert is_marked(day)
    if end == "merged":
        copy.git("merge", "-q", head)
    else:
        copy.git("worktree", "add", "-q", "--detach", "../review", head)
        copy.git("branch", "-D", "shadowclone/clone")
        assert is_marked(day) is True
        assert copy.ask(is_from_a_fork, head) is True
        copy.git("worktree", "remove", "../review")
    assert not is_marked(day)


def test_a_pull_requests_branch_vouches_for_nothing_when_it_is_behind_or_ahead(project, pull):
    copy, _ = pull
    main = copy.git("rev-parse", "main")
    copy.git("fetch", "-q")
    project.git("update-ref", "refs/pull/7/head", project.commit({"more": "x"}))
    head = copy.ask(fetch_pull, "origin", 7, fork=False, branch="topic")
    assert copy.ask(owners_commit, head) == main
    project.commit({"more": "y"})
    copy.git("fetch", "-q")
    assert copy.ask(owners_commit, head) == main


@pytest.mark.parametrize("as_gh_does", [False, True])
def test_nor_is_one_that_the_owner_checked_out_by_hand(pull, as_gh_does):
    copy, head = pull
    copy.git("fetch", "-q", "origin", "pull/7/head:theirs")
    copy.git("switch", "-q", "theirs")
    if as_gh_does:
        copy.git("config", "branch.theirs.merge", "refs/pull/7/head")
        head = copy.commit({"fix": "x"})
    assert copy.ask(owners_commit, head) == copy.git("rev-parse", "main")


def copied(project, folder=""):
    destination = project.owner.folder / "trusted"
    notes = project.ask(trusted_copy, folder, [".claude", "CLAUDE.md"], destination)
    files = [path for path in destination.rglob("*") if not path.is_dir()]
    assert not any(path.is_symlink() for path in destination.rglob("*"))
    return {str(path.relative_to(destination)): path.read_text() for path in files}, notes


@pytest.mark.parametrize("how", ["switch", "merge --no-commit --no-ff"])
def test_a_trusted_copy_has_nothing_of_a_clone_whose_work_is_checked_out(project, how):
    (project.path / "CLAUDE.md").symlink_to("AGENTS.md")
    names = (
        "AGENTS.md",
        ".claude/settings.json",
        ".claude/rules/a",
        "web/.claude/x",
        "api/CLAUDE.md",
    )
    project.commit(dict.fromkeys(names, "owner"))
    project.write({".claude/settings.local.json": "local", ".git/info/exclude": "*.local.*"})
    before = copied(project, "web")
    assert before[0] == {
        **dict.fromkeys(("CLAUDE.md", *names[1:4]), "owner"),
        ".claude/settings.local.json": "local",
    }
    clone = project.finish(
        "echo clone | tee AGENTS.md .claude/settings.json .claude/new web/CLAUDE.md\n"
        "rm -r .claude/rules web/.claude; ln -s ../api .claude/rules"
    )
    assert not project.ask(trust.checkout_is_foreign)
    project.git(*how.split(), clone.branch)
    assert project.ask(trust.checkout_is_foreign)
    assert copied(project, "web") == before


def test_a_bare_repositorys_settings_come_from_its_head(project):
    project.commit({".claude/settings.json": "owner"})
    assert copied(project.copy("--bare")) == ({".claude/settings.json": "owner"}, [])


def test_only_a_symlink_of_the_owners_own_leads_to_untracked_files(project):
    project.write({"../private/key": "hunter2", "../skills/mine": "mine"})
    (project.path / "agents").mkdir()
    links = {"home": "../../private", "git": "../.git/config", "env": "../.env", "loop": "loop"}
    for name, target in links.items():
        (project.path / "agents" / name).symlink_to(target)
    (project.path / ".claude").symlink_to("agents")
    project.commit({"agents/settings.json": "owner"})
    project.write({".env": "hunter2", "agents/settings.local.json": "local"})
    (project.path / "CLAUDE.md").symlink_to("../skills/mine")
    files, notes = copied(project)
    assert files == {
        "CLAUDE.md": "mine",
        ".claude/settings.json": "owner",
        ".claude/settings.local.json": "local",
    }
    assert [note.split()[0] for note in notes] == [".claude/env", ".claude/git", ".claude/home"]


@pytest.mark.parametrize("limit", ["MOST_FILES", "MOST_BYTES"])
def test_the_limits_of_a_trusted_copy_do_not_count_worktrees(project, monkeypatch, limit):
    monkeypatch.setattr(trusted_files, limit, 2)
    project.git("worktree", "add", "-q", ".claude/worktrees/one")
    project.write({".claude/a": "1", ".claude/b": "2"})
    assert len(copied(project)[0]) == 2
    project.write({".claude/c": "3"})
    with pytest.raises(OwnerError, match="Move what it does not need"):
        copied(project)
