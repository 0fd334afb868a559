import os
import socket

import pytest

from tests.support.desk import Desk
from tests.support.probes import Probes, Site
from tests.support.programs import program
from tests.support.puppet import set_up_puppet


@pytest.fixture
def bare_desk(owner, monkeypatch):
    """A node with no agent and no repository yet."""
    desk = Desk(owner, monkeypatch)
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
def ordinary_user():
    program("bwrap"), program("socat")
    if os.geteuid() == 0:
        pytest.skip("the agents' own sandboxes do not start as root")


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def probes(desk, site, tmp_path_factory):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path_factory.mktemp("s") / "s"))
        listener.listen()
        yield Probes(desk, site, listener.getsockname())
