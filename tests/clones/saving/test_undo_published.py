"""Published work is undone by a new commit, which keeps all that others added."""

import pytest

from tests.clones.publishing.test_origins_branch import publish_to, suggest
from tests.clones.saving.test_undo import tip, two_turns, undo
from tests.support.github import FakeGitHub


def test_only_its_own_changes_are_reverted_and_that_is_checked(own_node, origin, tmp_path):
    checked = tmp_path / "checked"
    own_node.register(publish=True, check=f"git rev-parse HEAD >> {checked}")
    clone = two_turns(own_node)
    id = clone["id"]
    own_node.call("publish", id=id, squash=True)
    suggest(own_node, origin, clone["branch"], {"theirs": "1\n"})
    own_node.owner.commit(own_node.repository, {"base": "1\n"})
    own_node.git("push", "-q")
    own_node.call("send", id=id, base="main", text="run: touch c")
    publish_to(own_node, origin, own_node.reaches(id, "done"))
    own_node.resume(clone, "run: echo never-published > d")

    back = undo(own_node, clone, turn=1)
    assert back["checked"] == "passed"
    assert checked.read_text().split()[-1] == tip(own_node, back)
    publish_to(own_node, origin, back)
    assert origin.files(clone["branch"]) - origin.files("main") == {"a", "theirs"}
    assert "base" in origin.files(clone["branch"])
    assert origin.git("show", f"{clone['branch']}:a") == "one"
    assert "never-published" not in origin.history()

    publish_to(own_node, origin, undo(own_node, clone, turn=2))
    assert origin.files(clone["branch"]) - origin.files("main") == {"a", "b", "theirs"}
    assert "base" in origin.files(clone["branch"])


def test_commits_of_others_stay_although_the_agent_had_squashed_them(own_node, origin):
    clone = two_turns(own_node)
    own_node.call("publish", id=clone["id"])
    suggest(own_node, origin, clone["branch"], {"theirs": "1\n"})
    publish_to(own_node, origin, clone)
    own_node.resume(clone, "run: git reset -q --soft main && git commit -qm All")
    own_node.call("publish", id=undo(own_node, clone, turn=1)["id"])
    assert origin.files(clone["branch"]) - origin.files("main") == {"a", "theirs"}


def test_nothing_changes_if_the_commits_of_others_build_on_that_work(own_node, origin):
    clone = two_turns(own_node)
    own_node.call("publish", id=clone["id"])
    suggest(own_node, origin, clone["branch"], {"a": "three\n"})
    before = tip(own_node, publish_to(own_node, origin, clone))
    assert own_node.refusal("undo", id=clone["id"])["code"] == "invalid"
    assert tip(own_node, clone) == before
    assert own_node.clone(clone["id"])["report"] == "Wrote b."


@pytest.mark.programs
def test_the_description_of_its_pull_request_loses_the_undone_turn(own_node):
    with FakeGitHub(own_node.owner, own_node.repository) as github:
        github.sign_in_gh()
        own_node.register(publish=True)
        clone = two_turns(own_node)
        own_node.call("publish", id=clone["id"])
        own_node.call("publish", id=undo(own_node, clone)["id"])
        [pull] = github.pull_requests
        assert "Wrote a." in pull["body"]
        assert "Wrote b." not in pull["body"]
