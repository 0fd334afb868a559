"""The forwarder on the hub's own machine, behind `mcp` and `clone`."""

import json
import signal
import socket
import subprocess

import pytest

from shadowclone_hub.base.clock import utc_now
from tests.support.hub import ServedHub
from tests.support.in_process import run_here
from tests.support.stdio import stdio_client
from tests.support.waiting import PATIENCE


@pytest.fixture
def hub(owner):
    run_here(owner, "config", "set", "name", "desk")
    with ServedHub(owner.home, clock=utc_now) as served:
        served.machine.put("onthehub")
        yield served


def listing(owner):
    return owner.json_here("clone", "list")


def test_a_local_program_passes_the_allowlist_and_is_no_listed_client(hub, owner):
    hub.configure(allow=["anthropic"])

    assert [clone["id"] for clone in listing(owner)["clones"]] == ["onthehub"]
    assert owner.json_here("clients") == []


def test_rule_10_holds_on_the_machine_of_a_locked_hub(hub, owner):
    hub.configure(locked=True)

    assert "is locked. This covers this machine only" in listing(owner)["notice"]


def test_no_token_goes_to_whatever_has_taken_the_port_of_a_stopped_hub(hub, owner):
    hub.stop()

    with socket.create_server(("127.0.0.1", hub.port)) as stranger:
        assert "The hub is not running." in listing(owner)["notice"]

        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()


async def test_rule_10_mcp_follows_the_hub_down_and_up_again(hub, owner):
    start = {"operation": "start", "task": "A task"}
    async with stdio_client(owner) as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["shadowclone_sessions", "shadowclone_clone"]

        hub.stop()
        refused = await client.call_tool("shadowclone_clone", start)
        hub.start()
        started = await client.call_tool("shadowclone_clone", start)

    assert refused.structured_content["error"]["code"] == "offline"
    assert started.structured_content["clone"]["node"] == "desk"
    assert [by for _, by in hub.machine.calls] == ["local program"]


async def test_mcp_obeys_the_hubs_board_setting(hub, owner):
    for is_on in (True, False):
        hub.configure(board=is_on)
        async with stdio_client(owner) as client:
            assert bool((await client.list_tools()).tools[0].meta) == is_on


def test_mcp_outlasts_a_line_of_nonsense_and_ends_on_ctrl_c(owner):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*owner.command, "mcp"], env=owner.env, bufsize=0, **pipes) as mcp:
        mcp.stdin.write(b'nonsense\r\n{"jsonrpc": "2.0", "id": 1, "method": "ping"}\r\n')
        assert json.loads(mcp.stdout.readline()) == {"jsonrpc": "2.0", "id": 1, "result": {}}

        mcp.send_signal(signal.SIGINT)

        assert mcp.wait(PATIENCE) == -signal.SIGINT
        assert mcp.stderr.read() == b""
