import pytest

from tests.support.desk import Desk
from tests.support.origin import Origin
from tests.support.probes import Site
from tests.support.puppet import set_up_puppet


@pytest.fixture
def bare_desk(owner):
    """A node with no agent and no repository yet."""
    desk = Desk(owner)
    yield desk
    desk.db.close()
    errors = owner.home.logs / "runners.log"
    assert not errors.exists() or errors.read_text() == ""


@pytest.fixture
def desk(bare_desk):
    """A node with the puppet agent and one repository, in mode ask."""
    set_up_puppet(bare_desk.owner)
    bare_desk.register()
    return bare_desk


@pytest.fixture
def origin(desk):
    """Where the desk's repository publishes."""
    desk.register(publish=True)
    return Origin(desk)


@pytest.fixture
def site():
    with Site() as server:
        yield server
