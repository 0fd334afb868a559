"""One budget for a call, and wake-ups in place of polls. The clock is trio's mock one."""

import pytest
import trio

from shadowclone_hub.client.exchange import HubSilent
from shadowclone_hub.client.forwarder import Forwarder
from shadowclone_hub.model.calls import Get, ListClones
from shadowclone_hub.model.refusal import Refusal
from tests.support.machine import FakeMachine
from tests.support.simulation import settle


async def slow_machine(sim, name, seconds):
    async def call(*arguments):
        await trio.sleep(seconds)
        return await quick(*arguments)

    await sim.add_node("laptop")
    machine = sim.machines[name]
    machine.put("working1")
    quick = machine.call
    machine.call = call
    await settle()


@pytest.mark.parametrize("operation", ["get", "publish"])
async def test_a_slow_call_on_a_live_node_gets_its_whole_time(sim, operation, autojump_clock):
    await slow_machine(sim, "laptop", 54.9)

    assert (await sim.call(operation, id="working1"))["clone"]["stale"] is False


async def test_past_55_seconds_a_writes_outcome_is_unknown_and_it_goes_on(sim, autojump_clock):
    await slow_machine(sim, "laptop", 55.1)

    error = (await sim.call("publish", id="working1"))["error"]
    await settle()

    assert error["code"] == "unknown_outcome"
    assert ("55 s" in error["message"]) is True
    assert len(sim.machines["laptop"].effects) == 1


@pytest.mark.parametrize("name", ["desk", "laptop"])
async def test_a_wait_and_a_slow_diff_share_one_budget(sim, name, autojump_clock):
    await slow_machine(sim, name, 20)
    began = trio.current_time()

    detail = await sim.call("get", id="working1", view="diff", wait=50)

    assert trio.current_time() - began == pytest.approx(55)
    assert "Repeat it without `wait`" in detail["notice"]


async def test_a_slow_write_outlasts_a_late_drop_of_the_link(sim, autojump_clock):
    await slow_machine(sim, "laptop", 24)
    result = sim.begin("publish", id="working1")
    await trio.sleep(22)

    sim.cables["laptop"].cut()

    assert "clone" in await result()
    assert len(sim.machines["laptop"].effects) == 1


@pytest.mark.parametrize("name", ["desk", "laptop"])
async def test_a_change_ends_a_wait_with_no_poll_in_between(sim, name, autojump_clock):
    await slow_machine(sim, name, 0)
    result = sim.begin("get", id="working1", wait=50)
    await trio.sleep(1.234)

    sim.machines[name].put("working1", state="done")

    with trio.fail_after(0.001):
        assert (await result())["clone"]["state"] == "done"


async def test_a_lock_ends_the_links_at_once(sim, autojump_clock):
    await sim.add_node("laptop")

    sim.authority.settings.change(locked=True)
    await trio.sleep(0.001)

    assert "lock" in sim.cables["laptop"].closing.reason


async def test_an_idle_hub_and_node_together_wake_less_than_once_a_second(sim, autojump_clock):
    class Moments(trio.abc.Instrument):
        def before_task_step(self, task):
            moments.add(trio.current_time())

    moments = set()
    (await sim.add_node("laptop")).put(state="waiting")
    await settle()

    trio.lowlevel.add_instrument(Moments())
    await trio.sleep(120)

    assert 0 < len(moments) < 120


async def test_a_forwarder_keeps_the_budget_though_its_hub_hangs(autojump_clock):
    class HungHub:
        async def call(self, call, by):
            await trio.sleep(20)
            raise HubSilent("The hub did not answer.", reached=True)

    async def waiting(call, by):
        await trio.sleep(call.wait + slowness)
        return await quick(call, by)

    async def timed(call):
        began = trio.current_time()
        assert "this machine only" in (await forwarder.call(call, "me")).warning
        return trio.current_time() - began

    machine = FakeMachine("laptop")
    slowness = 0
    quick = machine.call
    machine.call = waiting
    forwarder = Forwarder(HungHub(), machine, routes=None, require_first_run=None)
    id = machine.put().id

    assert await timed(ListClones(wait=50)) == pytest.approx(50)
    assert await timed(Get(id=id, wait=50)) == pytest.approx(55)
    slowness = 40
    with pytest.raises(Refusal, match="over 55 s"), trio.fail_after(59):
        await timed(Get(id=id))
