"""What .worktreeinclude brings, and what lies under a filter, never leaves in clear."""

import pytest

from shadowclone_hub import workspaces
from tests.workspaces.clone import COMMIT


def every_object(project):
    return project.git("cat-file", "--batch", "--batch-all-objects")


def decrypted(clone, path):
    return clone.project.git("cat-file", "--filters", f"{clone.branch}:{path}")


def test_included_files_are_copied_in_and_never_saved(project):
    rules = "\ufeff.env\r\nconfig/*\r\nnot-ignored\r\n"
    project.commit({".gitignore": ".env\nconfig\nother\n", ".worktreeinclude": rules})
    project.write(dict.fromkeys((".env", "config/a [1]", "other", "not-ignored"), "KEY=hunter2"))
    clone = project.finish("ls -d .env config/* other not-ignored > seen || rm .gitignore")
    assert clone.saved("seen").splitlines() == [".env", "config/a [1]"]
    assert clone.saved_files() == {".worktreeinclude", "README.md", "seen"}

    first = clone.ws.ledger.saved
    clone.turn(f"touch b; {COMMIT} Careful; git add -f .env; echo 1 > a; {COMMIT} Careless")
    assert clone.saved("a") == "1"
    assert clone.subjects()[:2] == ["Save work as one commit", "Careful"]
    assert ".env" in clone.unsaved
    assert "not on its branch" in clone.do(workspaces.unsaved)
    careless = clone.run("git rev-parse HEAD")
    clone.turn(f"git rm -q --cached .env; {COMMIT} 'Too late'; echo 2 > a")
    assert clone.saved("a") == "2"
    project.git("merge-base", "--is-ancestor", first, clone.branch)
    shown = clone.diff().text + clone.diff(since=careless).text
    assert "hunter2" not in every_object(project) + shown


def test_a_clone_cannot_choose_what_the_next_one_is_given(project):
    project.commit({".gitignore": "*.env\n", ".worktreeinclude": "test.env\n"})
    project.write({"test.env": "x", "production.env": "hunter2"})
    project.git("switch", "-q", project.finish("echo '*' > .worktreeinclude").branch)
    assert project.start().run("ls *.env") == "test.env"


def test_included_symlinks_stay_symlinks_and_a_large_folder_is_one_entry(project):
    project.commit(
        {".gitignore": "node_modules/\n.env\n", ".worktreeinclude": "node_modules/\n.env"}
    )
    project.write({f"node_modules/tool/{number}.js": "x" for number in range(101)})
    (project.owner.user_home / "env").write_text("KEY=1")
    links = {
        "node_modules/.bin/tool": "../tool/0.js",
        "node_modules/alias": "tool",
        "node_modules/shell": "/bin/sh",
        "node_modules/absolute": project.path / "README.md",
        ".env": project.owner.user_home / "env",
    }
    (project.path / "node_modules/.bin").mkdir()
    for name, target in links.items():
        (project.path / name).symlink_to(target)
    clone = project.finish("rm .gitignore; touch node_modules/new")
    assert clone.run("cd node_modules; readlink .bin/tool alias shell absolute").split() == [
        *("../tool/0.js", "tool", "/bin/sh", "../README.md")
    ]
    assert clone.run("test ! -L .env; cat .env") == "KEY=1"
    assert clone.ws.layout.included == (".env", "node_modules/")
    assert clone.saved_files() == {".worktreeinclude", "README.md"}


@pytest.mark.usefixtures("with_git_crypt", "in_each_mode")
def test_a_new_secret_is_saved_encrypted_and_the_branch_only_moves_forward(project):
    clone = project.finish("! grep -r 'old secret' .")
    assert clone.ws.ledger.saved == clone.ws.base.commit
    clone.turn(
        f"echo 1 > a; {COMMIT} Plain; echo hunter2 > secrets/new; mv secrets/old secrets/was"
    )
    assert decrypted(clone, "secrets/new") == "hunter2"
    assert clone.unsaved is None
    assert decrypted(clone, "secrets/was") == "the old secret"
    assert clone.subjects() == ["Save work as one commit", "Plain"]
    assert clone.do(workspaces.unsaved) is None
    assert "secrets/new (binary)" in clone.diff().text
    first = clone.ws.ledger.saved
    assert clone.save().commit == first

    project.commit({"secrets/owners": "theirs\n"})
    project.git("switch", "-q", clone.branch)
    project.commit({"fix": "x"})
    project.git("switch", "-q", "main")
    taken = clone.do(workspaces.take_in)
    assert taken.conflicts == ()
    clone.change(ledger=workspaces.Ledger(branch=clone.branch, saved=taken.commit, own=()))
    clone.turn("git merge -q --no-edit main; echo hunter3 > secrets/new")
    assert [decrypted(clone, f"secrets/{n}") for n in ("new", "owners")] == ["hunter3", "theirs"]
    for held in (taken.commit, "main"):
        project.git("merge-base", "--is-ancestor", held, clone.branch)
    assert "hunter" not in every_object(project)


