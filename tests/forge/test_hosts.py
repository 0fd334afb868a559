"""Only a GitHub is ever sent a token."""

import pytest

from shadowclone_hub.forge import news, pull_state
from shadowclone_hub.model.refusal import Refusal
from tests.support.github import HOST, TOKEN

pytestmark = pytest.mark.programs


def hosts_file(project):
    return project.owner.user_home / ".config/gh/hosts.yml"


@pytest.mark.parametrize(
    "host", ["gitlab.example", f"git.{HOST}", f"{HOST}.example", "github.com.example", "user"]
)
async def test_another_host_is_never_asked(project, github, host):
    env = project.owner.env
    env |= {"GH_ENTERPRISE_TOKEN": TOKEN, "GITHUB_ENTERPRISE_TOKEN": TOKEN}
    env["GH_HOST"] = f"{host}:8443"
    project.git("remote", "set-url", "origin", f"git@{host}:owner/project.git")
    assert "if that host is a GitHub" in (await project.publish()).warning
    stored = f"https://{host}/owner/project/pull/1"
    with pytest.raises(Refusal, match="if that host is a GitHub"):
        await project.read(issue=1)
    with pytest.raises(Refusal, match="not known as a GitHub"):
        await pull_state(stored, env)
    with pytest.raises(Refusal, match="not known as a GitHub"):
        await news(stored, env, "0" * 40, ())
    assert github.site.requests == []


async def test_gh_host_names_a_github(project, github):
    hosts_file(project).unlink()
    project.owner.env |= {"GH_ENTERPRISE_TOKEN": TOKEN, "GH_HOST": HOST.upper()}
    github.open_issue("It crashes")
    assert (await project.read(issue=1))[0].title == "It crashes"
    assert github.site.tokens_sent == {(HOST, TOKEN)}


@pytest.mark.parametrize(("variable", "below"), [("GH_CONFIG_DIR", "gh"), ("XDG_CONFIG_HOME", ".")])
async def test_a_host_of_ghs_configuration_is_a_github(project, github, variable, below):
    hosts_file(project).write_text(f'"{HOST.title()}":\r\n  git_protocol: ssh\r\n')
    moved = hosts_file(project).parents[1].rename(project.owner.folder / "moved")
    project.owner.env |= {"GH_ENTERPRISE_TOKEN": TOKEN, variable: str(moved / below)}
    github.open_issue("It crashes")
    assert (await project.read(issue=1))[0].title == "It crashes"


async def test_where_github_com_redirects_gets_no_enterprise_token(project, github):
    env = project.owner.env | {"GH_ENTERPRISE_TOKEN": "for-the-firm", "GH_TOKEN": TOKEN}
    github.site.faults["pulls/1"] = 302, "", {"Location": "https://storage.example/elsewhere"}
    with pytest.raises(Refusal):
        await pull_state("https://github.com/owner/project/pull/1", env)
    assert "GET /elsewhere" in github.site.requests
    assert github.site.tokens_sent == {("api.github.com", TOKEN)}
