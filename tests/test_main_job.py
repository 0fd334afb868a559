"""From a new home to a commit, with every part real but the model."""

import functools
import os
import re

import pytest
import trio
from mcp import Client
from mcp.client.oauth import BrowserAuth

from tests.support.agents import set_up_agent
from tests.support.model import Run, Say
from tests.support.sign_in import connect, submit
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.programs

COMMAND = "touch a && git add a && git commit -m a"
UNCONFINED = {"dangerouslyDisableSandbox": True}  # for which Claude Code asks


def approve_in_browser(owner, hub_url, url):
    with connect(hub_url) as browser:
        page = browser.get(url, follow_redirects=True)
        assert "The SDK" in page.text
        submit(browser, page, owner.json("pair")["code"], follow_redirects=True).raise_for_status()


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content["clone"]


async def once_it_rests(client, id):
    with trio.fail_after(PATIENCE):
        while True:
            clone = await call(client, "shadowclone_sessions", operation="get", id=id, wait=50)
            if clone["state"] not in ("queued", "working"):
                return clone


async def test_a_client_signs_in_and_gets_a_commit_from_claude_code(owner, model, nursery):
    if installed := os.environ.get("INSTALLED_HUB"):  # from `nox -s install`
        owner.command = [installed]
    set_up_agent(owner, "claude", model)
    repository = owner.repository()
    base = owner.git(repository, "rev-parse", "HEAD")
    owner.run("repo", "add", repository, "--mode", "ask")
    hub = owner.serve("--repo", repository)
    [url] = set(re.findall(r"(http://127\.0\.0\.1:\d+)/mcp", hub.output))

    async def open_url(page_url):
        nursery.start_soon(trio.to_thread.run_sync, approve_in_browser, owner, url, page_url)

    async with Client(f"{url}/mcp", auth=BrowserAuth("The SDK", open_url=open_url)) as client:
        write = functools.partial(call, client, "shadowclone_clone")
        task = f"Add a file. {model.script(Run(COMMAND, UNCONFINED), Say('I added a.'))}"
        id = (await write(operation="start", repository="project", task=task))["id"]

        clone = await once_it_rests(client, id)
        assert clone["state"] == "waiting", clone["reason"]
        [question] = clone["questions"]
        assert question["kind"] == "permission"
        assert COMMAND in question["text"]
        assert not (owner.home.workspace(id) / "a").exists()

        await write(operation="answer", id=id, question=question["id"], text="allow")
        clone = await once_it_rests(client, id)

    assert (clone["state"], clone["report"]) == ("done", "I added a."), clone["reason"]
    assert clone["branch"] == f"shadowclone/{id}"
    work = owner.git(repository, "log", "--name-only", "--format=%s by %an", f"..{clone['branch']}")
    assert work == "a by Test Owner\n\na"
    assert owner.git(repository, "rev-parse", "HEAD") == base
    assert owner.git(repository, "status", "--porcelain") == ""
    assert hub.end() == 0
