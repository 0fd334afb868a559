"""`undo` at the hub's terminal and through `api`, for a clone on a joined node."""

import trio

from shadowclone_hub import api
from tests.support.commands import join
from tests.support.puppet import set_up_puppet


def test_a_turn_on_a_joined_node_is_undone_and_done_again(new_owner):
    desk, laptop = map(new_owner, ("desk", "laptop"))
    set_up_puppet(laptop)
    repository = laptop.repository()
    laptop.set_up("repo", "add", repository, "--mode", "ask", "--agent", "puppet")
    hub = desk.serve()
    join(laptop, "laptop", desk, desk.url)
    laptop.spawn("link")
    hub.wait_for("node laptop is online")
    node = api.open_node(desk.home)

    def ended(call):
        id = trio.run(node.call, call, "a script").clone.id
        return trio.run(node.call, api.Get(id=id, wait=50), "a script").clone

    clone = ended(api.Start(task="run: echo one > a", node="laptop"))
    ended(api.Send(id=clone.id, text="run: echo two > a"))

    assert not desk.json("clone", "undo", clone.id)["repeated"]
    assert ended(api.Undo(id=clone.id)).state == api.State.DONE  # a repeat
    assert laptop.git(repository, "show", f"{clone.branch}:a") == "one"
    assert "+two" in desk.run("clone", "diff", clone.id, "--turn", "2").stdout
    ended(api.Undo(id=clone.id, turn=2))
    assert laptop.git(repository, "show", f"{clone.branch}:a") == "two"
