import pytest

from tests.support.simulation import simulation


@pytest.fixture
async def sim(tmp_path):
    """The test must also take `autojump_clock`, which counts only as a test's own argument."""
    async with simulation(tmp_path) as made:
        yield made
