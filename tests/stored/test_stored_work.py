"""From format 3 on, a stored home has its workspaces, and one of everything goes on there."""

import json
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from shadowclone_hub.base.secret import Secret
from tests.support.hub import ServedHub
from tests.support.own_node import OwnNode
from tests.support.puppet import install_puppet
from tests.support.sign_in import Client, call_tool

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(path.parent.name for path in HERE.glob("*/work.tar.gz")))
def facts(request, owner):
    """Unpacks the home and its repositories, which is a move to new paths."""
    stored = HERE / request.param
    shutil.copytree(stored / "hub", owner.home.root)
    owner.home.notify_file.unlink()  # its server is made up
    unpack = ["tar", "--no-same-owner", "-xzf", stored / "work.tar.gz", "-C", owner.user_home]
    subprocess.run(unpack, check=True)
    install_puppet(owner)
    owner.set_up("repo", "add", owner.user_home / "project")
    return json.loads((stored / "facts.json").read_text())


@pytest.fixture
def own_node(owner, facts):
    own_node = OwnNode(owner)
    own_node.repository = owner.user_home / "project"
    return own_node


@pytest.fixture
def clones(own_node, facts):
    return {name: own_node.clone(id) for name, id in facts["ids"].items() if name != "far"}


def test_an_undone_turn_is_gone_forward_to_and_merged(own_node, clones):
    id = clones["undone"]["id"]
    own_node.call("undo", id=id, turn=2)
    assert own_node.reaches(id, "done")["report"] == "Two."
    own_node.call("merge", id=id)
    assert own_node.reaches(id, "done")["merged"]
    assert own_node.git("show", "main:turns") == "one\ntwo"


def test_a_reviews_findings_go_to_the_author(own_node, clones):
    author = clones["done"]
    text = "run: cp a reviewed"
    own_node.call("send", id=author["id"], text=text, comments=clones["review"]["findings"])
    assert own_node.saved(own_node.reaches(author["id"], "done"), "reviewed") == "é"


def test_a_parked_clone_takes_its_answer(own_node, clones):
    assert "first" in own_node.saved_files(own_node.answer(clones["waiting"], "allow"))


def test_a_report_outlives_its_workspace(own_node, clones):
    path = ".shadowclone-reports/r.md"
    assert own_node.text(clones["archived"]["id"], "file", path=path) == "Kept\n"


def test_only_the_schedule_that_is_not_paused_fires(own_node, facts):
    [due] = [schedule for schedule in facts["schedules"] if not schedule["paused"]]
    own_node.at(due["next_at"])
    own_node.upkeep()
    listed = own_node.call("list")["clones"]
    [fired] = [clone for clone in listed if clone["id"] not in facts["ids"].values()]
    assert fired["schedule"] == due["id"]
    assert "yearly" in own_node.saved_files(own_node.reaches(fired["id"], "done"))


def test_its_ticket_its_pool_and_its_confirmation_still_hold(owner, own_node, facts):
    issuer = facts["listings"]["status"]["connector_url"].removesuffix("/mcp")
    with ServedHub(owner.home, machine=own_node.node, clock=own_node.at(facts["at"])) as hub:
        hub.configure(public_url=issuer)
        # Its preview ended with its hub, so no browser could get further than this.
        ticket = Secret(urlsplit(facts["preview_url"]).fragment)
        found = hub.authority.preview_passes.find(ticket, issuer, is_cookie=False)
        assert found.clone_id == facts["ids"]["site"]

        pool = facts["pool"]
        seen = call_tool(hub.http, pool["member_token"], "shadowclone_sessions", operation="list")
        assert [node["name"] for node in seen["structuredContent"]["nodes"]] == ["pods-0"]
        minted = hub.http.post("/nodes/code", json={"secret": pool["secret"], "name": "pods-1"})
        assert minted.json()["code"]

        id, access_token, _ = facts["client"]
        discard = {"id": facts["ids"]["failed check"], "discard": True, "confirm": facts["confirm"]}
        phone = Client(hub.http, id, access_token=access_token)
        assert phone.result("shadowclone_clone", operation="archive", **discard)["clone"][
            "archived"
        ]
