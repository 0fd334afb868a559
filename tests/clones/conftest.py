import pytest

from tests.support.github import FakeGitHub
from tests.support.origin import Origin
from tests.support.probes import Site


@pytest.fixture
def origin(own_node):
    """Where the node's repository publishes."""
    own_node.register(publish=True)
    return Origin(own_node)


@pytest.fixture
def github(own_node):
    """The origin of the node's repository, at which `gh` is signed in."""
    with FakeGitHub(own_node.owner, own_node.repository) as github:
        github.sign_in_gh()
        yield github


@pytest.fixture
def site():
    with Site() as server:
        yield server
