"""What spares a sandbox in the usual case must notice every other case."""

import pytest

from tests.support.programs import program
from tests.workspaces.clone import COMMIT


def sandboxes_of(project):
    """Confine the project's clones, and return a file that exists once a sandbox has started."""
    project.confined = True
    started = project.owner.folder / "a-sandbox-started"
    script = project.owner.bin / "bwrap"
    script.write_text(f'#!/bin/sh\n: > {started}\nexec {program("bwrap")} "$@"\n')
    script.chmod(0o755)
    return started


def test_a_refresh_with_no_news_starts_no_sandbox(project):
    started = sandboxes_of(project)
    clone = project.finish(f"echo a > a; {COMMIT} A; echo b > b")
    started.unlink()
    clone.refresh()
    assert not started.exists()


@pytest.mark.parametrize(
    "script", ["git branch -D main", "git branch -f main HEAD~1", "git tag -d v1; git gc -q"]
)
def test_a_ref_that_the_agent_changed_is_put_back(project, script):
    project.commit({"second": "2"})
    project.git("tag", "v1")
    clone = project.finish(script)
    clone.refresh()
    assert clone.run("git rev-parse main v1") == project.git("rev-parse", "main", "v1")


def test_a_standing_follows_new_work_and_a_moved_base(project):
    clone = project.finish("echo a > a")
    assert clone.standing().paths == ("a",)
    clone.turn("echo b > b")
    assert clone.standing().paths == ("a", "b")
    project.commit({"c": "c"})
    assert clone.standing().behind == 1


WORK = (
    "printf 'built/\\n*.log\\nvendor/\\n' > .gitignore; mkdir -p built logs vendor src/deep\n"
    "touch built/a logs/a.log; echo a > src/deep/a; echo v > vendor/v; git add -f vendor/v\n"
    f"{COMMIT} Work; git rm -q --cached vendor/v"
)


def test_the_diff_of_an_untouched_workspace_starts_no_sandbox_and_is_the_same(project):
    started = sandboxes_of(project)
    clone = project.finish(WORK)
    (clone.path / "built/b").touch()
    started.unlink()
    saved = clone.diff().text
    assert not started.exists()
    (clone.path / "README.md").touch()
    assert clone.diff().text == saved
    assert started.exists()


@pytest.mark.parametrize(
    "edit",
    [
        "cp -p src/deep/a built/old; echo b > src/deep/a; touch -r built/old src/deep/a",
        "rm src/deep/a",
        "chmod +x src/deep/a",
        "echo new > new",
        "echo new > logs/new",
        "echo more >> vendor/v",
        "git add -f built/a",
    ],
)
def test_the_diff_shows_an_edit_that_follows_the_save(project, edit):
    clone = project.finish(WORK)
    saved = clone.diff().text
    clone.run(edit)
    assert clone.diff().text != saved


def test_the_changes_show_a_commit_that_changes_no_file(project):
    clone = project.finish("echo a > a")
    clone.run("git commit -q --allow-empty -m Afterthought")
    assert "Afterthought" in clone.changes().text
