import pytest

from tests.agents.claude.bench import Bench


@pytest.fixture
def bench(owner, model):
    return Bench(owner, model)
