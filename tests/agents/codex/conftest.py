import pytest

from tests.agents.codex.harness import CodexHarness


@pytest.fixture
def harness(owner, model):
    return CodexHarness(owner, model)
