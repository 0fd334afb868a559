"""What becomes of a call in progress when its caller, its right or the hub goes away."""

import pytest
import trio

from shadowclone_hub.model.calls import Write
from tests.support.machine import FakeMachine
from tests.support.wire import MODERN, WiredHub, pass_time, settle, tool_call

pytestmark = pytest.mark.parametrize("version", ["2025-06-18", MODERN])


class SlowMachine(FakeMachine):
    """Its writes take a second."""

    async def call(self, call, by):
        if isinstance(call, Write):
            await trio.sleep(1)
        return await super().call(call, by)


@pytest.fixture
async def hub(tmp_path):
    async with WiredHub(tmp_path, SlowMachine()).serving() as hub:
        yield hub


def start(hub, version):
    arguments = {"operation": "start", "task": "Tidy up"}
    return hub.post(*tool_call("shadowclone_clone", arguments, version))


async def open_wait(hub, version, more_headers=None):
    arguments = {"operation": "get", "id": hub.machine.put().id, "wait": 50}
    headers, body = tool_call("shadowclone_sessions", arguments, version)
    wire = await hub.connect(hub.post(headers | (more_headers or {}), body))
    await pass_time(5)
    assert wire.is_silent()
    return wire


async def test_a_wait_returns_when_its_time_is_up(hub, mock_clock, version):
    wire = await open_wait(hub, version)
    await pass_time(44)
    assert wire.is_silent()

    await pass_time(1)
    result = (await wire.answer()).json()["result"]
    assert result["structuredContent"]["clone"]["state"] == "working"


async def test_a_lock_ends_an_open_wait(hub, mock_clock, version):
    wire = await open_wait(hub, version)
    hub.authority.settings.change(locked=True)
    await pass_time(2)

    answer = await wire.answer()
    assert answer.status == 423
    assert answer.headers["shadowclone-call"] == "begun"


async def test_a_faulty_query_lets_no_call_in_and_does_not_end_the_hub(hub, mock_clock, version):
    wire = await open_wait(hub, version)
    db = hub.authority.db
    db.run("ALTER TABLE settings RENAME TO elsewhere")
    await pass_time(5)
    assert (await hub.ask(start(hub, version))).status == 500

    db.run("ALTER TABLE elsewhere RENAME TO settings")
    hub.authority.settings.change(locked=True)
    await pass_time(5)
    assert (await wire.answer()).status == 423


async def test_removing_a_node_ends_its_wait_and_no_other(hub, mock_clock, version):
    of_node = await open_wait(hub, version, hub.node_bearer("laptop"))
    other = await open_wait(hub, version)
    hub.authority.nodes.remove("laptop")
    await pass_time(2)

    assert (await of_node.answer()).status == 401
    assert other.is_silent()


async def test_a_new_allowlist_ends_the_waits_that_it_leaves_out(hub, mock_clock, version):
    bearer = hub.node_bearer()
    left_out = await open_wait(hub, version, {**bearer, "X-Forwarded-For": "192.0.2.1"})
    listed = await open_wait(hub, version, {**bearer, "X-Forwarded-For": "192.0.2.2"})
    local_program = await open_wait(hub, version)
    hub.authority.settings.change(allow=["192.0.2.2"])
    await pass_time(2)

    assert (await left_out.answer()).status == 403
    assert listed.is_silent()
    assert local_program.is_silent()


async def test_a_write_cannot_be_held_back_until_after_a_lock(hub, mock_clock, version):
    request = start(hub, version)
    wire = await hub.connect(request[:-1])
    await settle()
    hub.authority.settings.change(locked=True)
    await pass_time(2)
    await wire.send(request[-1:])

    assert (await wire.answer()).status == 423
    await pass_time(2)
    assert hub.machine.effects == []


async def test_a_disconnect_ends_a_wait(hub, mock_clock, version):
    wire = await open_wait(hub, version)
    await wire.stream.aclose()
    await settle()

    await pass_time(50)
    assert hub.machine.calls == []


async def begin_write(hub, version):
    """A `stop` is on its way to the machine, and has not taken effect."""
    arguments = {"operation": "stop", "id": hub.machine.put().id}
    wire = await hub.connect(hub.post(*tool_call("shadowclone_clone", arguments, version)))
    await pass_time(0.5)
    assert hub.machine.effects == []
    return wire


async def test_a_disconnect_does_not_cut_a_write(hub, mock_clock, version):
    wire = await begin_write(hub, version)
    await wire.stream.aclose()

    await pass_time(1)
    assert len(hub.machine.effects) == 1


async def test_a_lock_ends_the_call_of_a_write_but_does_not_cut_the_write(hub, mock_clock, version):
    wire = await begin_write(hub, version)
    hub.authority.settings.change(locked=True)
    await pass_time(0.25)
    assert (await wire.answer()).headers["shadowclone-call"] == "begun"

    await pass_time(1)
    assert len(hub.machine.effects) == 1


async def test_stopping_answers_open_waits_and_lets_a_write_end(tmp_path, mock_clock, version):
    async def read_answer():
        answers.append(await wait.answer())

    answers = []
    async with trio.open_nursery() as nursery, WiredHub(tmp_path, SlowMachine()).serving() as hub:
        wait = await open_wait(hub, version)
        await begin_write(hub, version)
        nursery.start_soon(read_answer)

    assert [answer.status for answer in answers] == [503]
    assert len(hub.machine.effects) == 1


async def test_stopping_goes_on_once_the_waits_are_answered(hub, mock_clock, version, nursery):
    ended = trio.Event()

    async def end_all():
        await hub.parts.app.mcp.open_calls.end_all()
        ended.set()

    wire = await open_wait(hub, version)
    nursery.start_soon(end_all)
    await wire.answer()
    await settle()

    assert ended.is_set()


async def test_a_stopping_hub_begins_no_write(hub, version):
    await hub.parts.app.mcp.open_calls.end_all()

    assert (await hub.ask(start(hub, version))).status == 503
    assert hub.machine.calls == []
