import pytest

from tests.agents.claude.harness import ClaudeHarness


@pytest.fixture
def harness(owner, model):
    return ClaudeHarness(owner, model)
