import pytest

from tests.support.proposals import open_project


@pytest.fixture
def project(owner):
    with open_project(owner) as opened:
        opened.github.sign_in_gh()
        yield opened


@pytest.fixture
def github(project):
    return project.github
