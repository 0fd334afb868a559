"""`archive` with `discard`, and confirming at a terminal."""

import os
import pty
import subprocess

import pytest

from tests.support.puppet import HOLD
from tests.support.waiting import PATIENCE

WORK = "run: echo 1 > a; git add a; git commit -qm A; echo 2 > b; git stash -uq"


def test_it_throws_away_the_branch_and_what_is_unsaved_once_that_is_confirmed(desk):
    refs = desk.git("for-each-ref")
    clone = desk.resume(desk.finish(WORK), "run: git commit -q --amend -m Again")
    discard = {"id": clone["id"], "discard": True, "request_id": "once"}
    refusal = desk.refusal("archive", **discard)
    assert refusal["code"] == "needs_confirm"
    for named in (clone["branch"], "1 file", "a stash"):
        assert named in refusal["message"]
    assert not desk.clone(clone["id"])["archived"]

    gone = desk.call("archive", **discard, confirm=refusal["confirm"])["clone"]
    assert gone["archived"]
    assert gone["branch"] is None
    assert [warning["code"] for warning in gone["warnings"]] == ["discarded"]
    assert desk.git("for-each-ref") == refs
    assert not desk.workspace(clone["id"]).exists()

    again = desk.resume(clone, "run: echo 3 > c")
    assert desk.saved_files(again) == {"README.md", "c"}
    assert desk.call("archive", **discard, confirm=refusal["confirm"])["repeated"]
    assert desk.saved_files(again) == {"README.md", "c"}


@pytest.mark.parametrize("by", ["the agent", "the owner"])
def test_a_token_does_not_cover_later_work(desk, by):
    clone = desk.finish(WORK)
    token = desk.refusal("archive", id=clone["id"], discard=True)["confirm"]
    if by == "the agent":
        desk.resume(clone, "run: echo 3 > c; git stash -uq")
    else:
        desk.git("switch", "-q", clone["branch"])
        desk.owner.commit(desk.repository, {"c": "3"})
        desk.git("switch", "-q", "main")
    refusal = desk.refusal("archive", id=clone["id"], discard=True, confirm=token)
    assert refusal["code"] == "needs_confirm"
    assert desk.saved(clone, "a") == "1"


def test_a_working_clone_or_a_branch_that_is_checked_out_is_not_thrown_away(desk):
    id = desk.start(HOLD)
    assert desk.refusal("archive", id=id, discard=True)["code"] == "invalid"
    desk.wait_for_file(id, "holding")
    (desk.workspace(id) / "go").touch()
    clone = desk.reaches(id, "done")
    desk.git("switch", "-q", clone["branch"])
    assert "checked out" in desk.refusal("archive", id=id, discard=True)["message"]

    desk.resume(clone, "run: echo 1 > a")
    desk.git("switch", "-q", "main")
    desk.confirmed("archive", id=id, discard=True)
    assert desk.git("branch", "--format=%(refname:short)") == "main"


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


def test_a_terminal_asks_and_a_script_gets_the_token(desk):
    clone = desk.finish(WORK)
    discard = ("clone", "archive", clone["id"], "--discard")
    declined = at_a_terminal(desk.owner, "\n", *discard)
    assert declined.returncode == 1
    assert clone["branch"] in declined.stderr
    assert "[y/N]" in declined.stderr
    assert desk.workspace(clone["id"]).exists()
    assert at_a_terminal(desk.owner, " Y\n", *discard).returncode == 0
    assert not desk.workspace(clone["id"]).exists()

    other = desk.finish(WORK, request_id="another")
    discard = ("clone", "archive", other["id"], "--discard")
    token = desk.owner.json(*discard, exits=1)["error"]["confirm"]
    assert f"--confirm {token}" in desk.owner.run(*discard, exits=1, input="y\n").stderr
    assert desk.owner.json(*discard, "--confirm", token)["clone"]["branch"] is None
