"""`publish` as a call to a node, for a clone that really ran."""

import os
from unittest import mock

import pytest
import trio

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.clones.local import LocalNode
from shadowclone_hub.tools.calls import Get, Publish, Send, Start, Stop
from shadowclone_hub.tools.refusal import Refusal
from tests.support.proposals import open_project
from tests.support.puppet import set_up_puppet
from tests.support.waiting import PATIENCE

WORK = "run: echo one > work\nsay: I wrote one."


@pytest.fixture
def project(owner):
    with open_project(owner) as opened:
        set_up_puppet(owner)
        owner.run("repo", "add", opened.path, "--mode", "ask", "--agent", "puppet")
        yield opened


@pytest.fixture
def call(owner, project):
    with (
        mock.patch.dict(os.environ, owner.env, clear=True),
        open_clones_database(owner.home) as db,
    ):
        node = LocalNode(owner.home, db, utc_now)
        yield lambda call: node.call(call, "a test")


def allow_publishing(project, *options):
    project.owner.run("repo", "add", project.path, "--publish", *options)


async def at_rest(call, write):
    id = (await call(write)).clone.id
    return (await call(Get(id=id, wait=PATIENCE))).clone


def published_work(project, clone):
    return project.owner.git(project.github.bare, "show", f"{clone.branch}:work", exits=None)


async def test_publishing_is_off_until_the_owner_turns_it_on(project, call):
    clone = await at_rest(call, Start(task=WORK, request_id="start"))
    with pytest.raises(Refusal, match="--publish"):
        await call(Publish(id=clone.id, request_id="publish"))
    assert published_work(project, clone) == ""
    allow_publishing(project)
    written = await call(Publish(id=clone.id, request_id="publish"))
    assert published_work(project, clone) == "one"
    assert "gh auth login" in written.caveat


async def test_only_an_ended_clone_with_changes_is_published(project, call):
    allow_publishing(project)
    before = project.github.refs()
    clone = await at_rest(call, Start(task="ask: true", request_id="start"))
    with pytest.raises(Refusal, match="The clone is waiting"):
        await call(Publish(id=clone.id, request_id="publish"))
    await call(Stop(id=clone.id, request_id="stop"))
    with pytest.raises(Refusal, match="no change"):
        await call(Publish(id=clone.id, request_id="publish"))
    assert project.github.refs() == before


async def test_a_refused_publish_can_be_repeated_and_then_runs_once(project, call):
    allow_publishing(project)
    clone = await at_rest(call, Start(task=WORK, request_id="start"))
    publish = Publish(id=clone.id, request_id="publish")
    project.hook("pre-receive", "echo Frozen; exit 1")
    with pytest.raises(Refusal, match="Frozen"):
        await call(publish)
    project.hook("pre-receive", "true")
    pushes = project.owner.folder / "pushes"
    project.hook("pre-push", f"echo push >> {pushes}")
    repeated = []

    async def try_again():
        repeated.append((await call(publish)).repeated)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(try_again)
        nursery.start_soon(try_again)
    assert sorted(repeated) == [False, True]
    assert pushes.read_text() == "push\n"
    assert published_work(project, clone) == "one"


@pytest.mark.programs
async def test_more_work_updates_the_same_pull_request(project, call):
    project.github.sign_in_gh()
    allow_publishing(project, "--check", "cat work")
    clone = await at_rest(call, Start(task=WORK, title="Count", request_id="start"))
    first = await call(Publish(id=clone.id, request_id="first"))
    await at_rest(call, Send(id=clone.id, text=WORK.replace("one", "two"), request_id="send"))
    second = await call(Publish(id=clone.id, request_id="second"))
    [draft] = project.github.pull_requests
    assert first.clone.pull_request == second.clone.pull_request == draft["html_url"]
    assert (draft["title"], draft["base"], draft["head"]) == ("Count", "main", clone.branch)
    assert "I wrote two." in draft["body"]
    assert f"The check passed on {project.git('rev-parse', clone.branch)[:12]}\n" in draft["body"]
    assert published_work(project, clone) == "two"
