"""What the hub lists, with no node asked."""

import trio

from tests.support.nodes import STATUS, question, state, summary
from tests.support.simulation import settle


def ids(clones):
    return [clone["id"] for clone in clones]


async def test_list_shows_every_node_with_what_waits_first_and_asks_no_node(sim, autojump_clock):
    laptop = await sim.add_node("laptop")
    server = await sim.add_node("server")
    laptop.put("waiting1", state="waiting")
    server.put("olddone1", state="done")
    await trio.sleep(1)
    sim.machines["desk"].put("working1")
    laptop.put("newdone1", state="done")
    await settle()

    listing = await sim.call("list")

    assert [(clone["id"], clone["node"]) for clone in listing["clones"]] == [
        ("waiting1", "laptop"),
        ("working1", "desk"),
        ("newdone1", "laptop"),
        ("olddone1", "server"),
    ]
    assert [node["name"] for node in listing["nodes"]] == ["desk", "laptop", "server"]
    assert laptop.calls == server.calls == []


async def test_a_snapshot_is_swapped_in_only_at_its_end(sim, autojump_clock):
    await sim.scripted_node("laptop", summary("goneaway"), summary("staysput"))
    node = await sim.scripted_node("laptop", summary("goneaway"), summary("staysput"))
    await trio.sleep(1)

    await node.send(state(summary("staysput"), snapshot="part"))
    await node.send(state(summary("newcomer"), snapshot="part"))
    await settle()
    assert ids(await sim.listed()) == ["goneaway", "staysput"]

    await node.send(state(snapshot="end"))
    await settle()
    assert ids(await sim.listed()) == ["newcomer", "staysput"]


async def test_half_a_snapshot_changes_nothing(sim, autojump_clock):
    node = await sim.scripted_node("laptop", summary("staysput"))
    await node.send(state(summary("newcomer"), snapshot="part"))
    await settle()
    sim.cables["laptop"].cut()
    await settle()

    assert ids(await sim.listed()) == ["staysput"]


async def test_changes_and_removals_arrive_as_they_happen(sim, autojump_clock):
    node = await sim.scripted_node("laptop", summary("changing"), summary("goneaway"))

    status = STATUS | {"free_slots": 7}
    await node.send(state(summary("changing", state="done"), removed=["goneaway"], node=status))
    await settle()

    listing = await sim.call("list", node="laptop")
    assert [(clone["id"], clone["state"]) for clone in listing["clones"]] == [("changing", "done")]
    assert listing["nodes"][0]["free_slots"] == 7


async def test_a_node_speaks_only_for_itself(sim, autojump_clock):
    sim.machines["desk"].put("hubclone")
    node = await sim.scripted_node("laptop")

    boast = summary("boasting", node="desk", stale=True, title="\x1b[2Jhello\u202e")
    await node.send(state(boast, removed=["hubclone"]))
    await settle()

    clones = {clone["id"]: clone for clone in await sim.listed()}
    assert clones["hubclone"]["node"] == "desk"
    assert clones["boasting"]["node"] == "laptop"
    assert clones["boasting"]["stale"] is False
    assert clones["boasting"]["title"] == r"\x1b[2Jhello\u202e"


async def test_an_offline_nodes_clones_stay_listed_and_readable(sim, autojump_clock):
    await sim.scripted_node(
        "laptop", summary("waiting1", state="waiting", questions=[question("qabc123")])
    )
    sim.cables["laptop"].cut()
    await trio.sleep(60)

    listing = await sim.call("list")
    detail = await sim.call("get", id="waiting1")

    assert listing["clones"][0]["stale"]
    assert listing["nodes"][1] == {
        "name": "laptop",
        "online": False,
        "last_seen": "2030-01-01T00:00:00.000Z",
        "repositories": ["project"],
        "agents": ["claude"],
        "free_slots": 0,
        "quota": [],
    }
    assert detail["clone"]["stale"]
    assert detail["clone"]["questions"] == [question("qabc123") | {"multiple": False, "cut": False}]
    assert "does not answer" in detail["notice"]


async def test_the_roster_outlasts_a_restart_and_is_stale_until_the_node_is_back(
    sim, autojump_clock
):
    laptop = await sim.add_node("laptop")
    laptop.put("staysput", title="Kept")
    laptop.put("goneaway")
    await settle()
    await sim.stop_node("laptop")
    before = await sim.listed()

    await sim.restart_hub(crash=True)
    assert await sim.listed() == before
    assert [clone["stale"] for clone in before] == [True, True]

    laptop.remove("goneaway")
    sim.start_node("laptop")
    await settle()
    assert [(clone["title"], clone["stale"]) for clone in await sim.listed()] == [("Kept", False)]


async def test_changes_that_could_not_be_saved_are_saved_later(sim, autojump_clock):
    laptop = await sim.add_node("laptop")
    sim.db.run("PRAGMA query_only = ON")
    laptop.put("finished", state="done")
    await settle()
    assert ids(await sim.listed()) == ["finished"]

    sim.db.run("PRAGMA query_only = OFF")
    await trio.sleep(6)
    await sim.stop_node("laptop")
    await sim.restart_hub(crash=True)

    assert ids(await sim.listed()) == ["finished"]
    assert len(await sim.events()) == 1


async def test_a_removed_node_is_forgotten_and_its_name_starts_afresh(sim, autojump_clock):
    await sim.scripted_node("laptop", summary("goneaway"))
    await sim.stop_hub()

    sim.authority.nodes.remove("laptop")
    sim.join("laptop")
    await sim.start_hub()

    listing = await sim.call("list", node="laptop")
    assert listing["clones"] == []
    assert listing["nodes"][0]["last_seen"] is None


async def test_pages_hold_every_clone_once_and_nodes_past_twenty_are_counted(sim, autojump_clock):
    expected = []
    for number in range(25):
        own = [f"clone{number:02}{letter}" for letter in "ab"]
        await sim.scripted_node(f"node-{number}", *map(summary, own))
        expected += own

    first = await sim.call("list")

    assert len(first["clones"]) == 20
    assert len(first["nodes"]) == 20
    assert first["more_nodes"] == 6
    assert sorted(ids(await sim.listed())) == expected


async def test_list_narrows_to_a_repository_or_a_node(sim, autojump_clock):
    laptop = await sim.add_node("laptop", repositories=("me/Site", "project"))
    laptop.put("siteone1", repository="me/Site")
    laptop.put("project1")
    laptop.put("formerly", repository="dropped")
    sim.machines["desk"].put("project2")
    await settle()

    site = await sim.call("list", repository="SITE")
    assert ids(site["clones"]) == ["siteone1"]
    assert [node["name"] for node in site["nodes"]] == ["laptop"]
    assert ids(await sim.listed(repository="project", node=" Desk ")) == ["project2"]
    assert ids(await sim.listed(repository="dropped")) == ["formerly"]
    assert "me/Site" in (await sim.call("list", repository="other"))["error"]["message"]
    assert "desk, laptop" in (await sim.call("list", node="other"))["error"]["message"]
