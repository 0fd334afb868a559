import pytest

from shadowclone_hub.forge import news
from tests.support.proposals import BRANCH, open_project


@pytest.fixture
def project(owner):
    with open_project(owner) as opened:
        opened.github.sign_in_gh()
        yield opened


@pytest.fixture
def github(project):
    return project.github


@pytest.fixture
def draft(project, github):
    project.git("push", "-q", "origin", BRANCH)
    return github.open_pull("A task", BRANCH, by="owner", draft=True)


@pytest.fixture
def look(project, draft):
    """Asks for news as a node does, with what it has seen."""
    seen = ()

    async def look():
        nonlocal seen
        found = await news(draft["html_url"], project.owner.env, project.commit, seen)
        seen = found.seen
        return found

    return look
