"""A home that any release stored opens whole."""

import json
import shutil
from pathlib import Path

import pytest

from shadowclone_hub.base.clock import parse_time
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import HUB_MIGRATIONS, open_hub_database
from shadowclone_hub.base.schema import CLONES_MIGRATIONS, open_clones_database
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.link.link_file import read_link_file
from shadowclone_hub.wiring import open_machine
from tests.support.clock import FakeClock
from tests.support.hub import ServedHub
from tests.support.in_process import run_here
from tests.support.own_node import OwnNode
from tests.support.puppet import set_up_puppet
from tests.support.sign_in import Client, call_tool

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(path.parent.name for path in HERE.glob("*/facts.json")))
def stored(request, owner):
    shutil.copytree(HERE / request.param / "hub", owner.home.root)
    return HERE / request.param


@pytest.fixture
def facts(stored):
    return json.loads((stored / "facts.json").read_text())


def shared(now, then):
    """`now` with only the fields that `then` has, since a later release may add some."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: shared(now[key], value) for key, value in then.items()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(shared, now, then))
    return now


def without(fields, *names):
    return {name: value for name, value in fields.items() if name not in names}


def test_each_released_format_has_a_stored_home():
    # Until a release, each database may have one migration that still grows.
    growing = 1 if ".dev" in VERSION else 0
    newest = max(path.parent.name for path in HERE.glob("*/facts.json"))
    _, hub, _, clones = newest.split("-")
    assert len(HUB_MIGRATIONS) - int(hub) <= growing
    assert len(CLONES_MIGRATIONS) - int(clones) <= growing


@pytest.mark.parametrize("open_database", [open_hub_database, open_clones_database])
def test_it_gets_the_tables_of_a_new_home(owner, stored, tmp_path, open_database):
    def tables(home):
        with open_database(home) as db:
            return dict(map(tuple, db.rows("SELECT name, sql FROM sqlite_master")))

    advice = "Its migration has changed. If unreleased, run `python -m tests.stored.make_home`."
    assert tables(owner.home) == tables(Home(tmp_path / "new")), advice


def test_its_settings_and_lists_are_whole(owner, facts):
    for command, then in facts["listings"].items():
        now = owner.json_here(*command.split())
        # These follow the clock, the release or PATH, and not what is stored.
        passing = {"clients": ("active", "reason"), "status": ("version", "clients", "disk")}
        skipped = passing.get(command, ("installed",))
        then = (
            without(then, *skipped) if command == "status" else [without(t, *skipped) for t in then]
        )
        assert shared(now, then) == then, command
    assert "https://ntfy.example.com/clones" in run_here(owner, "notify").stdout


def test_its_tokens_work_and_its_clones_are_whole(owner, stored, facts, tmp_path):
    owner.home.notify_file.unlink()  # its server is made up
    shutil.copytree(stored / "node", tmp_path / "node")
    clock = FakeClock(parse_time(facts["at"]))
    with ServedHub(owner.home, machine=open_machine(owner.home, clock), clock=clock) as hub:
        hub.configure(public_url=facts["listings"]["status"]["connector_url"].removesuffix("/mcp"))
        id, access_token, refresh_token = facts["client"]
        client = Client(hub.http, id, access_token=access_token, refresh_token=refresh_token)
        for then in facts["details"]:
            now = client.result(
                "shadowclone_sessions", operation="get", id=then["clone"]["id"], view="log"
            )
            stayed = without(then["clone"], "workspace", "actions")
            assert shared(now["clone"], stayed) == stayed
            assert now["text"] == then["text"]
        for name, then in facts.get("turns", {}).items():
            get = {"operation": "get", "id": facts["ids"][name], "view": "turns"}
            assert shared(client.result("shadowclone_sessions", **get)["turns"], then) == then
        then = {name: facts[name] for name in ("schedules", "totals") if name in facts}
        now = client.result("shadowclone_sessions", operation="list", since="1d")
        assert shared(now, then) == then
        start = {"task": "fail: The sky fell", "request_id": "fail: The sky fell"}
        if len(facts["listings"]["repo list"]) > 1:
            start["repository"] = "project"
        assert client.result("shadowclone_clone", operation="start", **start)["repeated"]
        client.keep(client.refresh())
        assert client.has_access()

        node_token = read_link_file(Home(tmp_path / "node")).token.reveal()
        listed = call_tool(hub.http, node_token, "shadowclone_sessions", operation="list")
        in_list = [then for then in facts["details"] if not then["clone"].get("archived")]
        assert len(listed["structuredContent"]["clones"]) == len(in_list)
    assert len(open_machine(Home(tmp_path / "node")).report().clones) == 1


@pytest.fixture
def own_node(owner, stored):
    """The stored node, with only its repository's branches and no workspace."""
    owner.git(owner.user_home, "clone", "-q", "--mirror", stored / "project.bundle", "project")
    set_up_puppet(owner)
    own_node = OwnNode(owner)
    own_node.register(owner.user_home / "project")
    return own_node


def test_its_clone_goes_on_and_comes_back_as_it_was(own_node, facts):
    before = own_node.clone(facts["done"])
    clone = own_node.resume(before, "run: cp a b\nsay: Copied.")
    assert clone["branch"] == f"shadowclone/{facts['done']}"
    assert own_node.saved(clone, "b") == "é"

    own_node.call("undo", id=clone["id"])
    undone = own_node.reaches(clone["id"], "done")
    assert undone["report"] == before["report"]
    assert "b" not in own_node.saved_files(undone)


def test_undo_is_offered_only_if_it_works(own_node, facts):
    is_offered = "undo" in own_node.clone(facts["done"])["actions"]
    assert is_offered == ("error" not in own_node.attempt("undo", id=facts["done"]))
