"""`sessions` across the fleet."""

import pytest
import trio

from shadowclone_hub.model.refusal import Code, Refusal


def found(result):
    return [(session["node"], session["id"]) for session in result["sessions"]]


async def test_the_newest_20_of_all_nodes_come_first(sim, autojump_clock):
    laptop = await sim.add_node("laptop", repositories=("site",))
    desk = sim.machines["desk"]
    for number in range(11):
        for machine in (desk, laptop):
            await trio.sleep(1)
            machine.add_session(f"chat-{number}", node="a lie")

    result = await sim.call("sessions")

    newest = [(node, f"chat-{n}") for n in range(10, 0, -1) for node in ("laptop", "desk")]
    assert found(result) == newest
    for narrowed in ({"node": "laptop"}, {"repository": "Site"}):
        assert {node for node, _ in found(await sim.call("sessions", **narrowed))} == {"laptop"}
    for unknown in ({"node": "other"}, {"repository": "other"}):
        assert (await sim.call("sessions", **unknown))["error"]["code"] == "not_found"


async def test_nodes_that_give_no_answer_are_named_and_hold_it_up_10_seconds(sim, autojump_clock):
    async def refuse(*_):
        raise Refusal(Code.INVALID, "Sessions are off.")

    sim.machines["desk"].add_session("chat")
    await sim.add_node("asleep")
    await sim.stop_node("asleep")
    (await sim.add_node("hung")).call = lambda *_: trio.sleep_forever()
    (await sim.add_node("private")).call = refuse
    began = trio.current_time()

    result = await sim.call("sessions")

    assert trio.current_time() - began == pytest.approx(10)
    assert found(result) == [("desk", "chat")]
    for warning in (
        "asleep (offline",
        "hung (silent",
        "private (refused",
    ):
        assert warning in result["notice"]
    codes = {"asleep": "offline", "hung": "offline", "private": "invalid"}
    for node, code in codes.items():
        assert (await sim.call("sessions", node=node))["error"]["code"] == code
    assert (
        "hung, private did not"
        in (await sim.call("start", task="On", **{"from": "last"}))["error"]["message"]
    )


async def test_the_last_session_is_not_guessed_when_a_link_drops(sim, autojump_clock):
    sim.machines["desk"].add_session("older-chat")
    (await sim.add_node("laptop")).call = lambda *_: trio.sleep_forever()
    result = sim.begin("start", task="On", **{"from": "last"})
    await trio.sleep(1)

    sim.cables["laptop"].cut()

    assert "laptop did not" in (await result())["error"]["message"]
    assert sim.machines["desk"].effects == []
