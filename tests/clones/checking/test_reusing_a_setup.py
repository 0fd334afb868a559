"""Kept copies of what a setup left, and idle workspaces that give their dependencies up."""

import json
import os
import uuid

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.workspaces.kept_setups import MOST_COPIES
from tests.support.in_process import write_program
from tests.support.previews import PYTHON, READABLE
from tests.support.programs import program
from tests.support.waiting import until

# Each run leaves another stamp. Its script and its symlink name the workspace, as a .venv's do.
SETUP = (
    "mkdir -p node_modules ~/.npm/_cacache; cat /proc/sys/kernel/random/uuid > node_modules/stamp; "
    'echo "cat $PWD/code" > node_modules/run; ln -sfn "$PWD/code" node_modules/link; '
    "touch ~/.npm/_cacache/download"
)
LOOK = "run: cp node_modules/stamp seen; ls ~/.npm/_cacache > downloads"


@pytest.fixture(autouse=True)
def _project(own_node):
    program("bwrap")
    files = {".gitignore": "node_modules/\n.env\n", ".worktreeinclude": ".env\n", "old": ""}
    own_node.owner.commit(own_node.repository, files)
    (own_node.repository / ".env").write_text("A=1\n")
    register(own_node)


def register(own_node, **options):
    own_node.register(**{"mode": Mode.SANDBOXED, "setup": SETUP, "reuse_setup": True} | options)


def stamp(own_node):
    return own_node.saved(own_node.finish(LOOK, request_id=uuid.uuid4().hex), "seen")


def copies(own_node):
    return own_node.owner.home.every_kept_setup()


def after_days(own_node, clone, days):
    own_node.at(clone["updated_at"])
    own_node.clock.advance(days=days, seconds=1)
    own_node.tidy()


def test_a_later_clone_gets_a_copy_that_is_its_own(own_node):
    setup = f"{SETUP}; rm old; echo set up > README.md; git config a.b c; echo x > ~/.npmrc"
    register(own_node, setup=setup, check="sh node_modules/run; cat node_modules/link")
    first = own_node.finish(f"{LOOK}; echo first > code; echo spoiled > node_modules/stamp")
    facts = "{ ls old; cat README.md; git config a.b; cat ~/.npmrc; } > facts"
    second = own_node.finish(f"{LOOK}; echo second > code; {facts}")
    assert own_node.saved(second, "seen") == own_node.saved(first, "seen")
    assert second["check"]["output"].split() == ["second", "second"]
    assert own_node.saved(second, "facts").splitlines() == ["set up", "c", "x"]
    assert "old" in own_node.saved_files(second)
    assert (own_node.workspace(second["id"]) / "node_modules/stamp").stat().st_nlink == 1


def test_whatever_the_setup_depends_on_runs_it_again_and_few_copies_stay(own_node):
    owner = own_node.owner
    owner.env["FLAVOUR"] = "mint"
    changes = [
        lambda: owner.commit(own_node.repository, {"new": ""}),
        lambda: (own_node.repository / ".env").write_text("A=2\n"),
        lambda: write_program(owner, "compiler", "true"),
        lambda: register(own_node, env=("FLAVOUR",)),
        lambda: register(own_node, env=("FLAVOUR",), setup=f"{SETUP}; true"),
    ]
    stamps = {stamp(own_node)}
    for change in changes:
        change()
        stamps.add(stamp(own_node))
    assert len(stamps) == len(changes) + 1
    assert len(copies(own_node)) == MOST_COPIES


@pytest.mark.parametrize(
    ("options", "is_kept"),
    [
        ({"reuse_setup": None}, False),
        ({"reuse_setup": None, "found": ("setup",)}, True),
        ({"reuse_setup": False, "found": ("setup",)}, False),
        ({"mode": Mode.ASK}, False),
        ({"setup": 'mkdir node_modules; printf "$PWD\\0" > node_modules/binary'}, False),
        ({"setup": "mkdir ~/.local; pwd > ~/.local/editable.pth"}, False),
    ],
)
def test_what_is_kept(own_node, options, is_kept):
    register(own_node, **options)
    own_node.finish("say: Nothing.")
    assert bool(copies(own_node)) == is_kept


