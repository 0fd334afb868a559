"""A node has one environment, and whatever a clone was given stays masked."""

import ast
from pathlib import Path

import pytest

import shadowclone_hub
from tests.support.puppet import HOLD
from tests.support.warnings import warning_text


@pytest.mark.slow
def test_an_older_runner_starts_the_next_clone_with_the_hubs_present_values(own_node):
    owner = own_node.owner
    own_node.register(env=("API_TOKEN",))
    own_node.configure(max_clones=1)
    owner.env["API_TOKEN"] = "the-first-value"
    hub = owner.serve()
    task = "run: echo $API_TOKEN > token"
    first = own_node.start(f"{task}\n{HOLD}")
    second = own_node.start(task)
    own_node.wait_for_file(first, "holding")
    hub.end()
    owner.env["API_TOKEN"] = "the-second-value"
    owner.serve(port=None).end()

    (own_node.workspace(first) / "go").touch()
    own_node.wait_for_file(second, "token")
    owner.env["API_TOKEN"] = "the-third-value"
    assert own_node.saved(own_node.reaches(second, "done"), "token") == "the-second-value"
    for id in (first, second):
        diff = own_node.text(id, "diff")
        assert "+[masked]" in diff
        assert "-value" not in diff
    assert owner.home.environment_file.stat().st_mode & 0o777 == 0o600


UNRELATED = "an-unrelated-secret-value"


def files_with(owner, text):
    files = filter(Path.is_file, owner.home.root.rglob("*"))
    return [file.name for file in files if text.encode() in file.read_bytes()]


def give_the_owner_a_git_that_needs(owner, name):
    """As a filter or a wrapper may. It notes what a runner's calls were given."""
    seen = owner.folder / "seen"
    note = f'case "$*" in *" branch "*) echo "${name}" >{seen};; esac'
    (owner.bin / "git").write_text(f'#!/bin/sh\n{note}\nexec /usr/bin/git "$@"\n')
    (owner.bin / "git").chmod(0o755)
    return seen


@pytest.mark.slow
def test_serve_stores_only_what_is_passed_on_and_lends_the_rest(own_node):
    owner = own_node.owner
    seen = give_the_owner_a_git_that_needs(owner, "AWS_SECRET_ACCESS_KEY")
    shell = dict(owner.env)
    owner.env |= {"AWS_SECRET_ACCESS_KEY": UNRELATED, "LATER": "for-clones", "OTHER": "for-puppet"}
    owner.serve()
    assert files_with(owner, UNRELATED) == []
    assert files_with(owner, "for-clones") == []

    # From here on, another shell with none of the three registers and starts.
    owner.env.clear()
    owner.env |= shell
    owner.set_up("repo", "add", own_node.repository, "--env", "LATER")
    owner.set_up("agent", "add", "puppet", "--env", "OTHER", "--", "puppet")
    clone = own_node.finish("run: echo $LATER $OTHER $AWS_SECRET_ACCESS_KEY > given")

    assert own_node.saved(clone, "given") == "for-clones for-puppet"
    assert seen.read_text().strip() == UNRELATED
    assert files_with(owner, UNRELATED) == []


def test_with_no_serve_the_owners_git_has_a_variable_that_is_not_stored(own_node):
    seen = give_the_owner_a_git_that_needs(own_node.owner, "FILTER_KEY")
    own_node.owner.env["FILTER_KEY"] = UNRELATED
    own_node.finish("run: echo 1 > a")
    assert seen.read_text().strip() == UNRELATED
    assert files_with(own_node.owner, UNRELATED) == []


def test_a_variable_that_the_node_lacks_is_named(own_node):
    own_node.register(env=("NOT_SET",))
    assert "NOT_SET" in warning_text(own_node.finish("say: Hi"), "left_out")


def test_get_reads_none_of_an_agents_settings(own_node, monkeypatch):
    id = own_node.finish("run: echo 1 > a")["id"]
    monkeypatch.setattr("shadowclone_hub.node.operations.views.kind_of", None)
    assert "+1" in own_node.text(id, "diff")


@pytest.mark.parametrize("room", ["clones", "agents", "workspaces", "git", "forge"])
def test_no_lower_room_reads_the_environment_of_its_process(room):
    files = list((Path(shadowclone_hub.__file__).parent / room).rglob("*.py"))
    forbidden = {"os.environ", "os.getenv", "Path.home", "os.get_exec_path"}
    found = [
        f"{file.name}:{node.lineno}"
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and ast.unparse(node) in forbidden
    ]
    assert files
    assert found == []


def test_what_a_source_was_given_stays_masked_in_its_fork(own_node):
    own_node.register(env=("API_TOKEN",))
    own_node.owner.env["API_TOKEN"] = "the-first-value"
    source = own_node.finish("run: echo $API_TOKEN > token")
    own_node.owner.env["API_TOKEN"] = "the-second-value"
    own_node.configure(max_clones=0)
    assert "+[masked]" in own_node.text(own_node.start("More", **{"from": source["id"]}), "diff")
