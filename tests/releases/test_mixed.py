"""A hub and a node of different releases."""

import pytest

from tests.support.commands import Phone, add_project, join
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def do_the_main_job(phone, node, repository):
    start = {"task": "ask: echo hello > greeting", "node": "laptop", "request_id": "once"}
    id = phone.start(**start)
    phone.allow(phone.reaches(id, "waiting"))
    clone = phone.reaches(id, "done")
    assert "+hello" in phone.call("get", id=id, view="diff")["text"]
    assert node.git(repository, "show", f"{clone['branch']}:greeting") == "hello"
    assert phone.call("start", **start)["repeated"]
    return id


def test_an_old_node_works_under_a_new_hub_and_is_refused_what_it_lacks(owner, old_owner):
    node, installation = old_owner
    repository = add_project(node)
    hub = owner.serve()
    join(node, "laptop", owner, url := owner.url)
    link = node.spawn("link")
    with Phone.of(owner, url) as phone:
        assert phone.wait_for_node("laptop")["features"] == []
        id = do_the_main_job(phone, node, repository)
        assert [clone["id"] for clone in phone.call("list", search="greeting")["clones"]] == [id]
        assert node.json("clone", "show", id)["clone"]["state"] == "done"

        for operation, arguments in (
            ("start", {"task": "run: touch changed", "kind": "question"}),
            ("start", {"task": "Go on", "from": id}),
            ("get", {"id": id, "view": "changes"}),
            ("archive", {"id": id}),
        ):
            error = phone.attempt(operation, **arguments)["error"]
            assert (error["code"], "The node laptop" in error["message"]) == ("invalid", True)
            assert "Upgrade" in error["message"]
        assert len(phone.call("list")["clones"]) == 1

        installation.upgrade()
        assert link.end() == 0
        node.spawn("link")
        until(lambda: phone.wait_for_node("laptop")["features"], "the upgraded node")
        assert "greeting" in phone.call("get", id=id, view="changes")["text"]
    assert "Traceback" not in hub.output + link.output


def test_a_new_node_works_under_an_old_hub_and_refuses_what_that_lacks(owner, old_owner):
    (desk, _), node = old_owner, owner
    repository = add_project(node)
    hub = desk.serve()
    join(node, "laptop", desk, url := desk.url)
    link = node.spawn("link")
    with Phone.of(desk, url) as phone:
        phone.wait_for_node("laptop")
        id = do_the_main_job(phone, node, repository)
        assert "older release" in node.json("clone", "list")["notice"]

        for command in (("start", "--kind", "question", "Why?"), ("list", "--state", "failed")):
            refused = node.run("clone", *command, exits=1).stderr
            assert f"The hub at {url}" in refused
            assert "Upgrade" in refused
        assert [clone["id"] for clone in phone.call("list")["clones"]] == [id]

        desk.run("lock")
        node.run("clone", "archive", id)  # which it can do without its hub
        desk.run("unlock")
        phone.wait_for_node("laptop")
        assert phone.call("list")["clones"] == []
    assert "Traceback" not in hub.output + link.output
