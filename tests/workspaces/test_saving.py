"""Work is never lost, and nothing else of the owner's is touched."""

import contextlib
import itertools
import os
import shutil
import stat

import pytest

from shadowclone_hub import workspaces
from shadowclone_hub.git.command import GitError
from shadowclone_hub.workspaces import WorkspaceGone
from shadowclone_hub.workspaces.save_limits import MOST_NEW_FILES
from tests.support.programs import program
from tests.workspaces.clone import COMMIT, Saboteur, call


def owners_things(project):
    refs = project.git("for-each-ref").splitlines()
    files = (".git/config", ".git/index", ".git/HEAD", "README.md")
    return (
        [ref for ref in refs if "shadowclone" not in ref],
        [(project.path / name).read_bytes() for name in files],
        sorted(path.name for path in project.path.glob(".git/[A-Z]*")),
    )


@pytest.mark.usefixtures("in_each_mode")
def test_uncommitted_work_is_committed_as_the_owner_and_nothing_else_moves(project):
    project.git("config", "user.email", "work@example.com")
    project.commit({"old": "x", "folder/file": "x", ".gitignore": "*.log\n"})
    project.write({"README.md": "The owner is editing this.", ".git/info/exclude": "private\n"})
    before = owners_things(project)
    clone = project.finish(
        f"echo 1 > a; {COMMIT} First; git tag v1; rm -r old folder; ln -s a folder\n"
        "echo 2 > 'b c'; echo 3 > $(printf 'n\\377'); touch a.log b.log private; git add -f b.log"
    )
    new = {"a", "b c", "b.log", "folder", "n\udcff"}
    assert clone.saved_files() == {".gitignore", "README.md", *new}
    assert project.git("log", "--format=%s %ae %ce", f"main..{clone.branch}").splitlines() == [
        f"{s} work@example.com work@example.com" for s in ("Save uncommitted work", "First")
    ]
    assert owners_things(project) == before
    assert clone.run("git status --porcelain") == ""
    assert clone.unsaved is None
    assert clone.do(workspaces.unsaved) is None
    assert (
        clone.save().commit
        == project.git("rev-parse", clone.branch)
        == clone.run("git rev-parse @")
    )


def test_a_signer_and_hooks_cannot_stop_the_saving(project):
    hooks = project.owner.user_home / "hooks"
    hooks.mkdir()
    for name in ("pre-commit", "reference-transaction", "post-checkout", "signer"):
        (hooks / name).write_text("#!/bin/sh\nexit 1\n")
        (hooks / name).chmod(0o755)
    settings = {"commit.gpgsign": "true", "gpg.program": hooks / "signer", "core.hooksPath": hooks}
    for key, value in settings.items():
        project.git("config", "--global", key, value)
    assert project.finish("git config commit.gpgsign true; echo 1 > a").saved("a") == "1"


@pytest.mark.slow
def test_no_git_of_a_save_can_be_killed_unnoticed_and_a_repeat_saves_all(project):
    clone = project.finish(f"echo 1 > a; {COMMIT} First")
    clone.run(f"echo 2 > b; {COMMIT} Second; echo 3 > a; echo 4 > c")
    start = clone.ws
    folder = project.owner.user_home
    copy = project.owner.folder / "before"
    shutil.copytree(folder, copy, symlinks=True)
    saboteur = Saboteur(project.owner, program("git"))
    clone.save()
    gits = saboteur.count
    assert gits > 20
    for victim in range(1, gits + 1):
        shutil.rmtree(folder)
        shutil.copytree(copy, folder, symlinks=True)
        clone.ws = start
        saboteur.arm(victim, "kill -9 $$")
        with pytest.raises(GitError):
            clone.save()
        assert clone.subjects()[-1] == "First"
        clone.save()
        assert clone.subjects() == ["Save uncommitted work", "Second", "First"]
        assert clone.branch == start.ledger.branch
        assert clone.saved("a") == "3"
        assert clone.unsaved is None


