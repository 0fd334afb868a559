"""The frames that a node sends."""

import json

import attrs
import pytest
import trio

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.link.frames import MAX_FRAME_BYTES
from shadowclone_hub.link.responder import MOST_CALLS, Responder
from shadowclone_hub.model.previews import PreviewStatus
from shadowclone_hub.model.results import (
    MOST_SPENT,
    MOST_WARNINGS,
    CloneWarning,
    NodeStatus,
    Question,
    Spent,
    Usage,
)
from shadowclone_hub.model.schedules import MOST_SCHEDULES, ScheduleInfo
from tests.support.machine import FullMachine
from tests.support.nodes import ScriptedEnd
from tests.support.simulation import Cable


@pytest.fixture
def machine():
    return FullMachine("laptop")


@pytest.fixture
async def link(machine, nursery):
    """Starts the node, and gives the hub's end."""

    async def respond(socket):
        async with trio.open_nursery() as calls:
            await Responder(machine, socket, calls, streams=None).run()

    def start():
        cable = Cable()
        nursery.start_soon(respond, cable.node_end)
        return ScriptedEnd(cable.hub_end.send, cable.hub_end.receive)

    return start


def tool(id, /, name="shadowclone_clone", **arguments):
    params = {"name": name, "arguments": arguments}
    return {"type": "tool", "id": id, "by": "client Claude", "params": params}


async def test_a_snapshot_comes_first_and_a_change_comes_before_its_result(
    machine, link, autojump_clock
):
    hub = link()
    assert await hub.receive() == {
        "type": "state",
        "protocol": 2,
        "snapshot": "end",
        "node": {
            "version": "0.1.0",
            "repositories": ["project"],
            "agents": ["claude"],
            "free_slots": 2,
            "is_ending": False,
            "quota": [],
            "schedules": [],
        },
        "clones": [],
        "removed": [],
    }

    await hub.send(tool("7", operation="start", task="A task"))
    change = await hub.receive()
    result = await hub.receive()

    assert change["type"] == "state"
    assert change["snapshot"] is None
    assert result["type"] == "result"
    assert result["id"] == "7"
    assert result["result"]["isError"] is False
    [reported] = change["clones"]
    del reported["spent"]  # which only the roster is told
    assert reported == result["result"]["structuredContent"]["clone"]
    assert machine.calls[0][1] == "client Claude"

    machine.remove(id := change["clones"][0]["id"])
    assert (await hub.receive())["removed"] == [id]


async def test_a_snapshot_of_the_largest_clones_goes_in_frames_within_the_limit(
    machine, link, autojump_clock
):
    long = "😀" * 2000
    questions = [Question(id=f"qabc{n:03}", kind="question", text="x" * 1400) for n in range(20)]
    fields = ("repository", "title", "agent", "reason", "branch", "pull_request", "outcome")
    usage = Usage(input_tokens=10**8, output_tokens=10**8, cost_usd=1 / 3)
    others = {
        "questions": questions,
        "warnings": [CloneWarning("unsaved", long)] * MOST_WARNINGS,
        "spent": [Spent(utc_now(), usage)] * MOST_SPENT,
        "preview": PreviewStatus(id="abcd1234", state="failed", reason=long),
        "model": long,
    }
    for _ in range(90):
        machine.put(**dict.fromkeys(fields, long), **others)
    words = dict.fromkeys(("repository", "title", "when", "timezone", "by", "reason"), long)
    schedules = [ScheduleInfo(id="s12345678", **words)] * MOST_SCHEDULES
    report = attrs.evolve(machine.report(), status=NodeStatus(schedules=schedules))
    machine.report = lambda: report
    hub = link()

    frames = [await hub.receive() for _ in range(3)]

    assert [frame["snapshot"] for frame in frames] == ["part", "part", "end"]
    assert sum(len(frame["clones"]) for frame in frames) == 90
    assert MAX_FRAME_BYTES / 2 < len(json.dumps(frames[0])) <= MAX_FRAME_BYTES


@pytest.mark.parametrize(
    "frame", [tool("1", name="shell"), tool("1", operation="start"), tool("1") | {"params": {}}]
)
async def test_a_bad_call_is_refused_and_an_unknown_frame_is_ignored(link, frame, autojump_clock):
    hub = link()
    await hub.receive()

    await hub.send({"type": "novel", "id": "0"})
    await hub.send(frame | {"novel": 1})

    result = await hub.receive()
    assert result["id"] == "1"
    assert result["result"]["isError"] is True


async def test_slow_calls_hold_up_no_ping_and_their_number_is_limited(
    machine, link, autojump_clock
):
    machine.call = lambda call, by: trio.sleep_forever()
    hub = link()
    await hub.receive()

    for number in range(MOST_CALLS + 1):
        await hub.send(tool(str(number), operation="stop", id="working1"))
    await hub.send({"type": "ping", "id": "p"})

    refused = await hub.receive()
    assert refused["id"] == str(MOST_CALLS)
    assert refused["result"]["structuredContent"]["error"]["code"] == "unknown_outcome"
    assert await hub.receive() == {"type": "result", "id": "p", "result": True}


async def test_a_change_in_the_awaited_tickets_is_reported_once(machine, link, autojump_clock):
    hub = link()
    await hub.receive()

    machine.awaited = lambda: ["one", "two"]
    machine.set_status()
    assert await hub.receive() == {"type": "awaiting", "tickets": ["one", "two"]}

    machine.set_status()
    await hub.send({"type": "ping", "id": "p"})
    assert (await hub.receive())["type"] == "result"
