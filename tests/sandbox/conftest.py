import uuid

import pytest

from tests.sandbox.machine import Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def nap():
    """A number of seconds by which the test finds its own sleeping processes."""
    return f"1000.{uuid.uuid4().int % 10**9}"
