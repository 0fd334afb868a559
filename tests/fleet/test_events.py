"""What the roster leaves in the outbox, to be pushed."""

from datetime import timedelta

import pytest
import trio

from shadowclone_hub.base.outbox import EventKind
from shadowclone_hub.model.results import Question
from tests.support.nodes import summary
from tests.support.simulation import settle

ABSENT = EventKind.NODE_ABSENT


def asking(*ids):
    return [Question(id=id, kind="question", text=f"What of {id}?") for id in ids]


async def states(sim):
    return [event["state"] for event in await sim.events()]


@pytest.mark.parametrize("name", ["desk", "laptop"])
async def test_each_change_that_needs_the_owner_is_one_event(sim, name, autojump_clock):
    await sim.add_node("laptop")
    told = ["waiting", "done", "failed", "limited", "interrupted", "done"]

    for state in [*told, "stopped", "novel"]:
        for change in ({"state": "queued"}, {"state": "working"}, {"state": state}, {"title": "B"}):
            sim.machines[name].put("theclone", **{"title": "A"} | change)
            await settle()

    assert await states(sim) == told
    assert {(event["id"], event["node"]) for event in await sim.events()} == {("theclone", name)}


async def test_a_new_question_is_an_event_and_an_answered_one_is_not(sim, autojump_clock):
    laptop = await sim.add_node("laptop")

    for open_now in (["qfirst1"], ["qfirst1", "qsecond"], ["qsecond"]):
        laptop.put("theclone", state="waiting", questions=asking(*open_now))
        await settle()

    questions = [event["question"] for event in await sim.events()]
    assert questions == ["What of qfirst1?", "What of qsecond?"]


@pytest.mark.parametrize("crash", [False, True])
async def test_a_reconnect_or_a_restart_repeats_none(sim, crash, autojump_clock):
    laptop = await sim.add_node("laptop")
    for machine in (laptop, sim.machines["desk"]):
        machine.put(state="done")
        machine.put(state="waiting", questions=asking("qfirst1"))
    await settle()

    sim.cables["laptop"].cut()
    await trio.sleep(15)
    await sim.restart_hub(crash=crash)
    await trio.sleep(15)

    assert await sim.is_online("laptop")
    assert sorted(await states(sim)) == ["done", "done", "waiting", "waiting"]


async def test_what_happened_while_the_hub_was_down_is_told_when_it_is_back(sim, autojump_clock):
    laptop = await sim.add_node("laptop")
    laptop.put("finishes")
    laptop.put("doneanew", state="done")
    laptop.put("stillask", state="waiting", questions=asking("qfirst1"))
    await settle()
    told = len(await sim.events())
    await sim.stop_hub()

    laptop.put("finishes", state="failed")
    laptop.put("doneanew", state="done")
    laptop.put("stillask")
    await sim.start_hub()
    await trio.sleep(5)

    assert sorted(event["id"] for event in (await sim.events())[told:]) == ["doneanew", "finishes"]


async def test_what_ended_before_a_node_joined_is_no_news(sim, autojump_clock):
    history = summary("longdone", state="done")
    asks = summary("stillask", state="waiting")

    await sim.scripted_node("laptop", history, asks)

    assert [event["id"] for event in await sim.events()] == ["stillask"]


async def test_a_node_that_is_away_for_5_minutes_with_unfinished_clones_is_told_once(
    sim, autojump_clock
):
    laptop = await sim.add_node("laptop")
    idle = await sim.add_node("idle")
    for state in ("working", "waiting", "done"):
        laptop.put(state=state)
    idle.put(state="done")
    await settle()
    await sim.stop_node("idle")
    await sim.stop_node("laptop")

    await trio.sleep(295)
    assert await sim.events(ABSENT) == []
    await trio.sleep(10)
    assert await sim.events(ABSENT) == [{"node": "laptop", "clones": "2"}]
    await sim.restart_hub(crash=True)
    await trio.sleep(305)
    assert len(await sim.events(ABSENT)) == 1

    sim.start_node("laptop")
    await settle()
    await sim.stop_node("laptop")
    await trio.sleep(305)
    assert len(await sim.events(ABSENT)) == 2


async def test_the_hubs_own_downtime_is_no_absence_of_a_node(sim, autojump_clock):
    (await sim.add_node("laptop")).put()
    await settle()
    await sim.stop_hub()

    await trio.sleep(3600)
    await sim.start_hub()
    await trio.sleep(65)

    assert await sim.is_online("laptop")
    assert await sim.events(ABSENT) == []


async def test_parking_archiving_and_merging_are_no_news(sim, autojump_clock):
    laptop = await sim.add_node("laptop")
    laptop.put("isparked", state="waiting", questions=asking("qfirst1"))
    ended_at = laptop.put("ismerged", state="done").updated_at
    laptop.put("archived", state="done")
    await settle()
    await sim.stop_node("laptop")

    laptop.put("isparked", reason="It is parked.")
    laptop.put("ismerged", merged=True, updated_at=ended_at)
    laptop.put("archived", archived=True)
    sim.start_node("laptop")

    assert len(await sim.events()) == 3


async def test_a_race_is_one_event_once_no_clone_of_it_goes_on(sim, autojump_clock):
    async def change(id, **fields):
        laptop.put(id, group="therace", **fields)
        await settle()

    laptop = await sim.add_node("laptop")
    for id in ("entrant1", "entrant2", "entrant3"):
        await change(id)
    await change("entrant1", state="done")
    await change("entrant2", state="waiting", questions=asking("qfirst1"))
    await change("entrant2", state="done", questions=())
    await change("entrant3", state="limited", resume_at=sim.clock().replace(hour=5, microsecond=0))
    assert await sim.events(EventKind.RACE_ENDED) == []

    laptop.put("entrant1", rank=2)
    laptop.put("entrant2", rank=1)
    await change("entrant3", state="stopped", resume_at=None, rank=3)
    await change("entrant2", merged=True)
    await sim.restart_hub(crash=True)
    await trio.sleep(5)

    [end] = await sim.events(EventKind.RACE_ENDED)
    assert end["results"] == "1. entrant2: done\n2. entrant1: done\n3. entrant3: stopped"
    told = [(event["state"], event["resume_at"][11:16]) for event in await sim.events()]
    assert told == [("waiting", ""), ("limited", "05:00")]


async def test_a_race_that_the_owner_stopped_is_no_news(sim, autojump_clock):
    for state in ("working", "stopped"):
        for id in ("entrant1", "entrant2"):
            sim.machines["desk"].put(id, group="therace", state=state)
        await settle()

    assert await sim.events(EventKind.RACE_ENDED) == []


async def test_an_absence_is_told_though_the_clock_stepped_back(sim, autojump_clock):
    (await sim.add_node("laptop")).put()
    await settle()
    await sim.stop_node("laptop")

    sim.clock_error = -timedelta(hours=3)
    await trio.sleep(310)

    assert len(await sim.events(ABSENT)) == 1


async def test_a_merged_clone_that_worked_again_while_away_is_told(sim, autojump_clock):
    laptop = await sim.add_node("laptop")
    laptop.put("ismerged", state="done", merged=True)
    await settle()
    await sim.stop_node("laptop")

    laptop.put("ismerged", merged=False)
    sim.start_node("laptop")

    assert await states(sim) == ["done", "done"]
