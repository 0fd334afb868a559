"""What `publish` does to origin, a real bare repository."""

import hashlib

import pytest
import trio

from shadowclone_hub.forge.publishing import PUSH_SECONDS
from shadowclone_hub.model.refusal import Refusal
from tests.support.proposals import BRANCH, open_project
from tests.support.waiting import until

REF = f"refs/heads/{BRANCH}"


@pytest.fixture
def project(owner):
    """With no gh signed in."""
    with open_project(owner) as opened:
        yield opened


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"remote.origin.mirror": "true"},
        {"remote.origin.push": "+refs/heads/*:refs/heads/elsewhere/*"},
        {"push.default": "matching", "push.followTags": "true", "push.autoSetupRemote": "true"},
        {"push.gpgSign": "true", "push.pushOption": "merge_request.auto_merge"},
        {"push.recurseSubmodules": "only", "remote.pushDefault": "elsewhere"},
    ],
    ids=str,
)
async def test_one_commit_goes_to_one_branch_whatever_the_owner_has_set(project, settings):
    proposed = project.commit
    project.work()
    project.owner.commit(project.path, {"private": "Not pushed yet."})
    project.git("tag", "-a", "v1", "-m", "A tag", proposed)
    for key, value in settings.items():
        project.git("config", key, value)
    before = project.github.refs()
    config = project.git("config", "--list")
    for _ in range(2):
        await project.publish(commit=proposed)
        assert project.github.refs() == before | {REF: proposed}
    assert project.git("config", "--list") == config


async def test_a_push_is_never_forced(project):
    earlier = project.commit
    project.work()
    await project.publish()
    project.git("config", "remote.origin.push", "+refs/heads/*:refs/heads/*")
    with pytest.raises(Refusal, match="never forced") as refusal:
        await project.publish(commit=earlier)
    assert refusal.value.code == "failed"
    assert "hint:" not in refusal.value.message
    assert project.github.refs()[REF] == project.commit


@pytest.mark.parametrize("hook", ["pre-receive", "pre-push"])
async def test_a_refused_push_says_why_without_secrets_and_can_be_repeated(project, hook):
    project.owner.env["DEPLOY_TOKEN"] = "hunter2-hunter2"
    script = project.hook(hook, f'echo "Frozen, says $DEPLOY_TOKEN ghp_{"a" * 36}"; exit 1')
    with pytest.raises(Refusal, match=r"Frozen, says \[masked\] \[masked\]"):
        await project.publish()
    assert REF not in project.github.refs()
    script.unlink()
    await project.publish()
    assert project.github.refs()[REF] == project.commit


@pytest.mark.parametrize("tracked", [False, True])
async def test_no_hook_runs_a_clones_file_while_its_branch_is_checked_out(project, tracked):
    trace = project.owner.folder / "ran"
    project.work({"hooks/pre-push": f"#!/bin/sh\n: > {trace}"})
    project.git("switch", "-q", BRANCH)
    await project.publish()  # with no hooks, there is nothing to run
    if tracked:
        project.git("config", "core.hooksPath", "hooks")
    else:
        project.hook("pre-push", "sh hooks/pre-push || true")
    with pytest.raises(Refusal, match="checks out a branch of their own") as refusal:
        await project.publish()
    assert refusal.value.code == "failed"
    project.git("switch", "-q", "main")
    await project.publish()
    assert project.github.refs()[REF] == project.commit
    assert trace.exists() is False


async def test_a_push_that_hangs_is_ended_with_all_it_started(project, nursery, mock_clock):
    started = project.owner.folder / "pid"
    project.hook("pre-push", f"echo $$ > {started}.new; mv {started}.new {started}; exec sleep 600")

    async def let_the_time_pass():
        await trio.to_thread.run_sync(until, started.exists)
        mock_clock.jump(PUSH_SECONDS)

    nursery.start_soon(let_the_time_pass)
    with pytest.raises(Refusal) as refusal:
        await project.publish()
    assert refusal.value.code == "limit"
    hook = int(started.read_text())
    until(lambda: hook not in [process.pid for process in project.owner.processes()])


async def test_git_gets_no_terminal_to_ask_for_a_password_at(project):
    asks = "printf 'protocol=https\\nhost=github.example\\n' | git credential fill"
    project.hook("pre-push", asks)
    with pytest.raises(Refusal, match="terminal prompts disabled"):
        await project.publish()


@pytest.mark.programs
async def test_lfs_content_goes_with_the_commit(project):
    project.owner.install("git-lfs")
    project.git("remote", "set-url", "origin", project.github.bare.as_uri())
    project.git("lfs", "install")
    project.work({".gitattributes": "*.bin filter=lfs -text\n", "large.bin": b"\0large"})
    await project.publish()
    [stored] = project.github.bare.rglob(hashlib.sha256(b"\0large").hexdigest())
    assert stored.read_bytes() == b"\0large"


async def test_an_origin_that_is_not_on_github_gets_the_branch_and_a_warning(project):
    project.git("remote", "set-url", "origin", project.github.bare)
    published = await project.publish()
    assert published.pull_request is None
    assert project.github.refs()[REF] == project.commit
    assert "not on GitHub" in published.warning


async def test_a_missing_origin_or_repository_is_named(project):
    project.git("remote", "remove", "origin")
    with pytest.raises(Refusal, match="git remote add origin"):
        await project.publish()
    with pytest.raises(Refusal, match=r"cannot change to .*moved"):
        await project.publish(repository=project.path / "moved")
    (project.path / "moved").mkdir()
    with pytest.raises(Refusal, match="not a git repository"):
        await project.publish(repository=project.path / "moved")