@pytest.mark.parametrize("how", ["exit 137", "exit 128", "echo 'bwrap: no memory' >&2; exit 1"])
def test_only_gits_own_no_is_a_no(project, how):
    git = project.plan().ws.owner()
    saboteur = Saboteur(project.owner, program("git"))
    assert call(git.ask, "config", "no.such") is None
    saboteur.arm(1, how)
    with pytest.raises(GitError):
        call(git.ask, "config", "no.such")


def test_a_save_that_was_cut_short_after_moving_the_branch_keeps_that_branch(project):
    clone = project.finish("echo 1 > a")
    first = clone.branch

    def record(ledger):
        if ledger.saved != clone.ws.ledger.saved:
            raise KeyboardInterrupt
        clone.change(ledger=ledger)

    clone.run("echo 2 > a")
    with pytest.raises(KeyboardInterrupt):
        clone.do(workspaces.save, record)
    assert clone.do(workspaces.take_in) is None
    clone.turn("echo 3 > a")
    assert clone.branch == first
    assert clone.saved("a") == "3"


def test_an_amended_tip_replaces_the_branch_and_the_old_one_stays(project):
    clone = project.finish(f"echo 1 > a; {COMMIT} First")
    old = clone.ws.ledger.saved
    clone.turn("echo 2 > a; git commit -qa --amend -m Second")
    assert clone.subjects() == ["Second"]
    assert project.git("for-each-ref", "--format=%(objectname)", "refs/shadowclone") == old


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (f"git switch -qc side; echo 1 > a; {COMMIT} Side; git switch -q -", "branch or tag side"),
        (f"git switch -q main; echo 1 > a; {COMMIT} Side; git switch -q -", "branch or tag main"),
        (f"echo 1 > a; {COMMIT} Tagged; git tag -am v v1; git reset -q --hard HEAD~", "tag v1"),
        ("echo 1 > a; git stash -qu", "a stash"),
        ("git init -q sub; echo 1 > sub/a", "nested repository sub/"),
        (f"git init -q sub; (cd sub; echo 1 > a; {COMMIT} In); {COMMIT} Out", "repository sub/"),
        (f"mkdir sub; touch sub/a; {COMMIT} Out; git init -q sub", "nested repository sub/"),
        (
            "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),empty; "
            "mkdir empty; git commit -qm Link; touch empty/work",
            "files in the submodule empty",
        ),
        ("git worktree add -q --detach ~/other", "second worktree"),
    ],
)
def test_what_a_branch_cannot_carry_is_named_and_survives_a_refresh(project, command, named):
    clone = project.finish(f"{command}; echo 2 > edit")
    assert named in clone.unsaved
    assert clone.saved("edit") == "2"
    assert project.git("tag") == ""
    project.commit({"later": "x"})
    clone.refresh()
    assert named in clone.do(workspaces.unsaved)


@pytest.mark.parametrize(
    "command",
    [
        "git switch -qc elsewhere",
        "git switch -q --detach",
        "git checkout -q --orphan nothing",
        "touch .git/index.lock .git/HEAD.lock",
        "touch a; git add a; git commit -qm A; git update-index --assume-unchanged a",
        "touch a; git add a; git commit -qm A; git update-index --skip-worktree a",
        "echo damaged > .git/index",
        "rm .git/index",
        "touch b; git add b; rm b; mkdir b",
        "touch b; git add b; rm b; mkfifo b",
        "ln -s /etc/passwd .git/BISECT_START; mkdir -p .git/rebase-merge/orig-head",
    ],
)
def test_the_work_is_saved_whatever_state_git_was_left_in(project, command):
    clone = project.finish(f"{command}; echo 1 > a")
    assert clone.saved_files() == {"README.md", "a"}
    assert clone.saved("a") == "1"
    assert project.git("merge-base", "main", clone.branch) == clone.ws.base.commit
    assert clone.unsaved is None or "BISECT" in command


CONFLICT = (
    f"git switch -qc side; echo 1 > a; {COMMIT} Side; git switch -q -; echo 2 > a; {COMMIT} Own"
)


