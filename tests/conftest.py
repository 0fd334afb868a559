import gc
import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from shadowclone_hub.base.clock import utc_now
from tests.support.model import ScriptedModel
from tests.support.ntfy import Ntfy
from tests.support.own_node import OwnNode
from tests.support.owner import Owner
from tests.support.puppet import set_up_puppet

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
# Hypothesis mixes in constants from the modules loaded so far, which the order of tests decides.
providers._get_local_constants = lambda: providers._local_constants

# Python's default has the collector scan all that is imported, again and again.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture
def new_owner(tmp_path):
    """Makes the owner's account on one more machine."""
    owners = []

    def make(name):
        owners.append(Owner(tmp_path / name))
        return owners[-1]

    yield make
    for each in owners:
        each.close()


@pytest.fixture
def owner(new_owner):
    return new_owner("desk")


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
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def hub(tmp_path):
    """A hub in this process, with a fake machine and a clock that the test moves."""
    from tests.support.hub import ServedHub  # slow to import, and many tests need none

    with ServedHub(tmp_path / "hub") as served:
        yield served


@pytest.fixture
def own_hub(owner):
    """A hub in this process, on the owner's home and the real clock."""
    from tests.support.hub import ServedHub

    with ServedHub(owner.home, clock=utc_now) as served:
        yield served


@pytest.fixture
def ntfy(owner, tmp_path):
    with Ntfy(tmp_path / "ntfy") as server:
        owner.set_up("notify", "--url", server.url)
        yield server
