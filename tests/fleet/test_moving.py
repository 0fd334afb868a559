"""`from` across machines: a hub and two nodes as processes, with real git and the puppet."""

import os

import pytest
import trio

from shadowclone_hub.model.bundles import Origin
from shadowclone_hub.model.calls import Start
from tests.support.commands import Phone, add_project, join
from tests.support.own_node import OwnNode
from tests.support.puppet import HOLD, set_up_puppet
from tests.support.waiting import until


def test_a_target_takes_its_defaults_from_the_origin_and_knows_a_repeat_without_them(owner):
    set_up_puppet(owner)
    desk = OwnNode(owner)
    desk.register()
    desk.register(desk.owner.repository("other"), name="other")

    def start(repository):
        origin = Origin(
            ticket=repository, node="laptop", id="a-chat", unfinished=False, repository=repository
        )
        return trio.run(desk.node.start_from, Start(task="Go on", from_="last"), "me", origin)

    first = start("other")
    again = start("project")

    assert first.clone.repository == "other"
    assert first.clone.state == "queued"
    assert again.clone.id == first.clone.id
    assert again.repeated is True


@pytest.mark.slow
def test_work_travels_from_node_to_node_across_restarts(new_owner):
    desk, laptop, server = map(new_owner, ("desk", "laptop", "server"))
    projects = {laptop: add_project(laptop)}
    for owner in (desk, server):
        copy = owner.user_home / "project"
        owner.git(owner.user_home, "clone", "-q", projects[laptop], copy)
        owner.git(copy, "remote", "remove", "origin")
        projects[owner] = add_project(owner, copy)
    laptop.commit(projects[laptop], {"large": (large := os.urandom(1_000_000))})
    hub = desk.serve()
    url = desk.url
    links = []
    for name, node in (("laptop", laptop), ("server", server)):
        join(node, name, desk, url)
        links.append(node.spawn("link"))

    with Phone.of(desk, url) as phone:
        hub_name = phone.call("list")["nodes"][0]["name"]
        for name in ("laptop", "server"):
            phone.wait_for_node(name)
        first = phone.start(f"run: echo laptop >> trail\n{HOLD}\nrun: rm go holding", node="laptop")
        move = {"task": "run: echo server >> trail", "from": first, "request_id": "move"}
        second = phone.start(**move, node="server")
        third = phone.start("run: echo desk >> trail", node=hub_name, **{"from": second})
        until((laptop.home.workspace(first) / "holding").exists, "the first clone to work")
        assert {phone.clone(id)["state"] for id in (second, third)} == {"queued"}

        for running in (hub, links[1]):
            running.process.kill()
        (laptop.home.workspace(first) / "go").touch()
        hub = desk.serve(port=None)
        links.append(server.spawn("link"))

        ended = [phone.reaches(id, "done") for id in (first, second, third)]
        trails = [
            owner.git(projects[owner], "show", f"{clone['branch']}:trail").split()
            for owner, clone in zip((laptop, server, desk), ended, strict=True)
        ]
        assert trails == [["laptop"], ["laptop", "server"], ["laptop", "server", "desk"]]
        assert (desk.home.workspace(third) / "large").read_bytes() == large
        assert first in ended[1]["from"]
        assert "large" not in phone.call("get", id=third, view="diff")["text"]
        again = phone.call("start", **move)
        assert again["clone"]["id"] == second
        assert again["repeated"] is True

        back = phone.start("run: echo back >> trail", node="laptop", **{"from": third})
        phone.reaches(back, "done")
        assert "+desk\n+back" in phone.call("get", id=back, view="diff")["text"]

        stranger = server.repository("stranger", {"other": "No shared history.\n"})
        server.set_up("repo", "add", stranger, "--name", "stranger", "--mode", "ask")
        astray = phone.start("say: Hi", node="server", repository="stranger", **{"from": first})
        assert "history" in phone.reaches(astray, "failed")["reason"]
    assert not any("Traceback" in running.output for running in (hub, *links))
