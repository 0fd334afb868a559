"""A hub and a node of different releases."""

import pytest

from tests.support.commands import Phone, add_project, join
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_an_old_node_is_refused_while_its_clones_go_on(owner, old_owner):
    node, installation = old_owner
    advice = "Upgrade shadowclone-hub on laptop"
    add_project(node)
    hub = owner.serve()
    join(node, "laptop", owner, owner.url)
    link = node.spawn("link")
    link.wait_for("upgrade shadowclone-hub on this node")

    with Phone.of(owner, owner.url) as phone:
        assert advice in phone.call("list")["notice"]
        assert advice in phone.attempt("start", task="Go", node="laptop")["error"]["message"]
        until(lambda: advice in owner.run("nodes").stderr, "the refusal to be stored")
        assert advice in said_by_doctor(owner)
        assert advice in said_by_doctor(node)
        assert advice in node.run("clone", "list", exits=1).stderr

        id = node.json("clone", "start", "--node", "laptop", "run: echo hi > a")["clone"]["id"]
        until(lambda: node.json("clone", "show", id)["clone"]["state"] == "done", "the clone")
        assert link.end() == 0

        installation.upgrade()
        node.spawn("link")
        phone.wait_for_node("laptop")
        assert phone.clone(id)["state"] == "done"
        assert advice not in phone.call("list")["notice"]
    assert "Traceback" not in hub.output + link.output


def test_an_old_hub_runs_nothing_for_a_new_node(owner, old_owner):
    own_node, _ = old_owner
    node = owner
    advice = "Upgrade shadowclone-hub on the hub's machine"
    add_project(own_node)
    own_node.serve()
    join(node, "laptop", own_node, own_node.url)
    link = node.spawn("link")
    link.wait_for("the hub runs another release")

    assert advice in node.json("clone", "list")["notice"]
    assert advice in node.run("clone", "start", "--node", "desk", "Go", exits=1).stderr
    assert advice in said_by_doctor(node)
    assert own_node.json("clone", "list")["clones"] == []
    assert link.end() == 0


def said_by_doctor(owner):
    return " ".join(owner.run("doctor", exits=1).stdout.split())
