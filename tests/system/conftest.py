import pytest

from tests.support.tailscale import StandInTailscale, keep_names_unresolved


@pytest.fixture
def looked_up(monkeypatch):
    return keep_names_unresolved(monkeypatch)


@pytest.fixture
def tailscale(owner, looked_up):
    return StandInTailscale(owner)
