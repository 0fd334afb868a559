"""Origin is where git and ssh would really connect, however the owner has spelled it."""

import shlex

import pytest

from shadowclone_hub.forge import remote_of_pulls
from shadowclone_hub.model.refusal import Refusal
from tests.support.github import HOST
from tests.support.in_process import write_program
from tests.support.programs import program

pytestmark = pytest.mark.programs


@pytest.fixture(autouse=True)
def _aliases(project, github):
    """The real ssh reads the aliases, and a connection goes to the stand-in's folder."""
    config = project.owner.folder / "ssh_config"
    config.write_text(
        f"Host work github-work\n  HostName {HOST}\n"
        f"Match originalhost shared user git\n  HostName {HOST}\n"
        "Host public\n  HostName ssh.github.com\n"
        "Host lab\n  HostName gitlab.example\n"
    )
    ssh = shlex.join([str(program("ssh")), "-F", str(config)])
    script = (
        f'case " $* " in *" -G "*) exec {ssh} "$@";; esac\n'
        f'for last; do :; done; cd {shlex.quote(str(github.site.root))} && sh -c "$last"'
    )
    write_program(project.owner, "ssh", script)
    project.git("config", "--unset", "core.sshCommand")
    project.git("config", "--unset", "ssh.variant")


async def merges_through_github(project):
    return await remote_of_pulls(project.path, project.owner.env, None) == "origin"


@pytest.mark.parametrize("start", ["work:", "git@github-work:", "git@shared:", "ssh://work:22/"])
async def test_an_alias_of_a_github_is_that_github(project, start):
    project.git("remote", "set-url", "origin", f"{start}owner/project.git")
    assert await merges_through_github(project)


@pytest.mark.parametrize("setting", ["insteadOf", "pushInsteadOf"])
async def test_a_rewritten_url_counts_as_git_rewrites_it(project, setting):
    project.git("remote", "set-url", "origin", "mine:project")
    project.git("config", f"url.work:owner/.{setting}", "mine:")
    assert await merges_through_github(project)


@pytest.mark.parametrize("chosen_by", ["core.sshCommand", "GIT_SSH_COMMAND", "GIT_SSH"])
async def test_the_ssh_that_git_would_run_is_asked(project, chosen_by):
    own = (project.owner.bin / "ssh").rename(project.owner.bin / "my ssh")
    write_program(project.owner, "ssh", "exit 255")
    if chosen_by == "core.sshCommand":
        project.git("config", chosen_by, f"'{own}' -4")
    else:
        project.owner.env[chosen_by] = str(own) if chosen_by == "GIT_SSH" else f"'{own}' -4"
    project.git("remote", "set-url", "origin", "work:owner/project")
    assert await merges_through_github(project)


async def test_an_alias_of_another_server_is_a_plain_origin(project, github):
    project.git("remote", "set-url", "origin", "lab:owner/project.git")
    assert not await merges_through_github(project)
    assert github.site.requests == []


async def test_an_alias_of_a_github_with_no_login_gets_no_direct_push(project):
    project.git("remote", "set-url", "origin", "public:owner/project.git")
    with pytest.raises(Refusal, match="gh auth login"):
        await merges_through_github(project)


async def test_drafts_issues_and_pull_requests_work_through_an_alias(project, github):
    project.git("remote", "set-url", "origin", "work:owner/project.git")
    assert (await project.publish()).pull_request == github.pull_requests[0]["html_url"]
    topic, _ = await project.read(pull=1)
    assert topic.remote == "origin"
