"""From a new home to a commit and to the board, with every part real but the model."""

import functools
import os
import re
from importlib import resources

import pytest
import trio
from mcp import Client
from mcp.client.oauth import BrowserAuth

from shadowclone_hub import board
from tests.support.agents import set_up_agent
from tests.support.model import Run, Say
from tests.support.sign_in import connect, submit
from tests.support.waiting import PATIENCE

COMMAND = "touch a && git add a && git commit -m a"
UNCONFINED = {"dangerouslyDisableSandbox": True}  # for which Claude Code asks


@pytest.fixture
def owner(owner):
    if installed := os.environ.get("INSTALLED_HUB"):  # from `nox -s install`
        owner.command = [installed]
    return owner


def approve_in_browser(owner, hub_url, url):
    with connect(hub_url) as browser:
        page = browser.get(url, follow_redirects=True)
        assert "The SDK" in page.text
        submit(browser, page, owner.json("pair")["code"], follow_redirects=True).raise_for_status()


def signed_in(owner, hub, nursery):
    [url] = set(re.findall(r"(http://127\.0\.0\.1:\d+)/mcp", hub.output))

    async def open_url(page_url):
        nursery.start_soon(trio.to_thread.run_sync, approve_in_browser, owner, url, page_url)

    return Client(f"{url}/mcp", auth=BrowserAuth("The SDK", open_url=open_url))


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


@pytest.mark.programs
async def test_a_client_signs_in_and_gets_a_commit_from_claude_code(owner, model, nursery):
    set_up_agent(owner, "claude", model)
    repository = owner.repository()
    base = owner.git(repository, "rev-parse", "HEAD")
    owner.run("repo", "add", repository, "--mode", "ask")
    hub = owner.serve("--repo", repository)

    async with signed_in(owner, hub, nursery) as client:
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


async def test_the_board_is_served_to_a_chat_and_to_a_browser(owner, nursery):
    hub = owner.serve()
    async with signed_in(owner, hub, nursery) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        uri = tools["shadowclone_sessions"].meta["ui"]["resourceUri"]
        [resource] = (await client.read_resource(uri)).contents
    assert (resource.mime_type, resource.text) == (board.MEDIA_TYPE, board.chat_page())

    with connect(owner.url) as browser:
        page = browser.get("/board").raise_for_status().text
        [manifest] = re.findall(r'<link rel="manifest" href="([^"]+)"', page)
        icons = {icon["src"] for icon in browser.get(manifest).json()["icons"]}
        assert set(re.findall(r'<link [^>]*href="([^"]+)"', page)) < {manifest, *icons}
        for icon in icons:
            assert browser.get(icon).content.startswith(b"\x89PNG")
    for script in resources.files(board).glob("*.js"):
        assert script.read_text() in page or script.name == "chat_host.js", script.name
