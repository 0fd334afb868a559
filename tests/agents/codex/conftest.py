import pytest

from tests.agents.codex.bench import Bench


@pytest.fixture
def bench(owner, model):
    return Bench(owner, model)
