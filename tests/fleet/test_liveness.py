"""Pings, silence and redialling."""

import contextlib
import itertools
import logging
import socket
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
import trio

from shadowclone_hub.base.backoff import keep_running
from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.link.dialler import keep_linked
from shadowclone_hub.link.frames import CloseCode
from shadowclone_hub.link.link_file import Membership
from shadowclone_hub.link.websocket import LinkDown, dial_hub
from tests.support.clock import FakeClock
from tests.support.machine import FakeMachine
from tests.support.simulation import Cable, settle


class Dials:
    """Notes when it is dialled. While `error` is None, it gives a link on which nothing comes."""

    def __init__(self, error=None):
        self.error = error
        self.times = []
        self._began = trio.current_time()

    @contextlib.asynccontextmanager
    async def __call__(self):
        self.times.append(trio.current_time() - self._began)
        if self.error:
            raise self.error
        cable = Cable()
        yield cable.node_end

    @property
    def gaps(self):
        return [later - earlier for earlier, later in itertools.pairwise(self.times)]


async def test_the_hub_pings_every_10_seconds_and_drops_a_link_that_is_mute_for_15(
    sim, autojump_clock
):
    began = trio.current_time()
    node = await sim.scripted_node("laptop")

    ping = await node.receive()
    assert ping["type"] == "ping"
    assert trio.current_time() - began == pytest.approx(10)
    await node.send({"type": "result", "id": ping["id"], "result": True})
    await node.receive()
    assert trio.current_time() - began == pytest.approx(20)

    await trio.sleep(14.9)
    assert await sim.is_online("laptop")
    await trio.sleep(0.2)
    assert not await sim.is_online("laptop")


async def test_a_quiet_link_stays_open(sim, autojump_clock):
    await sim.add_node("laptop")
    cable = sim.cables["laptop"]

    await trio.sleep(120)

    assert sim.cables["laptop"] is cable
    assert await sim.is_online("laptop")


async def test_a_node_notices_a_silently_dead_link_and_comes_back(sim, autojump_clock):
    laptop = await sim.add_node("laptop")
    sim.cables["laptop"].silence()
    laptop.put("meantime")

    await trio.sleep(28)

    assert [(clone["id"], clone["stale"]) for clone in await sim.listed()] == [("meantime", False)]


async def test_a_dial_that_arrives_late_and_hangs_up_does_not_replace_the_live_link(
    sim, autojump_clock
):
    await sim.add_node("laptop")
    live = sim.cables["laptop"]

    async with trio.open_nursery() as late_dial:
        late_dial.start_soon(sim.fleet.links.serve, sim.peer("laptop"), Cable().hub_end)
        await settle()
        late_dial.cancel_scope.cancel()
    await trio.sleep(1)

    assert live.closing is None


async def test_a_link_that_opens_as_the_hub_is_locked_is_ended(sim, autojump_clock):
    sim.join("laptop")
    sim.authority.settings.change(locked=True)

    cable = sim.connect("laptop")
    await trio.sleep(0.01)

    assert cable.closing.code == CloseCode.NOT_ALLOWED
    assert (await sim.call("list", node="laptop"))["nodes"][0]["last_seen"] is None


async def test_redials_go_on_for_ever_with_jitter_from_1_to_60_seconds(caplog, autojump_clock):
    dials = Dials(ConnectionRefusedError("nobody home"))

    with trio.move_on_after(1200):
        await keep_linked(FakeMachine(), dials, FakeClock())

    assert 1 <= dials.gaps[0] <= 2
    assert all(30 <= gap <= 60 for gap in dials.gaps[5:])
    assert len(set(dials.gaps)) == len(dials.gaps) > 20
    [warning] = [each for each in caplog.records if each.levelno == logging.WARNING]
    assert "nobody home" in warning.getMessage()


@pytest.mark.parametrize(("seconds", "least", "most"), [(9.9, 30, 60), (10.1, 1, 2)])
async def test_a_link_that_lasted_10_seconds_starts_the_delays_again(
    nursery, seconds, least, most, autojump_clock, monkeypatch
):
    monkeypatch.setattr("shadowclone_hub.link.responder.SILENCE_SECONDS", seconds)
    dials = Dials(ConnectionRefusedError())
    nursery.start_soon(keep_linked, FakeMachine(), dials, FakeClock())
    await trio.sleep(300)

    dials.error = None
    await trio.sleep(140)

    assert least <= dials.gaps[-1] - seconds <= most


async def test_a_node_redials_after_25_seconds_of_silence(autojump_clock):
    dials = Dials()

    with trio.move_on_after(30):
        await keep_linked(FakeMachine(), dials, FakeClock())

    assert 25 + 1 <= dials.gaps[0] <= 25 + 2


@pytest.mark.parametrize("error", [None, ConnectionRefusedError()])
async def test_a_machine_that_wakes_dials_at_once(nursery, error, autojump_clock):
    dials = Dials(error)
    clock = FakeClock()
    nursery.start_soon(keep_linked, FakeMachine(), dials, clock)
    await trio.sleep(300)
    count = len(dials.times)
    while len(dials.times) == count:
        await trio.sleep(0.1)

    clock.advance(hours=8)
    await trio.sleep(2.01)

    assert len(dials.times) >= count + 2


@pytest.mark.parametrize(("seconds", "count"), [(9.9, 1), (10.1, 2)])
async def test_a_sleep_counts_from_10_seconds(nursery, seconds, count, autojump_clock):
    dials = Dials()
    slept = timedelta()

    def clock():
        return datetime.fromtimestamp(trio.current_time(), UTC) + slept

    nursery.start_soon(keep_linked, FakeMachine(), dials, clock)
    await trio.sleep(1)
    slept = timedelta(seconds=seconds)
    await trio.sleep(5)

    assert len(dials.times) == count


async def test_a_dial_has_15_seconds(autojump_clock):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        membership = Membership(f"http://127.0.0.1:{mute.getsockname()[1]}", "a", Secret("t"))
        began = trio.current_time()
        with pytest.RaisesGroup(LinkDown):
            async with dial_hub(membership):
                pass

    assert trio.current_time() - began == pytest.approx(15)


async def test_upkeep_that_fails_starts_again_after_1_to_60_seconds(autojump_clock):
    async def job():
        starts.append(trio.current_time())
        if len(starts) == 9:
            await trio.sleep(61)  # one that lasted starts the pauses again
        if len(starts) < 10:
            raise ZeroDivisionError

    starts = []

    await keep_running("a job", job)

    gaps = [later - earlier for earlier, later in itertools.pairwise(starts)]
    assert gaps == [1, 2, 4, 8, 16, 32, 60, 60, 61 + 1]


async def test_a_node_that_the_hub_no_longer_wants_stops_dialling(autojump_clock):
    with pytest.RaisesGroup(OwnerError, flatten_subgroups=True):
        await keep_linked(FakeMachine(), Dials(OwnerError("Unwanted.")), FakeClock())


async def test_a_database_that_fails_for_a_moment_does_not_end_the_link(sim, autojump_clock):
    laptop = await sim.add_node("laptop")
    await sim.stop_node("laptop")
    watch = mock.Mock(wait=mock.AsyncMock(side_effect=StorageError("It is locked.")))
    laptop.watching = lambda: contextlib.nullcontext(watch)
    sim.start_node("laptop")
    await settle()

    id = laptop.put(state="done").id
    await trio.sleep(5)

    assert [(clone["id"], clone["stale"]) for clone in await sim.listed()] == [(id, False)]
    assert watch.wait.call_count < 20
