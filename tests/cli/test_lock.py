import json

import pytest

from tests.support.in_process import run_here
from tests.support.puppet import set_up_puppet
from tests.support.sign_in import connect
from tests.support.waiting import until


def with_a_repository(owner):
    set_up_puppet(owner)
    run_here(owner, "repo", "add", owner.repository(), "--mode", "ask")
    return owner


def clone(owner, *arguments):
    return json.loads(run_here(owner, "clone", *arguments, "--json").stdout)


def states(owner):
    return sorted(each["state"] for each in clone(owner, "list")["clones"])


@pytest.fixture
def laptop(owner, new_owner):
    with_a_repository(owner).serve()
    laptop = with_a_repository(new_owner("laptop"))
    code = owner.json("pair", "--node")["code"]
    run_here(laptop, "join", owner.url, "--code", code, "--name", "laptop", "--no-service")
    laptop.spawn("link")
    until(lambda: any(n["online"] and n["name"] == "laptop" for n in clone(owner, "list")["nodes"]))
    return laptop


def test_a_lock_lists_the_clones_that_go_on(owner):
    id = clone(with_a_repository(owner), "start", "run: sleep 1000")["clone"]["id"]
    assert id in run_here(owner, "lock").stdout
    owner.serve()
    with connect(owner.url) as http:
        assert http.get("/").status_code == 423
        assert states(owner) == ["working"]
        run_here(owner, "unlock")
        assert http.get("/").status_code == 200


def test_stop_clones_stops_them_on_every_node_and_starts_no_queued_one(owner, laptop):
    run_here(owner, "config", "set", "max-clones", "1")
    clone(laptop, "start", "run: sleep 1000")
    clone(owner, "start", "run: sleep 1000")
    queued = clone(owner, "start", "say: Never.")["clone"]["id"]
    until(lambda: states(owner) == ["queued", "working", "working"])
    assert "Stopped 3 clones" in run_here(owner, "lock", "--stop-clones").stdout
    assert owner.json("status")["locked"]
    until(lambda: (states(owner), states(laptop)) == (["stopped"] * 2, ["stopped"]))
    assert not owner.home.workspace(queued).exists()
