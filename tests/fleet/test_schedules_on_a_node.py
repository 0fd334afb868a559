"""A joined node's schedules, from a phone, a terminal and `api`, and what pauses them."""

import json

import pytest
import trio

from shadowclone_hub import api
from tests.support.commands import join
from tests.support.machine import FakeMachine
from tests.support.nodes import run_node
from tests.support.puppet import set_up_puppet
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import until

YEARLY = "0 3 1 1 *"


def with_a_repository(owner, name):
    set_up_puppet(owner)
    owner.set_up("repo", "add", owner.repository(name), "--mode", "ask", "--agent", "puppet")


def pauses(owner):
    schedules = owner.json_here("schedule", "list")["schedules"]
    return {each["title"]: each["paused"] for each in schedules}


@pytest.fixture
def desk(owner):
    with_a_repository(owner, "site")
    return owner


def test_revoking_and_locking_pause_schedules_on_nodes_that_are_online_or_come_back(
    desk, new_owner
):
    laptop = new_owner("laptop")
    with_a_repository(laptop, "app")
    desk.serve()
    join(laptop, "laptop", desk, desk.url)

    def is_online():
        return desk.json_here("nodes")[0]["online"]

    def link():
        running = laptop.spawn("link")
        until(is_online, "the laptop to link")
        return running

    def unlink(running):
        running.end()
        until(lambda: not is_online(), "the laptop to be offline")

    def expect(**paused):
        until(lambda: paused.items() <= pauses(desk).items(), f"the pauses {paused}")

    linked = link()
    with connect(desk.url) as http:
        phone = sign_in(http, desk.pairing_code())
        made = {
            name: phone.result(
                "shadowclone_clone", operation="schedule", when=YEARLY, task=name, repository=name
            )["schedule"]
            for name in ("app", "site")
        }
    assert made["app"]["node"] == "laptop"
    node = api.open_node(desk.home)
    own = trio.run(node.call, api.Schedule(when=YEARLY, task="own", repository="app"), "a script")

    unlink(linked)
    [client] = desk.json_here("clients")
    desk.set_up("clients", "revoke", client["id"])
    expect(site="revoked", app=None)
    linked = link()
    expect(app="revoked", own=None)

    desk.run("schedule", "resume", made["app"]["id"][:7].upper())
    expect(app=None)
    desk.set_up("lock", "--stop-clones")
    assert pauses(laptop) == {"app": "locked", "own": "locked"}

    linked.end()
    laptop.set_up("schedule", "resume", own.schedule.id)
    desk.set_up("lock", "--stop-clones")
    assert pauses(laptop)["own"] is None
    desk.set_up("unlock")
    link()
    expect(own="locked")

    remove = ("schedule", "remove", own.schedule.id, "--request-id", "1", "--json")
    desk.set_up(*remove)
    assert json.loads(desk.set_up(*remove))["repeated"]
    assert "own" not in pauses(desk)


def test_a_restore_pauses_the_schedules_and_says_so(desk, tmp_path):
    id = desk.json("schedule", "add", "--when", YEARLY, "nightly")["schedule"]["id"]
    desk.set_up("backup", tmp_path / "backup")
    assert id in desk.set_up("restore", tmp_path / "backup")
    assert pauses(desk) == {"nightly": "restored"}


async def test_a_node_learns_that_its_hub_is_locked_and_then_that_it_is_not(hub):
    dials, heard = trio.open_memory_channel(100)
    laptop = FakeMachine("laptop")
    laptop.note_dial = lambda *, is_locked: dials.send_nowait(is_locked)
    token = hub.join("laptop")
    hub.configure(locked=True)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run_node, hub.url, token, laptop)
        assert await heard.receive()
        hub.configure(locked=False)
        while await heard.receive():
            pass
        nursery.cancel_scope.cancel()
