import pytest

from tests.support.programs import program
from tests.workspaces.clone import Project


@pytest.fixture
def project(owner):
    return Project(owner, owner.repository())


@pytest.fixture(params=["unconfined", "confined"])
def in_each_mode(request, project):
    project.confined = request.param == "confined"
    if project.confined:
        program("bwrap")


@pytest.fixture
def with_lfs(project):
    program("git-lfs")
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    project.commit({"old.bin": "old content"})


@pytest.fixture
def with_git_crypt(project):
    project.owner.install("git-crypt")
    project.git("crypt", "init")
    rule = "secrets/** filter=git-crypt diff=git-crypt\n"
    project.commit({".gitattributes": rule, "secrets/old": "the old secret\n"})
