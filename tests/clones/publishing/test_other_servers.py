"""An origin whose URL looks like GitHub's, as GitLab's does, owes no pull request."""

import pytest

from tests.support.github import FakeGitHub
from tests.support.warnings import codes

pytestmark = pytest.mark.programs

WORK = "run: echo one > a"


def after_upkeep(node, clone):
    node.wait_for_runners()
    node.upkeep()
    return node.clone(clone["id"])


@pytest.fixture
def server(own_node):
    """The stand-in for ssh leads to its repository under any host's name."""
    with FakeGitHub(own_node.owner, own_node.repository) as server:
        own_node.git("remote", "set-url", "origin", "git@gitlab.example:owner/project.git")
        own_node.register(publish=True)
        yield server


def test_the_push_is_all_that_a_start_with_publish_does(own_node, server):
    clone = after_upkeep(own_node, own_node.finish(WORK, publish=True))
    assert codes(clone) == []
    assert "publish" not in clone["actions"]

    after_upkeep(own_node, own_node.resume(clone, "run: echo two > a"))
    assert server.git("show", f"{clone['branch']}:a") == "one"
