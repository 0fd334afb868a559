import pytest

from tests.support.previews import open_desk


@pytest.fixture
def desk(tmp_path):
    with open_desk(tmp_path / "desk") as opened:
        yield opened
