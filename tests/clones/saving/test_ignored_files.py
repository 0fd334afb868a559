"""What git ignores is neither lost with a workspace nor left changed by `run`."""

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.programs import program
from tests.support.puppet import HOLD
from tests.support.warnings import warning_text

SETUP = (
    "mkdir -p node_modules/a web/node_modules; "
    "echo plain | tee node_modules/a/a.js web/node_modules/b"
)
WORK = (
    "run: touch a; mkdir data; echo rows > data/shop.db; echo patched > node_modules/a/a.js; "
    "mkdir web/node_modules/.cache; touch web/node_modules/.cache/c"
)
WRECK = "echo spoiled | tee data/shop.db web/node_modules/b; rm -r node_modules/a; touch data/new"


@pytest.fixture(autouse=True)
def _project(own_node):
    program("bwrap")
    files = {".gitignore": "node_modules/\ndata/\nbuild/\n", "web/a": ""}
    own_node.owner.commit(own_node.repository, files)
    own_node.register(mode=Mode.SANDBOXED, setup=SETUP)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def moved_aside(own_node, clone):
    [folder] = own_node.owner.home.ignored_files(clone["id"]).iterdir()
    return folder


def test_they_outlast_an_idle_day_and_the_workspace_until_the_owner_confirms(own_node):
    own_node.register(mode=Mode.SANDBOXED, setup=SETUP, check="touch data/shop.db data/checks")
    more = "git init -q data/repo; mkdir build; truncate -s 21M build/program"
    clone = own_node.finish(f"{WORK}; {more}")
    id = clone["id"]
    own_node.at(clone["updated_at"]).advance(days=1, seconds=1)
    own_node.tidy()
    assert not (own_node.workspace(id) / "web/node_modules").exists()

    archived = own_node.call("archive", id=id)["clone"]

    assert not own_node.workspace(id).exists()
    aside = moved_aside(own_node, clone)
    assert contents(aside) == {"data/shop.db": b"rows\n", "node_modules/a/a.js": b"patched\n"}
    assert (aside / "data/repo/.git/HEAD").exists()
    assert str(aside.parent) in warning_text(archived, "ignored_files")
    assert "build/" in warning_text(archived, "not_kept")
    token = own_node.owner.json("clone", "delete", id, exits=1)["error"]["confirm"]
    own_node.owner.set_up("clone", "delete", id, "--confirm", token)
    assert not aside.exists()


def test_deleting_asks_about_an_edit_among_the_dependencies(own_node):
    id = own_node.finish("run: touch a; echo patched > node_modules/a/a.js")["id"]
    assert own_node.owner.json("clone", "delete", id, exits=1)["error"]["code"] == "needs_confirm"


def test_run_puts_them_back_even_after_a_kill_and_they_are_still_the_agents(own_node):
    clone = own_node.finish(WORK)
    id = clone["id"]
    before = contents(own_node.workspace(id))

    own_node.call("run", id=id, command=WRECK)
    assert own_node.reaches(id, "done")["run"]["exit"] == 0
    assert contents(own_node.workspace(id)) == before

    own_node.call("run", id=id, command=f"{WRECK}; {HOLD.removeprefix('run: ')}")
    own_node.wait_for_file(id, "holding")
    own_node.kill_runner(id)
    own_node.reaches(id, "done")
    assert contents(own_node.workspace(id)) == before

    own_node.call("archive", id=id)
    assert contents(moved_aside(own_node, clone)).keys() == {"data/shop.db", "node_modules/a/a.js"}
