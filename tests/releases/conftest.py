import pytest

from tests.support.installation import Installation
from tests.support.owner import Owner


@pytest.fixture
def old_owner(tmp_path):
    """The owner of a machine that has the last release, and its installation."""
    installation = Installation(tmp_path / "installation")
    owner = Owner(tmp_path / "old", installation.command)
    yield owner, installation
    owner.close()