@pytest.mark.usefixtures("with_git_crypt")
@pytest.mark.parametrize(
    "script",
    [
        "echo hunter2 > secrets/new",
        "echo hunter2 > secrets/old",
        f"echo hunter2 > secrets/new; {COMMIT} Secret",
        f"echo hunter2 > secrets/new; {COMMIT} Secret; git rm -q secrets/new; {COMMIT} Undo",
        f"rm .gitattributes; {COMMIT} 'No rule'; echo hunter2 > secrets/new",
        "echo 'key filter=git-crypt' >> .gitattributes; echo hunter2 > key",
        f"git switch -qc x; touch x; {COMMIT} X; git switch -q -; git merge --no-ff --no-commit x\n"
        f"echo hunter2 > secrets/new; {COMMIT} 'In a merge'",
    ],
)
def test_in_a_locked_repository_a_secret_is_left_out(project, script):
    project.git("crypt", "lock")
    clone = project.finish(f"{script}; echo 1 > a")
    assert clone.saved("a") == "1"
    assert "hunter2" not in every_object(project) + clone.diff().text
    assert "Undo" in script or "did not take" in clone.unsaved
    assert "Undo" in script or "did not take" in clone.do(workspaces.unsaved)


@pytest.mark.usefixtures("with_git_crypt")
@pytest.mark.parametrize("trouble", ["no key", "an edit to ciphertext", "a checkout with no rule"])
def test_what_the_filter_cannot_take_is_left_out_and_named(project, trouble):
    clone = project.start()
    if trouble == "no key":
        (project.path / ".git/git-crypt/keys/default").unlink()
        project.git("config", "filter.git-crypt.required", "false")
    elif trouble == "a checkout with no rule":
        project.git("switch", "-q", "--detach", "HEAD~")
    clone.turn(f"echo hunter2 {'>>' if 'edit' in trouble else '>'} secrets/old")
    assert clone.ws.ledger.saved == clone.ws.base.commit
    assert "(secrets/old)" in clone.unsaved
    assert "hunter2" not in every_object(project)


def test_a_filter_that_never_gives_the_same_twice_adds_no_commits(project):
    project.git("config", "--global", "filter.salt.clean", "echo $$; tr a-z n-za-m")
    project.commit({".gitattributes": "*.key filter=salt\n"})
    clone = project.finish("echo secret > a.key")
    assert clone.saved("a.key").endswith("\nfrperg")
    assert clone.ws.ledger.saved == clone.save().commit
    assert clone.do(workspaces.unsaved) is None


def test_no_filter_runs_while_a_clones_work_is_checked_out(project):
    project.git("config", "filter.own.clean", "sh clean.sh")
    project.commit({".gitattributes": "*.key filter=own\n", "clean.sh": "tr a-z n-za-m"})
    clone = project.finish("echo 'touch ran; cat' > clean.sh")
    project.git("switch", "-q", "--detach", clone.branch)
    clone.turn("echo secret > a.key")
    assert not (project.path / "ran").exists()
    assert "(a.key)" in clone.unsaved
    project.git("switch", "-q", "main")
    assert clone.save().unsaved is None
    assert clone.saved("a.key") == "frperg"


def test_another_filter_of_the_checkout_does_not_stand_in_for_the_bases(project):
    project.git("config", "filter.tidy.clean", "cat")
    project.commit({".gitattributes": "*.key filter=locked\n"})
    clone = project.start()
    project.commit({".gitattributes": "*.key filter=tidy\n"})
    assert "(a.key)" in clone.turn("echo hunter2 > a.key").unsaved
    assert "hunter2" not in every_object(project)
