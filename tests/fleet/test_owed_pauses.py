"""A schedule is paused for its maker's loss of access, even if that maker is back by then."""

from tests.fleet.test_schedules_on_a_node import YEARLY, pauses, with_a_repository
from tests.support.commands import join
from tests.support.waiting import until


def test_a_removed_nodes_schedule_is_paused_though_its_name_has_joined_again(owner, new_owner):
    server, stolen, laptop = map(new_owner, ("server", "stolen", "laptop"))
    with_a_repository(server, "app")
    hub = owner.serve()

    def is_online():
        return any(node["online"] for node in owner.json_here("nodes"))

    join(server, "server", owner, owner.url)
    join(stolen, "laptop", owner, owner.url)
    link = server.spawn("link")
    until(is_online, "the server to link")
    stolen.set_up("schedule", "add", "--node", "server", "--when", YEARLY, "theirs")
    link.end()
    until(lambda: not is_online(), "the server to be offline")

    owner.set_up("nodes", "remove", "laptop")
    join(laptop, "laptop", owner, owner.url)
    hub.end()
    owner.serve(port=None)
    server.spawn("link")

    until(lambda: pauses(owner) == {"theirs": "revoked"}, "the pause")
    [schedule] = owner.json_here("schedule", "list")["schedules"]
    laptop.set_up("schedule", "resume", schedule["id"])
    owner.set_up("config", "set", "board", "on")  # any commit has the hub look again
    assert pauses(owner) == {"theirs": None}
