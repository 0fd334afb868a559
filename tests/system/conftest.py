import pytest

from shadowclone_hub.base.clock import utc_now
from tests.support.hub import ServedHub
from tests.support.tailscale import StandInTailscale, keep_names_unresolved


@pytest.fixture
def own_hub(owner):
    """A hub in this process, on the owner's home."""
    with ServedHub(owner.home, clock=utc_now) as served:
        yield served


@pytest.fixture
def looked_up(monkeypatch):
    return keep_names_unresolved(monkeypatch)


@pytest.fixture
def tailscale(owner, looked_up):
    return StandInTailscale(owner)
