"""A save takes all of the work, and nothing that is none."""

import pytest

from shadowclone_hub import workspaces
from shadowclone_hub.workspaces import save_limits
from shadowclone_hub.workspaces.commit_message import Account, commit_message
from tests.workspaces.clone import COMMIT


@pytest.fixture
def low_limits(monkeypatch):
    monkeypatch.setattr(save_limits, "MOST_NEW_FILES", 4)
    monkeypatch.setattr(save_limits, "MOST_BYTES", 100)
    monkeypatch.setattr(save_limits, "MOST_FILE_BYTES", 80)


def test_installed_folders_are_left_out_and_named_and_do_not_keep_the_workspace(project):
    project.commit({"kept/node_modules/old.js": "x"})
    clone = project.start()
    saved = clone.turn(
        "mkdir -p env/bin web/node_modules/a src/__pycache__ src/env libs/a-1.dist-info\n"
        "touch env/pyvenv.cfg env/bin/pip web/node_modules/a/a.js src/__pycache__/a.pyc\n"
        "touch libs/a.py libs/a-1.dist-info/INSTALLER src/env/a.py kept/node_modules/new.js\n"
        "git add env; git init -q web/node_modules/b"
    )
    kept = {"kept/node_modules/old.js", "kept/node_modules/new.js"}
    assert clone.saved_files() == {"README.md", "src/env/a.py", *kept}
    message = project.git("log", "-1", "--format=%b", clone.branch)
    for folder in ("env/", "web/node_modules/", "src/__pycache__/", "libs/"):
        assert folder in saved.warnings[0].text
        assert folder in message
    assert clone.do(workspaces.unsaved) is None


def test_a_rename_of_letter_case_is_saved(project):
    project.commit({"card.js": "card", "ui/list.js": "list", ".gitignore": "*.log\n"})
    project.git("config", "core.ignorecase", "true")
    clone = project.finish("mv card.js Card.js; mv ui UI; touch A.LOG")
    assert clone.saved_files() == {".gitignore", "README.md", "Card.js", "UI/list.js"}
    assert clone.do(workspaces.unsaved) is None


@pytest.mark.usefixtures("low_limits")
def test_moved_files_count_against_no_limit(project):
    files = {f"old/{number}": str(number) * 90 for number in range(5)} | {'old/"\n': "odd"}
    project.commit(files)
    clone = project.finish("git mv old new; mv new/0 zero; echo edited > new/1; touch a b c d")
    assert clone.unsaved is None
    assert len(clone.saved_files()) == 1 + len(files) + 4


@pytest.mark.usefixtures("low_limits")
def test_each_save_has_the_whole_of_the_limits(project):
    clone = project.finish("touch a b; truncate -s 80 c; truncate -s 20 d")
    assert clone.unsaved is None
    assert clone.turn("touch e f; truncate -s 80 g; truncate -s 20 h").unsaved is None
    assert clone.saved_files() == {"README.md", *"abcdefgh"}


@pytest.mark.usefixtures("low_limits")
def test_what_is_past_a_limit_stays_out_until_it_changes_or_is_committed(project):
    clone = project.start()
    first = clone.turn("truncate -s 81 a; truncate -s 80 b; truncate -s 21 c; touch d e f")
    for named in ("(a)", "in all (c)", "1 new files past the limit of 4 (in f)"):
        assert named in first.unsaved
    assert clone.save().commit == first.commit
    clone.turn("echo 1 > c; touch fix")
    assert clone.saved_files() == {"README.md", "fix", *"bcde"}
    assert clone.turn(f"{COMMIT} 'By the agent'").unsaved is None


@pytest.mark.usefixtures("low_limits")
def test_a_save_during_a_merge_counts_neither_the_last_one_nor_what_is_merged_in(project):
    clone = project.finish("echo mine > README.md")
    project.commit({"README.md": "theirs\n", "news": "x" * 1000})
    clone.do(workspaces.merge, project.base())
    for script in ("git checkout -q --ours README.md; truncate -s 80 a", "truncate -s 70 b"):
        clone.run(script)
        assert clone.save().unsaved.endswith("holds: an unfinished merge.")
    assert clone.saved_files() == {"README.md", "news", "a", "b"}
    clone.run("git reset -q --hard")
    assert clone.save().unsaved is None
    assert clone.saved_files() == {"README.md", "a", "b"}


def test_a_filter_that_was_never_installed_is_passed_over_only_if_it_is_known_to_tidy(project):
    project.commit({".gitattributes": "*.ipynb filter=nbstripout\n*.key filter=plain\n"})
    clone = project.finish(f"echo 1 > a.ipynb; {COMMIT} One; echo 2 > b.ipynb; echo 3 > c.key")
    assert clone.saved_files() == {".gitattributes", "README.md", "a.ipynb", "b.ipynb"}
    assert clone.subjects()[-1] == "One"
    assert "(c.key)" in clone.unsaved
    project.git("config", "filter.plain.clean", "cat")
    assert clone.save().unsaved is None
    assert clone.saved("c.key") == "3"


def test_files_that_git_refuses_are_named_and_the_rest_is_saved(project):
    project.commit({".gitattributes": "*.rc text working-tree-encoding=UTF-16\n"})
    clone = project.finish("printf '\\377\\376a\\0' > old.rc")
    clone.turn("echo no mark | tee old.rc > new.rc; mkdir git~1; touch a z git~1/x 'n\nl'")
    assert clone.saved_files() == {".gitattributes", "README.md", "old.rc", "a", "z", "n\nl"}
    assert clone.saved("old.rc") == "a"
    assert "(git~1/x, new.rc, old.rc)" in clone.unsaved
    assert "refuses" in clone.do(workspaces.unsaved)


@pytest.mark.parametrize(
    ("account", "subject"),
    [
        (Account("Fix it", "Done. I fixed the **date** parser.\nMore."), "I fixed the date parser"),
        (Account("Fix it", "## Summary\r\n\r\n- Added a\0 test\r\n"), "Added a"),
        (Account("Fix it\nand more", "Should I refuse them?"), "Fix it"),
        (Account("Fix it", "Now I will read the tests.", is_complete=False), "Unfinished: Fix it"),
    ],
)
def test_the_subject_says_what_the_turn_did(account, subject):
    message = commit_message("abcd1234", account, [])
    assert message.startswith(subject)
    assert "\0" not in message
