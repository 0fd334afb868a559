"""Work is never lost, and nothing else of the owner's is touched."""

import resource

import pytest

from shadowclone_hub.workspaces.snapshot import MOST_FILE_BYTES, MOST_NEW_FILES
from tests.support.caps import capped

COMMIT = "git add -A && git commit -qm"


def owners_things(desk):
    refs = desk.git("for-each-ref").splitlines()
    files = (".git/config", ".git/index", ".git/HEAD", "README.md")
    return (
        [ref for ref in refs if "shadowclone" not in ref],
        [(desk.repository / name).read_bytes() for name in files],
        sorted(path.name for path in desk.repository.glob(".git/[A-Z]*")),
    )


def test_uncommitted_work_is_committed_as_the_owner_and_nothing_else_moves(desk):
    desk.git("config", "user.email", "work@example.com")
    desk.owner.commit(desk.repository, {"old": "x", "folder/file": "x", ".gitignore": "*.log\n"})
    (desk.repository / "README.md").write_text("The owner is editing this.")
    (desk.repository / ".git/info/exclude").write_text("private\n")
    before = owners_things(desk)
    clone = desk.finish(
        f"run: echo 1 > a; {COMMIT} First; git tag v1; rm -r old folder; ln -s a folder\n"
        "run: echo 2 > 'b c'; echo 3 > $(printf 'n\\377');\n"
        "run: touch a.log b.log private; git add -f b.log"
    )
    assert desk.saved_files(clone) == {
        ".gitignore",
        "README.md",
        "a",
        "b c",
        "b.log",
        "folder",
        "n\udcff",
    }
    history = desk.git("log", "--format=%s %ae %ce", f"main..{clone['branch']}").splitlines()
    assert history == [
        f"{s} work@example.com work@example.com" for s in ("Save uncommitted work", "First")
    ]
    assert owners_things(desk) == before
    assert desk.owner.git(clone["workspace"], "status", "--porcelain") == ""
    assert "kept" not in clone["reason"]


@pytest.mark.parametrize("signer", ["exit 1", "sleep 1000"])
def test_a_signer_and_hooks_cannot_stop_the_saving(desk, signer):
    hooks = desk.owner.user_home / "hooks"
    hooks.mkdir()
    for name in ("pre-commit", "reference-transaction", "post-checkout", "signer"):
        (hooks / name).write_text(f"#!/bin/sh\n{signer}\n")
        (hooks / name).chmod(0o755)
    for key, value in {
        "commit.gpgsign": "true",
        "gpg.program": hooks / "signer",
        "core.hooksPath": hooks,
    }.items():
        desk.git("config", "--global", key, value)
    clone = desk.finish("run: git config commit.gpgsign true; echo 1 > a")
    assert desk.saved(clone, "a") == "1"


def test_an_amended_tip_replaces_the_branch_and_the_old_one_stays(desk):
    clone = desk.finish(f"run: echo 1 > a; {COMMIT} First")
    old = desk.git("rev-parse", clone["branch"])
    clone = desk.resume(clone, "run: echo 2 > a; git commit -qa --amend -m Second")
    assert desk.git("log", "--format=%s", f"main..{clone['branch']}") == "Second"
    assert desk.git("for-each-ref", "--format=%(objectname)", "refs/shadowclone") == old


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (
            f"git switch -qc side; echo 1 > a; {COMMIT} Side; git switch -q -",
            "side branch or tag side",
        ),
        (f"echo 1 > a; {COMMIT} Tagged; git tag -am v v1; git reset -q --hard HEAD~", "tag v1"),
        ("echo 1 > a; git stash -qu", "a stash"),
        ("git init -q sub; echo 1 > sub/a", "nested repository sub/"),
        (
            f"git init -q sub; (cd sub; echo 1 > a; {COMMIT} In); {COMMIT} Out",
            "nested repository sub/",
        ),
        (f"mkdir sub; touch sub/a; {COMMIT} Out; git init -q sub", "nested repository sub/"),
        (
            "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),empty; "
            "mkdir empty; git commit -qm Link; touch empty/work",
            "files in the submodule empty",
        ),
        ("git worktree add -q --detach ~/other", "second worktree"),
    ],
)
def test_what_a_branch_cannot_carry_is_named_and_its_workspace_kept(desk, command, named):
    desk.configure(keep_days=0)
    clone = desk.finish(f"run: {command}; echo 2 > edit")
    assert named in clone["reason"]
    assert desk.saved(clone, "edit") == "2"
    assert desk.git("tag") == ""
    desk.tidy()
    assert desk.workspace(clone["id"]).exists()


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
    ],
)
def test_the_work_is_saved_whatever_state_git_was_left_in(desk, command):
    clone = desk.finish(f"run: {command}; echo 1 > a")
    assert (desk.saved_files(clone), desk.saved(clone, "a")) == ({"README.md", "a"}, "1")
    assert "kept" not in clone["reason"]


