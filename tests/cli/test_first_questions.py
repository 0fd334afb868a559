"""The three questions of a first `repo add`."""

import os
import pty
import subprocess

import pytest

from tests.support.waiting import PATIENCE


@pytest.fixture
def path(owner):
    path = owner.repository(files={"Cargo.toml": "[package]\n"})
    owner.git(path, "remote", "add", "origin", path)
    return path


def at_a_terminal(owner, typed, *arguments):
    """Run `repo add` with these keys typed ahead. A question too many finds the input's end."""
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, f"{typed}\x04".encode())
        command = [*owner.command, "repo", "add", *arguments]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        return subprocess.run(command, env=owner.env, timeout=PATIENCE, **streams).returncode
    finally:
        os.close(keyboard)
        os.close(terminal)


def listed(owner):
    return owner.json_here("repo", "list")


def test_each_yes_is_kept_and_nothing_is_asked_again(owner, path):
    assert at_a_terminal(owner, "y\n YES \ny\n", path) == 0
    assert at_a_terminal(owner, "", path) == 0
    [repository] = listed(owner)
    assert "index.crates.io" in repository["allow_hosts"]
    assert repository["publish"]
    assert repository["merge"]


@pytest.mark.parametrize("has_terminal", [True, False])
def test_the_answer_is_no_by_default_and_with_no_terminal(owner, path, has_terminal):
    if has_terminal:
        assert at_a_terminal(owner, "\n\n\n", path) == 0
    else:
        owner.run("repo", "add", path, input="y\ny\ny\n")
    [repository] = listed(owner)
    assert repository["allow_hosts"] == []
    assert not repository["publish"]
    assert not repository["merge"]


def test_what_an_option_settles_is_not_asked(owner, path):
    assert at_a_terminal(owner, "y\n", path, "--allow-host", "", "--no-publish") == 0
    [repository] = listed(owner)
    assert repository["merge"]
    assert repository["allow_hosts"] == []


def test_with_no_origin_pushing_is_not_asked(owner, path):
    owner.git(path, "remote", "remove", "origin")
    assert at_a_terminal(owner, "n\ny\n", path) == 0
    [repository] = listed(owner)
    assert repository["merge"]
    assert not repository["publish"]


def test_giving_up_on_a_question_adds_nothing(owner, path):
    assert at_a_terminal(owner, "y\n", path) != 0
    assert listed(owner) == []
