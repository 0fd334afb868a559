import pytest

from tests.support.github import FakeGitHub
from tests.support.origin import Origin
from tests.support.own_node import OwnNode
from tests.support.probes import Site
from tests.support.puppet import set_up_puppet


@pytest.fixture
def bare_node(owner):
    """A node with no agent and no repository yet."""
    own_node = OwnNode(owner)
    yield own_node
    own_node.db.close()
    errors = owner.home.logs / "runners.log"
    assert not errors.exists() or errors.read_text() == ""


@pytest.fixture
def own_node(bare_node):
    """A node with the puppet agent and one repository, in mode ask."""
    set_up_puppet(bare_node.owner)
    bare_node.register()
    return bare_node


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
