"""`merge` by a pull request, and at the terminal of a hub whose joined node has the clone."""

import pytest

from shadowclone_hub.node.operations import merging
from tests.support.commands import Phone, join
from tests.support.github import FakeGitHub
from tests.support.merging import Gate, add, merge_of
from tests.support.own_node import OwnNode
from tests.support.warnings import codes

pytestmark = pytest.mark.slow


@pytest.fixture
def gate(own_node):
    return Gate(own_node.owner.folder)


@pytest.fixture
def github(github, own_node, gate):
    own_node.register(merge=True, publish=True, check=gate.check)
    return github


def main(github):
    return github.git("rev-parse", "main")


def test_work_is_published_and_merged_only_after_its_trial_has_passed(own_node, gate, github):
    id = own_node.finish(add("a"))["id"]
    before = github.commit("main", {"clash": "Theirs.\n"})
    assert own_node.refusal("merge", id=id)["code"] == "failed"
    assert github.pull_requests == []

    github.git("update-ref", "refs/heads/main", f"{before}~")
    github.commit("main", {"b": "Theirs.\n"})
    clone = own_node.call("merge", id=id)["clone"]

    [pull] = github.pull_requests
    assert pull["merged"]
    assert clone["merged"]
    assert github.head_of(pull) == own_node.git("rev-parse", clone["branch"])
    assert github.git("rev-parse", "main^{tree}") == gate.trees()[-1]
    assert merge_of(own_node, id)["commit"] == main(github)
    assert own_node.call("start", task="say: Hello")["base"]["commit"] == main(github)


def test_ci_holds_it_up_and_a_queue_is_not_called_a_merge(own_node, gate, github):
    id = own_node.finish(add("a"))["id"]
    own_node.call("publish", id=id)
    [pull] = github.pull_requests
    pull["draft"] = False
    before = github.commit("main", {"b": "Theirs.\n"})
    github.start_ci(pull)
    own_node.refusal("merge", id=id)
    assert merge_of(own_node, id)["state"] == "ci_unfinished"
    github.run_ci(pull, log="1 failed")
    own_node.refusal("merge", id=id)
    assert merge_of(own_node, id)["state"] == "ci_failed"

    github.run_ci(pull, passed=True)
    github.rules.queue = True
    assert not own_node.call("merge", id=id)["clone"]["merged"]
    assert merge_of(own_node, id)["state"] == "queued"
    assert main(github) == before
    github.run_queue()
    assert merge_of(own_node, id)["state"] == "merged"
    assert len(gate.trees()) == 2


def test_a_base_that_moves_on_github_during_the_check_is_checked_again(
    own_node, gate, github, monkeypatch
):
    monkeypatch.setattr(merging, "WAIT_SECONDS", 0)
    id = own_node.finish(add("a"))["id"]
    github.commit("main", {"b": "Theirs.\n"})
    with gate.holding():
        own_node.call("merge", id=id)
        gate.wait_for_checks(2)
        later = github.commit("main", {"clash": "Theirs.\n"})
    own_node.reaches(id, "done")
    assert merge_of(own_node, id)["state"] == "check_failed"
    assert main(github) == later


@pytest.mark.parametrize("step", ["_create", "answer_query", "merge"])
def test_a_runner_that_dies_as_github_acts_is_followed_by_no_second(
    own_node, gate, github, monkeypatch, step
):
    """The steps are opening the pull request, marking it ready, and merging it."""
    id = own_node.finish(add("a"))["id"]
    before = github.commit("main", {"b": "Theirs.\n"})
    act = getattr(github, step)
    killed = []

    def act_and_kill(*arguments, **fields):
        answer = act(*arguments, **fields)
        if not killed:
            killed.extend(own_node.runners(id))
            for runner in killed:
                runner.kill()
        return answer

    monkeypatch.setattr(github, step, act_and_kill)
    assert own_node.call("merge", id=id)["clone"]["merged"]
    assert killed
    assert len(github.pull_requests) == 1
    assert github.git("log", "--format=%T", f"{before}..main").split() == gate.trees()[1:]


def test_a_fork_follows_its_parent_so_that_the_next_clone_has_the_merge(own_node, gate, github):
    parent = github.become_a_fork()
    id = own_node.finish(add("a"))["id"]
    parent.commit("main", {"b": "Theirs.\n"})
    assert own_node.call("merge", id=id)["clone"]["merged"]
    assert parent.git("rev-parse", "main^{tree}") == gate.trees()[-1]
    assert own_node.call("start", task="say: Hello")["base"]["commit"] == main(parent)


def test_a_fork_with_commits_of_its_own_stays_and_the_owner_is_told(own_node, github):
    github.become_a_fork()
    id = own_node.finish(add("a"))["id"]
    own = github.commit("main", {"b": "The fork's.\n"})
    clone = own_node.call("merge", id=id)["clone"]
    assert clone["merged"]
    assert "base_differs" in codes(clone)
    assert main(github) == own


def test_without_a_login_github_gets_no_direct_push(own_node):
    with FakeGitHub(own_node.owner, own_node.repository) as github:
        own_node.register(merge=True, publish=True)
        before = github.refs()
        assert own_node.refusal("merge", id=own_node.finish(add("a"))["id"])["code"] == "failed"
        assert github.refs() == before


def test_a_joined_nodes_clone_is_merged_from_a_phone_and_a_terminal(own_node, gate, new_owner):
    own_node.register(merge=True, check=gate.check)
    desk = OwnNode(new_owner("hub"))
    desk.configure(name="desk")
    desk.db.close()
    desk.owner.serve()
    join(own_node.owner, "laptop", desk.owner, desk.owner.url)
    own_node.owner.spawn("link")
    with Phone.of(desk.owner, desk.owner.url) as phone:
        phone.wait_for_node("laptop")
        first, second = (phone.start(add(*names)) for names in (["a", "go.mod"], ["clash"]))
        phone.reaches(first, "done")
        token = phone.attempt("merge", id=first)["error"]["confirm"]
        assert phone.call("merge", id=first, confirm=token)["clone"]["merged"]
        phone.reaches(second, "done")
        desk.owner.run("clone", "merge", second, exits=1)
        assert phone.clone(second)["merge"]["state"] == "check_failed"
    assert own_node.git("ls-tree", "--name-only", "main").split() == ["README.md", "a", "go.mod"]