def test_a_merge_that_is_under_way_is_saved_as_unfinished_and_can_be_finished(project):
    clone = project.start()
    saved = clone.turn(f"{CONFLICT}; ! git merge side")
    assert saved.unfinished == "merge"
    assert "<<<<<<<" in clone.saved("a")
    assert "an unfinished merge" in saved.unsaved
    assert clone.save().commit == saved.commit
    saved = clone.turn(f"echo 3 > a; {COMMIT} Merged")
    assert len(project.git("log", "-1", "--format=%P", clone.branch).split()) == 2
    assert saved.unfinished is None
    assert saved.unsaved is None


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("! git rebase side", "rebase"),
        ("! git rebase --apply side", "rebase"),
        ("git bisect start HEAD main", "bisect"),
    ],
)
def test_while_head_has_only_part_of_the_work_the_whole_is_saved(project, command, name):
    clone = project.start()
    saved = clone.turn(f"{CONFLICT}; echo 1 > late; {COMMIT} Late; {command}")
    assert saved.unfinished == name
    assert clone.subjects() == ["Late", "Own"]
    assert "late (+1 -0)" in clone.diff().text


def test_a_branch_that_the_owner_has_checked_out_is_left_alone(project):
    clone = project.finish("echo 1 > a")
    first = clone.branch
    project.git("switch", "-q", first)
    theirs = project.git("rev-parse", first)
    assert clone.do(workspaces.take_in) is None
    clone.turn("echo 2 > a")
    assert clone.saved("a") == "2"
    assert project.git("rev-parse", first) == theirs
    clone.turn("echo 3 > a")
    assert clone.branch == f"{first}-2"


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_branch_named_shadowclone_is_no_obstacle(project, when):
    if when == "before":
        project.git("branch", "shadowclone")
    clone = project.start()
    project.git("branch", "-f", "shadowclone")
    clone.turn("echo 1 > a")
    clone.turn("echo 2 > a")
    assert clone.branch == f"shadowclone-{clone.ws.id}"
    assert clone.saved("a") == "2"


def test_a_repository_that_is_gone_fails_the_save_and_one_above_it_gets_nothing(project):
    project.owner.git(project.owner.user_home, "init", "-q")
    clone = project.start()
    clone.run("echo 1 > a")
    (project.path / ".git").rename(project.path / "moved")
    with pytest.raises(GitError, match="not a git repository"):
        clone.save()
    assert "is kept" in clone.do(workspaces.unsaved)
    (project.path / "moved").rename(project.path / ".git")
    clone.save()
    assert clone.saved("a") == "1"


@pytest.mark.parametrize("harm", ["rm -rf .git", "rm -rf .git; git init -q", "rm -r .git/refs"])
def test_a_git_folder_that_is_gone_is_made_again_around_the_files(project, harm):
    clone = project.finish(f"echo 1 > a; {COMMIT} First")
    clone.run(f"echo 2 > b; {COMMIT} Lost; echo 3 > c; {harm}")
    assert ".git is gone" in clone.do(workspaces.unsaved)
    assert "this is the saved work" in clone.diff().text
    assert clone.save().warnings[0].code == "workspace"
    assert clone.subjects() == ["Save uncommitted work", "First"]
    assert clone.saved_files() == {"README.md", "a", "b", "c"}
    assert clone.turn(f"echo 4 > d; {COMMIT} Next").warnings == ()


@pytest.mark.parametrize("failing_move", [1, 2, None])
def test_a_broken_git_folder_is_kept_wherever_its_repair_stops(project, monkeypatch, failing_move):
    clone = project.start()
    stash = clone.run("echo 1 > a; git stash -qu; git rev-parse stash; rm .git/HEAD")
    moves = itertools.count(1)
    move = shutil.move

    def unreliable(source, target):
        if next(moves) == failing_move:
            raise KeyboardInterrupt
        move(source, target)

    monkeypatch.setattr(shutil, "move", unreliable)
    with contextlib.suppress(KeyboardInterrupt):
        clone.save()
    clone.run("rm -f .git/config")  # a second breakage takes nothing from the first
    clone.save()
    (kept,) = project.owner.home.root.rglob(".git/refs/stash")
    assert kept.read_text().strip() == stash
    assert str(kept.parents[3]) in clone.unsaved


