"""A project works at its workspace's path as it does at the checkout's."""

import shutil

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.schema import open_clones_database
from tests.sandbox.machine import Machine
from tests.support.files import write
from tests.support.programs import PROGRAMS, ROOT, program

SENDS_A_FILE = """
const app = require(process.argv[2])().get("/", (_, res) => res.sendFile(`${__dirname}/page`));
const server = app.listen(0, "127.0.0.1", async () => {
  const answer = await fetch(`http://127.0.0.1:${server.address().port}/`);
  process.exit(answer.ok ? 0 : 1);
});
"""


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.programs
@pytest.mark.parametrize("mode", [Mode.ASK, Mode.SANDBOXED])
def test_express_sends_a_file_of_the_workspace(own_node, mode):
    modules = (PROGRAMS / "express/node_modules").resolve()
    if not modules.exists():
        pytest.skip("Express is not installed; run `nox -s programs`")
    own_node.owner.install("node")
    project = own_node.owner.repository("app", {"page": "A page.", "test.js": SENDS_A_FILE})
    check = f"node test.js {modules}/express"
    own_node.register(project, mode=mode, readable=(str(modules),), check=check)
    own_node.finish("run: echo 1 > a")


def test_a_granted_home_shows_no_other_workspace(own_node):
    program("bwrap")
    write(own_node.workspace("another"), {"file": "Its work"})
    check = f"test -e ~/.gitconfig && test ! -e {own_node.workspace('another')}"
    own_node.register(mode=Mode.SANDBOXED, writable=(str(own_node.owner.user_home),), check=check)
    own_node.finish("run: echo 1 > a")


def test_the_workspaces_cannot_be_granted(owner):
    owner.home.create()
    refused = owner.run("repo", "add", owner.repository(), "--readable", owner.home.work, exits=1)
    assert "never shown" in refused.stderr


async def test_a_workspaces_former_path_works_in_the_sandbox(machine):
    Home(machine.hub).create()
    former = machine.hub / "work/first"
    former.parent.rename(work := machine.home / "beside")
    former.parent.symlink_to(work)
    write(former, {"file": "words"})
    moved = {"workspace": work / "first", "work": work}
    assert await machine.turn(f"cat {former}/file", **moved) == "words"


def test_an_upgrade_moves_the_workspaces_out_of_the_dot_folder(owner):
    shutil.copytree(ROOT / "tests/stored/hub-2-clones-2/hub", owner.home.root)
    write(owner.home.root, {"work/abcd1234/file": "Its work"})
    open_clones_database(owner.home).close()
    assert owner.home.workspace("abcd1234") == owner.user_home / "shadowclone-hub-work/abcd1234"
    assert (owner.home.root / "work/abcd1234/file").read_text() == "Its work"


def test_a_move_that_a_kill_cut_short_is_finished(owner):
    owner.home.create()
    write(owner.home.work, {"abcd1234/file": ""})
    owner.home.work_entry.rename(owner.home.root / "work.new")
    owner.home.create()
    assert (owner.home.workspace("abcd1234") / "file").exists()


def test_a_folder_of_the_same_name_is_left_alone(owner):
    write(owner.user_home, {"shadowclone-hub-work/notes": ""})
    owner.home.create()
    assert list(owner.home.work.iterdir()) == []


def test_the_workspaces_are_found_after_both_folders_have_moved(owner):
    owner.home.create()
    write(owner.home.work, {"abcd1234/file": ""})
    moved = Home(shutil.move(owner.user_home, owner.folder / "new") / ".shadowclone-hub")
    moved.create()
    assert (moved.workspace("abcd1234") / "file").exists()


def crate(name, more=""):
    manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n{more}'
    return {"Cargo.toml": manifest, "src/lib.rs": ""}


@pytest.mark.programs
@pytest.mark.parametrize(
    ("relative", "granted"),
    [("../shared", "org/shared"), ("../shared", "org"), ("../../libs/shared", "libs/shared")],
)
async def test_cargo_finds_a_granted_neighbour(machine, relative, granted):
    machine.put_on_path(program("cargo").parent)
    checkout = machine.home / "code/org/app"
    write(checkout, crate("app"))
    write((checkout / relative).resolve(), crate("shared"))
    write(machine.workspace, crate("app", f'[dependencies]\nshared.path = "{relative}"\n'))
    options = {"checkout": checkout, "readable": [f"{machine.home}/code/{granted}"]}
    assert "shared v1.0.0" in await machine.turn("cargo tree --offline", **options)


async def test_a_neighbour_is_no_more_writable_than_its_grant(machine):
    machine.write({"shared/file": "words"})
    script = "touch ../shared/new || cat ../shared/file"
    assert await machine.turn(script, readable=[f"{machine.home}/shared"]) == "words"


async def test_a_neighbour_takes_nothing_from_the_clones_home(machine):
    machine.write({"code/kept/file": "The owner's"})
    await machine.turn("mkdir ~/kept; echo its own > ~/kept/file")
    options = {"checkout": machine.home / "code/a/b/c", "readable": [f"{machine.home}/code/kept"]}
    assert await machine.turn("cat ~/kept/file", **options) == "its own"
