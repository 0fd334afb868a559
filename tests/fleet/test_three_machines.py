"""A hub and two nodes as processes, and the real Claude Code on one of them."""

import pytest
import trio

from tests.support.agents import set_up_agent
from tests.support.in_process import run_here
from tests.support.model import Run, Say
from tests.support.nodes import eventually
from tests.support.sign_in import connect, sign_in
from tests.support.stdio import stdio_client

pytestmark = pytest.mark.programs


def pairing_code(desk, *options):
    return desk.json_here("pair", *options)["code"]


async def get_a_commit(call, model, file):
    """Start a clone on the laptop, answer its question and read its diff. Returns the clone."""

    async def resting():
        clone = (await call("shadowclone_sessions", operation="get", id=id, wait=50))["clone"]
        return clone["state"] not in ("queued", "working") and clone

    command = f"echo hello > {file} && git add {file} && git commit -m {file}"
    asked = Run(command, {"dangerouslyDisableSandbox": True})
    task = f"Add a file. {model.script(asked, Say('I added it.'))}"
    started = await call("shadowclone_clone", operation="start", node="laptop", task=task)
    id = started["clone"]["id"]

    assert (await eventually(resting))["state"] == "waiting"
    waiting = (await call("shadowclone_sessions", operation="list"))["clones"][0]
    [question] = waiting["questions"]
    assert waiting["id"] == id
    assert waiting["node"] == "laptop"
    assert command in question["text"]

    await call(
        "shadowclone_clone", operation="answer", id=id, question=question["id"], text="allow"
    )
    clone = await eventually(resting)
    assert clone["state"] == "done", clone["reason"]
    assert clone["report"] == "I added it."

    diff = (await call("shadowclone_sessions", operation="get", id=id, view="diff"))["text"]
    assert f"+++ b/{file}\n@@ -0,0 +1 @@\n+hello" in diff
    return clone


async def through_http(client, model):
    async def call(tool, **arguments):
        return await trio.to_thread.run_sync(lambda: client.result(tool, **arguments))

    return await get_a_commit(call, model, "first")


async def through_mcp(node, model):
    async def call(tool, **arguments):
        result = await agent.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    async with stdio_client(node) as agent:
        return await get_a_commit(call, model, "second")


def test_a_client_and_an_agent_on_another_node_each_get_a_commit(new_owner, model):
    desk, laptop, server = map(new_owner, ("desk", "laptop", "server"))
    set_up_agent(laptop, "claude", model)
    repository = laptop.repository()
    run_here(laptop, "repo", "add", repository, "--mode", "ask")
    hub = desk.serve()
    url = desk.json_here("status")["connector_url"]
    links = []
    for name, node in (("laptop", laptop), ("server", server)):
        code = pairing_code(desk, "--node")
        run_here(node, "join", url, "--code", code, "--name", name, "--no-service")
        links.append(node.spawn("link"))
    for name in ("laptop", "server"):
        hub.wait_for(f"node {name} is online")

    with connect(url.removesuffix("/mcp")) as http:
        first = trio.run(through_http, sign_in(http, pairing_code(desk)), model)
    second = trio.run(through_mcp, server, model)

    assert laptop.git(repository, "show", f"{first['branch']}:first") == "hello"
    assert laptop.git(repository, "show", f"{second['branch']}:second") == "hello"
    assert f"node server: start {second['id']} on laptop" in hub.output
    assert [running.end() for running in (hub, *links)] == [0, 0, 0]
