"""`run` leaves the files that git does not track as they were, and copies each of them once."""

import os
import shutil
from datetime import UTC, datetime

import pytest

from shadowclone_hub import workspaces
from shadowclone_hub.workspaces.checkpoints import untracked
from shadowclone_hub.workspaces.giving_up import give_up_dependencies
from shadowclone_hub.workspaces.ignored_work import edits_in

SETUP = (
    "mkdir -p web/deps/a/empty web/deps/b web/deps/fixed; echo 1 > a.log; cd web/deps\n"
    "echo a > a/index; echo b > b/index; echo c > fixed/c; ln -s a/index symlink; chmod 555 fixed"
)
STATE = "find . -name .git -prune -o -type f -exec cksum {} + -o -printf '%p %y %l\\n' | sort"
HARMS = {
    "edits": "echo 2 > a.log; cd web/deps; cp -p a/index b/index; touch a/new ../new.log",
    "removal": "rm -r a.log web/deps/a",
    "swap": "cd web/deps; mv a c; mv b a; mv c b",
    "kinds": "cd web/deps; rm -r a b/index; ln -s b a; mkdir b/index; ln -sfn b symlink",
    "unreadable": "chmod 0 web/deps/a",
    "read-only": "echo d > web/deps/fixed/c",
    "parent": "mv web elsewhere; ln -s elsewhere web",
}


@pytest.fixture
def clone(project):
    project.commit({".gitignore": "deps/\n*.log\n", "web/a": ""})
    clone = project.start(setup=SETUP)
    clone.turn("echo patched > web/deps/b/patch")
    return clone


def begin(clone, script):
    checkpoint = clone.do(workspaces.take_checkpoint)
    clone.do(untracked.copy_untracked)
    clone.run(script)
    return checkpoint


def run(clone, script):
    return clone.do(workspaces.restore_checkpoint, begin(clone, script))


def copy_of(clone, path):
    return clone.ws.side / "before-run/files" / path


def test_one_run_after_another_is_undone_and_the_agents_files_stay_its_own(clone):
    before = clone.run(STATE)
    for harm in HARMS.values():
        run(clone, harm)
        assert clone.run(STATE) == before, harm
    assert clone.do(edits_in, ["web/deps"]) == {"web/deps/b/patch"}


def test_a_later_run_copies_and_puts_back_only_what_has_changed(clone):
    run(clone, "true")
    first = copy_of(clone, "web/deps/a/index").stat().st_ctime_ns
    clone.turn("cd web/deps; cp -p b/index old; echo B > b/index; touch -r old b/index; rm b/patch")
    before = clone.run(STATE)

    assert run(clone, "echo x > web/deps/b/index") == ["web/deps/b/index"]

    assert clone.run(STATE) == before
    assert copy_of(clone, "web/deps/a/index").stat().st_ctime_ns == first
    assert not copy_of(clone, "web/deps/b/patch").exists()


def test_a_copy_that_was_damaged_since_the_last_run_is_made_again(clone):
    before = clone.run(STATE)
    run(clone, "true")
    os.truncate(copy_of(clone, "a.log"), 0)
    shutil.rmtree(copy_of(clone, "web/deps/a"))
    run(clone, HARMS["removal"])
    assert clone.run(STATE) == before


def test_putting_back_goes_on_where_it_was_cut_short(clone, monkeypatch):
    before = clone.run(STATE)
    checkpoint = begin(clone, f"{HARMS['removal']}; echo x > web/deps/b/index")
    move = shutil.move

    def move_and_die(source, target):
        move(source, target)
        raise InterruptedError

    monkeypatch.setattr(shutil, "move", move_and_die)
    for _ in range(3):
        with pytest.raises(InterruptedError):
            clone.do(workspaces.restore_checkpoint, checkpoint)
    clone.do(workspaces.restore_checkpoint, checkpoint)
    assert clone.run(STATE) == before


def test_an_idle_workspace_gives_up_the_copy(clone):
    run(clone, "true")
    clone.do(give_up_dependencies, datetime.now(UTC))
    assert not copy_of(clone, "").exists()
