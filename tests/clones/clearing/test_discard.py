"""`archive` with `discard`, and confirming at a terminal."""

import os
import pty
import subprocess

import pytest

from tests.support.puppet import HOLD
from tests.support.waiting import PATIENCE
from tests.support.warnings import codes

WORK = "run: echo 1 > a; git add a; git commit -qm A; echo 2 > b; git stash -uq"


def test_it_throws_away_the_branch_and_what_is_unsaved_once_that_is_confirmed(own_node):
    refs = own_node.git("for-each-ref")
    clone = own_node.resume(own_node.finish(WORK), "run: git commit -q --amend -m Again")
    discard = {"id": clone["id"], "discard": True, "request_id": "once"}
    refusal = own_node.refusal("archive", **discard)
    assert refusal["code"] == "needs_confirm"
    for named in (clone["branch"], "1 file", "a stash"):
        assert named in refusal["message"]
    assert not own_node.clone(clone["id"])["archived"]

    gone = own_node.call("archive", **discard, confirm=refusal["confirm"])["clone"]
    assert gone["archived"]
    assert gone["branch"] is None
    assert codes(gone) == ["discarded"]
    assert gone["reason"] == gone["warnings"][0]["text"]
    assert own_node.git("for-each-ref") == refs
    assert not own_node.workspace(clone["id"]).exists()

    again = own_node.resume(clone, "run: echo 3 > c")
    assert own_node.saved_files(again) == {"README.md", "c"}
    assert own_node.call("archive", **discard, confirm=refusal["confirm"])["repeated"]
    assert own_node.saved_files(again) == {"README.md", "c"}


@pytest.mark.parametrize("by", ["the agent", "the owner"])
def test_a_token_does_not_cover_later_work(own_node, by):
    clone = own_node.finish(WORK)
    token = own_node.refusal("archive", id=clone["id"], discard=True)["confirm"]
    if by == "the agent":
        own_node.resume(clone, "run: echo 3 > c; git stash -uq")
    else:
        own_node.git("switch", "-q", clone["branch"])
        own_node.owner.commit(own_node.repository, {"c": "3"})
        own_node.git("switch", "-q", "main")
    refusal = own_node.refusal("archive", id=clone["id"], discard=True, confirm=token)
    assert refusal["code"] == "needs_confirm"
    assert own_node.saved(clone, "a") == "1"


def test_a_working_clone_or_a_branch_that_is_checked_out_is_not_thrown_away(own_node):
    id = own_node.start(HOLD)
    assert own_node.refusal("archive", id=id, discard=True)["code"] == "invalid"
    own_node.wait_for_file(id, "holding")
    (own_node.workspace(id) / "go").touch()
    clone = own_node.reaches(id, "done")
    own_node.git("switch", "-q", clone["branch"])
    assert clone["branch"] in own_node.refusal("archive", id=id, discard=True)["message"]

    own_node.resume(clone, "run: echo 1 > a")
    own_node.git("switch", "-q", "main")
    own_node.confirmed("archive", id=id, discard=True)
    assert own_node.git("branch", "--format=%(refname:short)") == "main"


def at_a_terminal(owner, typed, *arguments):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed.encode())
    try:
        return subprocess.run(
            [*owner.command, *arguments],
            env=owner.env,
            stdin=terminal,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_a_terminal_asks_and_a_script_gets_the_token(own_node):
    clone = own_node.finish(WORK)
    discard = ("clone", "archive", clone["id"], "--discard")
    declined = at_a_terminal(own_node.owner, "\n", *discard)
    assert declined.returncode == 1
    assert clone["branch"] in declined.stderr
    assert "[y/N]" in declined.stderr
    assert "nothing was done" not in declined.stderr  # which is for a model
    assert own_node.workspace(clone["id"]).exists()
    assert at_a_terminal(own_node.owner, " Y\n", *discard).returncode == 0
    assert not own_node.workspace(clone["id"]).exists()

    other = own_node.finish(WORK, request_id="another")
    discard = ("clone", "archive", other["id"], "--discard")
    token = own_node.owner.json(*discard, exits=1)["error"]["confirm"]
    assert f"--confirm {token}" in own_node.owner.run(*discard, exits=1, input="y\n").stderr
    assert own_node.owner.json(*discard, "--confirm", token)["clone"]["branch"] is None
