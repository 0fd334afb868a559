"""A check that `repo add` found may be the wrong command."""

import pytest

from shadowclone_hub.clones.passing import why_not_published_unasked
from tests.support.puppet import prompts
from tests.support.warnings import codes

CHECK = "test ! -e bad"


@pytest.fixture
def unchecked(own_node):
    own_node.owner.commit(own_node.repository, {"bad": "1\n"})
    own_node.register(check=CHECK, found=("check",))
    return own_node.finish("run: touch work")


def test_where_the_base_fails_it_too_the_clone_is_done_and_unchecked(own_node, unchecked):
    assert unchecked["checked"] is None
    assert "base_fails" in codes(unchecked)
    store = own_node.store
    assert why_not_published_unasked(store.clone(unchecked["id"]), store.turns)


def test_the_agent_hears_of_that_once(own_node, unchecked):
    own_node.resume(unchecked, "run: touch more")
    _, told, _ = prompts(own_node, unchecked["id"])
    assert CHECK in told


def test_unchecked_work_releases_a_chain_only_once_it_passes(own_node):
    own_node.owner.commit(own_node.repository, {"bad": "1\n"})
    own_node.register(check=CHECK, found=("check",))
    first = own_node.start("run: touch work; while [ ! -e go ]; do sleep 0.05; done")
    second = own_node.start("run: touch more", **{"from": first})
    own_node.wait_for_file(first, "work")
    (own_node.workspace(first) / "go").touch()
    clone = own_node.reaches(first, "done")
    own_node.wait_for_runners()
    own_node.upkeep()
    assert own_node.clone(second)["state"] == "queued"
    assert own_node.resume(clone, "run: rm bad")["checked"] == "passed"
    assert own_node.reaches(second, "done")["checked"] == "passed"


def test_a_question_leaves_it_unchecked_with_its_warning(own_node, unchecked):
    own_node.call("send", id=unchecked["id"], text="say: Because.", kind="question")
    clone = own_node.reaches(unchecked["id"], "done")
    assert clone["checked"] is None
    assert "base_fails" in codes(clone)


def test_once_the_owner_gives_that_command_its_failure_counts(own_node, unchecked):
    own_node.register(check=CHECK)
    assert own_node.resume(unchecked, "say: Again.", "failed")["checked"] == "failed"


def test_work_that_breaks_it_fails(own_node):
    own_node.register(check=CHECK, found=("check",))
    assert own_node.finish("run: touch bad", "failed")["checked"] == "failed"