def test_a_damaged_copy_is_replaced_by_running_the_setup(own_node):
    first = stamp(own_node)
    (copies(own_node)[0] / "workspace/node_modules/run").unlink()
    assert stamp(own_node) != first


def test_an_idle_workspace_gives_up_its_dependencies_and_gets_them_from_the_copy(own_node):
    first = stamp(own_node)
    clone = own_node.finish("run: echo mine > code")
    id = clone["id"]
    after_days(own_node, clone, 0.99)
    assert (own_node.workspace(id) / "node_modules").exists()
    after_days(own_node, clone, 1)
    assert not (own_node.workspace(id) / "node_modules").exists()
    assert not list(own_node.owner.home.agent_folder(id).rglob("download"))

    clone = own_node.resume(clone, f"{LOOK}; sh node_modules/run > ran")
    assert own_node.saved(clone, "seen") == first
    assert own_node.saved(clone, "ran") == "mine"
    assert own_node.saved(clone, "downloads") == "download"
    after_days(own_node, clone, 7)
    assert copies(own_node) == []


def test_without_a_copy_they_come_back_by_a_run_that_is_not_kept(own_node):
    clone = own_node.finish(LOOK)
    first = own_node.saved(clone, "seen")
    os.utime(copies(own_node)[0] / "manifest.json", (0, 0))
    after_days(own_node, clone, 1)
    assert own_node.saved(own_node.resume(clone, LOOK), "seen") != first
    assert copies(own_node) == []


def test_dependencies_that_the_owner_has_edited_stay(own_node):
    clone = own_node.finish(LOOK)
    own_node.wait_for_runners()
    patched = own_node.workspace(clone["id"]) / "node_modules/patched"
    ended = own_node.store.clone(clone["id"]).life.updated_at.timestamp()
    until(lambda: patched.write_text("by hand") and patched.stat().st_ctime > ended + 0.1)
    after_days(own_node, clone, 1)
    assert patched.exists()


def test_status_counts_what_clones_and_caches_take(own_node):
    register(own_node, setup="mkdir node_modules; head -c 3000000 /dev/urandom > node_modules/big")
    own_node.finish("say: Nothing.")
    disk = json.loads(own_node.owner.run("status", "--json").stdout)["disk"]
    assert 3_000_000 < disk["clones"] < 4_000_000
    assert 3_000_000 < disk["caches"] < 4_000_000
    assert disk["total"] > disk["clones"] + disk["caches"]


def test_a_copied_virtual_environment_runs_its_own_clones_code(own_node):
    own_node.owner.install("uv")
    project = (
        '[project]\nname = "shop"\nversion = "1"\nscripts = {shop = "shop:main"}\n'
        '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    )
    files = {"pyproject.toml": project, "src/shop/__init__.py": "", ".gitignore": "__pycache__"}
    own_node.owner.commit(own_node.repository, files)
    setup = f"uv sync --offline --compile-bytecode --python {PYTHON}"
    register(own_node, setup=setup, check=".venv/bin/shop", readable=READABLE)
    own_node.finish("say: Nothing.")
    clone = own_node.finish("run: echo 'def main(): print(__file__)' > src/shop/__init__.py")
    assert "setup: $" not in own_node.text(clone["id"], "log")
    assert clone["check"]["output"] == f"{clone['workspace']}/src/shop/__init__.py\n"


@pytest.mark.parametrize(("status", "kept"), [(0, 1), (1, 0)])
def test_a_found_step_that_may_fail_is_kept_only_if_it_did_not(own_node, status, kept):
    own_node.owner.commit(own_node.repository, {"build.gradle": "", "gradlew": f"exit {status}"})
    write_program(own_node.owner, "java", "")
    path = own_node.owner.folder / "java-project"
    own_node.owner.git(own_node.owner.folder, "clone", "-q", own_node.repository, path)
    own_node.owner.set_up("repo", "add", path, "--agent", "puppet")
    own_node.finish("say: Hello", repository="java-project")
    assert len(copies(own_node)) == kept
