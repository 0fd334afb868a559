"""A `start` whose request id may have run elsewhere, while the hub cannot say."""

import json

import pytest
import trio

from shadowclone_hub.base.clock import utc_now
from tests.support.hub import ServedHub
from tests.support.in_process import run_here
from tests.support.machine import FakeMachine
from tests.support.nodes import eventually, run_node
from tests.support.own_node import OwnNode
from tests.support.puppet import set_up_puppet


def with_a_repository(machine):
    """Its clones stay queued."""
    set_up_puppet(machine)
    machine.set_up("repo", "add", machine.repository(), "--mode", "ask")
    OwnNode(machine).configure(max_clones=0)
    return machine


def start(machine, *options, task="A task"):
    arguments = ("clone", "start", task, "--json", *options)
    return json.loads(run_here(machine, *arguments, exits=None).stdout)


def clones(machine):
    return OwnNode(machine).call("list")["clones"]


@pytest.mark.parametrize("trouble", ["stopped", "locked"])
def test_a_joined_node_asks_before_it_runs_an_id_that_is_new_to_it(hub, owner, trouble):
    laptop = with_a_repository(owner)
    code = hub.pairing_code("node")
    run_here(laptop, "join", hub.url, "--code", code, "--name", "laptop", "--no-service")
    if trouble == "stopped":
        hub.stop()
    else:
        hub.configure(locked=True)

    error = start(laptop, "--request-id", "mine")["error"]
    assert error["code"] == "needs_confirm"
    confirm = ("--confirm", error["confirm"])
    assert start(laptop, "--request-id", "other", *confirm)["error"]["code"] == "needs_confirm"
    assert clones(laptop) == []

    assert not start(laptop, "--request-id", "mine", *confirm)["repeated"]
    assert start(laptop, "--request-id", "mine", *confirm)["repeated"]
    assert start(laptop, "--request-id", "mine")["repeated"]
    assert len(clones(laptop)) == 1
    assert "clone" in start(laptop, task="With no id")


async def test_the_hubs_machine_asks_only_about_an_id_that_went_to_another_node(owner):
    async def started():
        arguments = {"operation": "start", "task": "A task", "request_id": "mine"}
        result = await client.call_async("shadowclone_clone", node="laptop", **arguments)
        return not result["isError"]

    desk = await trio.to_thread.run_sync(with_a_repository, owner)
    with ServedHub(owner.home, clock=utc_now) as hub:
        client = hub.sign_in()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run_node, hub.url, hub.join("laptop"), FakeMachine("laptop"))
            await eventually(started)
            nursery.cancel_scope.cancel()

    repeat = await trio.to_thread.run_sync(start, desk, "--request-id", "mine")
    assert repeat["error"]["code"] == "needs_confirm"
    assert "laptop" in repeat["error"]["message"]
    assert "clone" in await trio.to_thread.run_sync(start, desk, "--request-id", "new")