def test_a_repair_that_was_cut_short_leaves_the_history_whole(project):
    clone = project.finish("echo 1 > a")
    clone.run("rm -rf .git")
    saboteur = Saboteur(project.owner, program("git"))
    saboteur.order.write_text('case "$*" in *" reset "*) kill -9 $$;; esac; victim=0')
    with pytest.raises(GitError):
        clone.refresh()
    clone.turn(f"echo 2 > b; {COMMIT} Next")
    assert clone.subjects() == ["Next", "Save uncommitted work"]


@pytest.mark.parametrize("kind", [stat.S_IFIFO, stat.S_IFSOCK], ids=["pipe", "socket"])
def test_a_tracked_file_that_became_no_file_is_named_and_the_rest_is_saved(project, kind):
    clone = project.start()
    clone.run("rm README.md; echo 1 > a")
    os.mknod(clone.path / "README.md", kind | 0o600)
    assert "(README.md)" in clone.diff().text
    assert "(README.md)" in clone.save().unsaved
    assert clone.saved("a") == "1"
    assert clone.saved("README.md") == "A project."


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads every folder")
def test_a_folder_that_git_cannot_open_is_named(project):
    clone = project.finish("mkdir shut; echo 1 | tee a > shut/new; chmod 0 shut")
    assert clone.saved("a") == "1"
    assert "(shut/)" in clone.unsaved
    assert clone.turn("chmod 700 shut").unsaved is None
    assert clone.saved("shut/new") == "1"


def test_a_moved_workspace_is_called_gone_and_made_again(project):
    clone = project.finish("echo 1 > a")
    moved = clone.path.rename(project.owner.folder / "moved")
    for step in (clone.save, clone.refresh):
        with pytest.raises(WorkspaceGone):
            step()
    assert clone.do(workspaces.unsaved) is None
    assert "+1" in clone.diff().text
    clone.make()
    clone.turn("cp a b")
    assert clone.saved("b") == "1"
    project.owner.git(moved, "fsck")


def test_the_side_folder_may_be_deleted(project):
    clone = project.start()
    clone.run("echo 1 > a")
    shutil.rmtree(clone.ws.side)
    clone.save()
    assert clone.saved("a") == "1"


def test_a_clone_that_changed_nothing_adds_no_commit_to_a_signed_base(project):
    signature = "gpgsig -----BEGIN SSH SIGNATURE-----\n x\n -----END SSH SIGNATURE-----"
    signed = project.owner.folder / "commit"
    signed.write_text(project.git("cat-file", "commit", "@").replace("\n\n", f"\n{signature}\n\n"))
    project.git("update-ref", "HEAD", project.git("hash-object", "-w", "-t", "commit", signed))
    project.git("config", "--global", "log.showSignature", "true")
    clone = project.finish("true")
    assert project.git("rev-parse", clone.branch) == clone.ws.base.commit


def test_what_the_owner_did_in_the_workspace_keeps_it(project):
    clone = project.finish("echo 1 > a")
    clone.run("echo 2 > a")
    assert "not on its branch" in clone.do(workspaces.unsaved)
    clone.run("git checkout a; git commit -q --allow-empty -m Note")
    assert "not on its branch" in clone.do(workspaces.unsaved)


@pytest.mark.slow
def test_a_flood_of_files_and_a_huge_one_do_not_bury_the_real_edit(project):
    clone = project.start()
    clone.run(
        "mkdir deps src; (cd deps; seq 20000 | xargs touch); truncate -s 500M big.bin\n"
        "echo edited > README.md; touch src/new"
    )
    first_page = clone.diff().text
    assert "+edited" in first_page
    assert "big.bin" in first_page
    clone.save()
    files = clone.saved_files()
    assert clone.saved("README.md") == "edited"
    assert "src/new" in files
    assert len(files) == MOST_NEW_FILES + 1
    assert "15,001" in clone.unsaved
    assert "deps" in clone.unsaved