def test_a_merge_that_is_under_way_is_saved_and_can_be_finished(desk):
    clone = desk.finish(
        f"run: git switch -qc side; echo 1 > a; {COMMIT} Side; git switch -q -\n"
        f"run: echo 2 > a; {COMMIT} Own; git merge side"
    )
    assert "<<<<<<<" in desk.saved(clone, "a")
    clone = desk.resume(clone, f"run: echo 3 > a; {COMMIT} Merged")
    assert len(desk.git("log", "-1", "--format=%P", clone["branch"]).split()) == 2
    assert "kept" not in clone["reason"]


@pytest.mark.parametrize("taken_over", ["checked out", "moved"])
def test_a_branch_that_the_owner_took_over_is_left_alone(desk, taken_over):
    clone = desk.finish("run: echo 1 > a")
    first = clone["branch"]
    desk.git("switch", "-q", first)
    if taken_over == "moved":
        desk.owner.commit(desk.repository, {"theirs": "x"})
        desk.git("switch", "-q", "main")
    theirs = desk.git("rev-parse", first)
    clone = desk.resume(clone, "run: echo 2 > a")
    assert clone["branch"] == f"{first}-2"
    assert (desk.saved(clone, "a"), desk.git("rev-parse", first)) == ("2", theirs)
    assert desk.resume(clone, "run: echo 3 > a")["branch"] == f"{first}-2"


def test_a_branch_named_shadowclone_is_no_obstacle(desk):
    desk.git("branch", "shadowclone")
    clone = desk.finish("run: echo 1 > a")
    assert (clone["branch"], desk.saved(clone, "a")) == (f"shadowclone-{clone['id']}", "1")


def test_a_failed_save_fails_the_clone_and_a_later_one_mends_it(desk):
    desk.configure(keep_days=0)
    moved = desk.repository.with_name("moved")
    clone = desk.finish(f"run: echo 1 > a; mv {desk.repository} {moved}", "failed")
    assert "could not be saved" in clone["reason"]
    desk.tidy()
    moved.rename(desk.repository)
    clone = desk.resume(clone, "say: Try again.")
    assert desk.saved(clone, "a") == "1"
    assert "kept" not in clone["reason"]


def test_a_clone_that_changed_nothing_adds_no_commit_to_a_signed_base(desk):
    signature = "gpgsig -----BEGIN SSH SIGNATURE-----\n x\n -----END SSH SIGNATURE-----"
    signed = desk.owner.folder / "commit"
    signed.write_text(desk.git("cat-file", "commit", "HEAD").replace("\n\n", f"\n{signature}\n\n"))
    desk.git("update-ref", "HEAD", desk.git("hash-object", "-w", "-t", "commit", signed))
    desk.git("config", "--global", "log.showSignature", "true")
    clone = desk.finish("say: Nothing to do.")
    assert desk.git("rev-parse", clone["branch"]) == clone["base"]["commit"]


def saved_under_a_cap(desk, waiting):
    """Let a waiting clone end, with its runner and each git held to 400 MB and 60 s of CPU."""
    [runner] = desk.runners(waiting["id"])
    runner.rlimit(resource.RLIMIT_DATA, (400_000_000,) * 2)
    runner.rlimit(resource.RLIMIT_CPU, (60,) * 2)
    return desk.answer(waiting, "allow")


@pytest.mark.slow
def test_a_flood_of_files_and_a_huge_one_do_not_bury_the_real_edit(desk):
    flood = "mkdir -p deps && cd deps && seq 100000 | xargs touch"
    id = desk.start(
        f"run: ({flood}); truncate -s 500M big.bin; echo edited > README.md;\n"
        "run: mkdir src; touch src/new\nask: true"
    )
    waiting = desk.reaches(id, "waiting")
    with capped(megabytes=100, cpu_seconds=30):
        first_page = desk.call("get", id=id, view="diff")["text"]
    assert "+edited" in first_page
    assert "big.bin" in first_page

    clone = saved_under_a_cap(desk, waiting)
    files = desk.saved_files(clone)
    assert (desk.saved(clone, "README.md"), "src/new" in files) == ("edited", True)
    assert len(files) == MOST_NEW_FILES + 1
    assert "95,001 new files past the limit of 5,000 (in deps)" in clone["reason"]
    assert "big.bin" in clone["reason"]


def test_the_limits_of_automatic_commits_at_and_just_past(desk):
    task = f"run: seq {MOST_NEW_FILES - 1} | xargs touch; truncate -s {MOST_FILE_BYTES} fits"
    clone = saved_under_a_cap(desk, desk.finish(f"{task}\nask: true", "waiting"))
    assert len(desk.saved_files(clone)) == MOST_NEW_FILES + 1
    assert "kept" not in clone["reason"]

    clone = desk.resume(
        clone, f"run: touch extra; truncate -s {MOST_FILE_BYTES + 1} fits; echo 1 > 1"
    )
    assert "1 new files past the limit of 5,000 (in extra)" in clone["reason"]
    assert "files over 50 MiB (fits)" in clone["reason"]
    assert desk.saved(clone, "1") == "1"
