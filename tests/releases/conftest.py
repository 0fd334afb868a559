import pytest

from tests.support.installation import LAST_RELEASE, Installation
from tests.support.owner import Owner


@pytest.fixture
def old_owner(request, tmp_path):
    """The owner of a machine that has the last release, or the one given, and its installation."""
    installation = Installation(tmp_path / "installation", getattr(request, "param", LAST_RELEASE))
    owner = Owner(tmp_path / "old", installation.command)
    yield owner, installation
    owner.close()
