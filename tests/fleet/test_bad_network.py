"""Real programs, a real TLS proxy and real lost packets. The faults run side by side, each on a
node of its own, because each takes the link's real deadlines to play out."""

import json

import pytest
import trio

from tests.support.in_process import run_here
from tests.support.network import SUBNET, Network
from tests.support.nodes import eventually
from tests.support.proxy import TlsProxy
from tests.support.puppet import set_up_puppet
from tests.support.stdio import stdio_client

pytestmark = pytest.mark.programs

HUB_PORT = 4517
PROXY_PORT = 8443  # in the test's own namespace


class Node:
    def __init__(self, name, owner, host):
        self.name = name
        self.owner = owner
        self.host = host
        self.client = None  # on the hub's machine
        self._marks = owner.user_home / "marks"
        self._marks.touch()

    def task(self, mark):
        return f"run: echo {mark} >> {self._marks}"

    @property
    def marks(self):
        """One for each time that a task really ran."""
        return sorted(self._marks.read_text().split())

    async def start(self, mark, **more):
        start = {"operation": "start", "node": self.name, "task": self.task(mark), **more}
        return (await self.client.call_tool("shadowclone_clone", start)).structured_content

    async def command(self, *arguments, exits=0):
        return await trio.to_thread.run_sync(lambda: self.owner.json(*arguments, exits=exits))

    async def listing(self):
        wanted = {"operation": "list", "node": self.name}
        return (await self.client.call_tool("shadowclone_sessions", wanted)).structured_content

    async def until_online(self, online=True):
        async def it_is():
            await trio.sleep(0.5)
            return (await self.listing())["nodes"][0]["online"] == online

        await eventually(it_is)

    async def repeat_until_answered(self, mark, error):
        """As the message of an unknown outcome advises."""

        async def answered():
            await trio.sleep(1)
            result = await self.start(mark, request_id=error["request_id"])
            assert "clone" in result or result["error"]["code"] in ("offline", "unknown_outcome")
            return "clone" in result and result

        return await eventually(answered)

    async def ends_with(self, *marks):
        async def all_done():
            await trio.sleep(0.5)
            clones = (await self.listing())["clones"]
            return all(c["state"] == "done" and not c["stale"] for c in clones) and clones

        assert len(await eventually(all_done)) == len(marks)
        assert self.marks == sorted(marks)


async def a_partition(node):
    node.host.drop(incoming="iif eth0", outgoing="oif eth0")

    doubtful = (await node.start("doubtful"))["error"]
    assert doubtful["code"] == "unknown_outcome"
    alone = await node.command("clone", "start", node.task("alone"))
    assert "this machine only" in alone["notice"]
    await node.until_online(False)
    assert (await node.start("refused"))["error"]["code"] == "offline"

    node.host.heal()
    await node.repeat_until_answered("doubtful", doubtful)
    await node.ends_with("alone", "doubtful")


async def a_silently_dead_link(node):
    port = node.host.only_connection()
    node.host.drop(incoming=f"tcp dport {port}", outgoing=f"tcp sport {port}")

    # Either is true: the node may have noticed, and dialled again, within the call's time.
    if error := (await node.start("unheard")).get("error"):
        assert error["code"] == "unknown_outcome"
        await node.repeat_until_answered("unheard", error)
    await node.ends_with("unheard")
    assert node.host.only_connection() != port


async def an_answer_lost_after_the_write(node):
    node.host.drop(outgoing=f"tcp sport {node.host.only_connection()}")

    error = (await node.start("unanswered"))["error"]
    assert error["code"] == "unknown_outcome"

    assert (await node.repeat_until_answered("unanswered", error))["repeated"]
    await node.ends_with("unanswered")


FAULTS = {
    "cut-off": a_partition,
    "silent": a_silently_dead_link,
    "unanswered": an_answer_lost_after_the_write,
}


def test_each_write_runs_once_and_each_node_comes_back_by_itself(new_owner, tmp_path):
    with Network() as network:
        centre = network.centre
        desk = new_owner("desk")
        desk.command = (*centre.prefix, *desk.command)
        place = {"host": centre.address, "port": PROXY_PORT, "prefix": centre.prefix}
        proxy = network.enter_context(TlsProxy(tmp_path / "proxy", HUB_PORT, **place))
        run_here(desk, "allow", SUBNET)
        hub = desk.serve(port=HUB_PORT)
        nodes = [Node(name, new_owner(name), network.add_host()) for name in FAULTS]
        links = [_join_and_link(node, desk, proxy) for node in nodes]

        trio.run(_play_out, desk, nodes)

        for running in (*links, hub):
            assert running.end() == 0
            assert "Traceback" not in running.output


async def _play_out(desk, nodes):
    async with stdio_client(desk) as client, trio.open_nursery() as faults:
        for node in nodes:
            node.client = client
            await node.until_online()
        for node in nodes:
            faults.start_soon(FAULTS[node.name], node)


def _join_and_link(node, desk, proxy):
    owner = node.owner
    owner.env |= proxy.env
    owner.command = (*node.host.prefix, *owner.command)
    set_up_puppet(owner)
    run_here(owner, "repo", "add", owner.repository(), "--agent", "puppet", "--mode", "ask")
    code = json.loads(run_here(desk, "pair", "--node", "--json").stdout)["code"]
    owner.run("join", proxy.url, "--code", code, "--name", node.name, "--no-service")
    return owner.spawn("link")
