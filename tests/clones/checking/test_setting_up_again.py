"""The setup runs again when a workspace has other install files than it was set up with."""

import json

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.probes import Site
from tests.support.programs import program
from tests.support.puppet import prompts
from tests.support.waiting import until
from tests.support.warnings import codes

INSTALL = "mkdir -p node_modules; cp package.json node_modules/installed"
IS_INSTALLED = "cmp package.json node_modules/installed"
ADD = "run: echo two > package.json"


@pytest.fixture(autouse=True)
def _project(own_node):
    files = {"package.json": "one\n", ".gitignore": "node_modules/\n"}
    own_node.owner.commit(own_node.repository, files)


def register(own_node, mode=Mode.UNRESTRICTED, **options):
    if mode == Mode.SANDBOXED:
        program("bwrap")
    own_node.register(mode=mode, **{"setup": INSTALL, "check": IS_INSTALLED} | options)


def setups(own_node, clone):
    return own_node.text(clone["id"], "log").count("setup: $ ")


def test_a_dependency_that_main_gains_is_installed_by_a_send_with_base(own_node):
    npm = program("npm")
    own_node.owner.env["PATH"] += f":{npm.parent}"
    own_node.owner.commit(own_node.repository, {"package.json": "{}"})
    setup = "npm install --offline --no-audit --no-package-lock"
    register(own_node, Mode.SANDBOXED, setup=setup, check="node main.js")
    clone = own_node.finish("run: touch main.js")
    gained = {
        "package.json": json.dumps({"dependencies": {"pad": "file:vendor/pad"}}),
        "vendor/pad/package.json": json.dumps({"name": "pad", "version": "1.0.0"}),
        "vendor/pad/index.js": "",
    }
    own_node.owner.commit(own_node.repository, gained)
    text = "run: echo 'require(\"pad\")' > main.js; node main.js && touch agent-had-it"
    own_node.call("send", id=clone["id"], base="main", text=text)
    clone = own_node.reaches(clone["id"], "done")
    assert clone["checked"] == "passed"
    assert "agent-had-it" in own_node.saved_files(clone)
    assert setups(own_node, clone) == 2


def test_what_an_agent_adds_is_installed_for_its_check_and_for_a_clone_from_it(own_node):
    register(own_node, setup=f"{INSTALL}; grep two package.json >> README.md && touch made; true")
    first = own_node.finish(ADD)
    assert first["checked"] == "passed"
    second = own_node.finish("run: cp node_modules/installed seen", **{"from": first["id"]})
    assert own_node.saved(second, "seen") == "two"
    changed = own_node.git("diff", "--name-only", "main", second["branch"])
    assert changed.split() == ["package.json", "seen"]
    assert (own_node.workspace(second["id"]) / "made").exists()


def test_a_change_that_is_taken_back_takes_what_the_agent_installed_along(own_node):
    register(own_node, check=None)
    clone = own_node.finish(f"{ADD}; {INSTALL}")
    (own_node.workspace(clone["id"]) / "package.json").write_text("one\n")
    clone = own_node.resume(clone, "run: cp node_modules/installed seen")
    assert own_node.saved(clone, "seen") == "one"


def test_a_second_run_that_fails_is_named_and_leaves_the_agent_to_mend_it(own_node):
    register(own_node, setup=f"grep -v two package.json || exit 4; {INSTALL}", check="true")
    clone = own_node.finish(ADD)
    assert "setup_failed" in codes(clone)
    clone = own_node.resume(clone, "run: echo three > package.json")
    assert "exited with 4" in prompts(own_node, clone["id"])[-1]
    assert "setup_failed" not in codes(clone)


@pytest.mark.parametrize(("answer", "installed"), [("allow", "two\n"), ("deny", "one\n")])
def test_in_ask_it_asks_first_and_a_late_answer_costs_no_turn(own_node, answer, installed):
    register(own_node, Mode.ASK, check="cat node_modules/installed")
    clone = own_node.finish(ADD, "waiting")
    assert INSTALL in clone["questions"][0]["text"]
    assert setups(own_node, clone) == 1
    clone = own_node.answer(own_node.park(clone), answer)
    assert clone["check"]["output"] == installed
    assert len(prompts(own_node, clone["id"])) == 1


def test_it_asks_about_a_host_tries_again_if_it_gave_up_and_feeds_no_cache(own_node):
    with Site("127.0.0.2") as site:
        fetch = f"if grep two package.json; then curl -fsSm0.5 -o ~/jar {site.url} || exit; fi"
        register(own_node, Mode.SANDBOXED, setup=f"{fetch}; {INSTALL}", reuse_setup=True)
        clone = own_node.finish(ADD, "waiting")
        assert "127.0.0.2" in clone["questions"][0]["text"]
        until(lambda: "curl: (28)" in own_node.text(clone["id"], "log"))
        assert site.visits == 0
        clone = own_node.answer(clone, "allow")
        assert clone["checked"] == "passed"
    assert list(own_node.owner.home.root.glob("agents/**/jar"))
    assert not list(own_node.owner.home.root.glob("caches/**/jar"))


def test_a_run_that_was_killed_is_done_again_and_none_of_it_is_saved(own_node):
    hold = "if grep two package.json && mkdir ~/held; then touch junk; exec sleep 1000; fi"
    register(own_node, setup=f"{hold}; {INSTALL}")
    id = own_node.start(ADD)
    own_node.wait_for_file(id, "junk")
    own_node.kill_runner(id)
    clone = own_node.resume(own_node.reaches(id, "interrupted"), "say: Going on.")
    assert clone["checked"] == "passed"
    assert "junk" not in own_node.saved_files(clone)


def test_a_new_install_file_counts_and_so_does_its_undo(own_node):
    register(own_node, setup="mkdir -p node_modules; ls > node_modules/saw", check=None)
    clone = own_node.finish("run: touch a")
    own_node.resume(clone, "run: touch requirements.txt")

    def setup_saw_it():
        own_node.call("run", id=clone["id"], command="grep requirements node_modules/saw")
        return own_node.reaches(clone["id"], "done")["run"]["exit"] == 0

    assert setup_saw_it()
    own_node.call("undo", id=clone["id"])
    own_node.reaches(clone["id"], "done")
    assert not setup_saw_it()
