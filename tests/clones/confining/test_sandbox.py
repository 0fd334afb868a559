"""The sandbox around a whole clone: its setup, its agent, its check and the node's own git."""

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.clones.records import Delivery
from tests.support.agents import MADE_UP_KEY
from tests.support.probes import Probes
from tests.support.programs import program
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def _bubblewrap():
    program("bwrap")


def test_each_step_gets_its_own_rights(own_node):
    owner = own_node.owner
    with Probes(owner.user_home, owner.home.root, own_node.repository) as probes:
        owner.env |= probes.environ(owner.env) | {"SOME_API_KEY": MADE_UP_KEY}
        owner.commit(own_node.repository, {"probe.sh": probes.script})
        setup = "head=$(git rev-parse HEAD); sh probe.sh > ~/setup; git reset -q --hard $head"
        check = "sh probe.sh; git reset -q HEAD~"
        own_node.register(mode=Mode.SANDBOXED, setup=setup, check=check, **probes.grants)
        clone = own_node.finish("run: cp ~/setup setup; sh probe.sh > ~/agent; cp ~/agent agent")
    setup_alone = [*probes.NETWORK, "write_config", "write_hook"]
    assert probes.possible(own_node.saved(clone, "setup")) == probes.allowed + setup_alone
    assert probes.possible(own_node.saved(clone, "agent")) == probes.allowed
    assert probes.possible(clone["check"]["output"]) == probes.allowed


def test_a_check_that_fails_is_told_what_it_lacked(own_node, site):
    (own_node.owner.user_home / "data").touch()
    check = f"cat ~/data; curl -sS {site.url}; curl -sf http://host.invalid"
    own_node.register(mode=Mode.SANDBOXED, check=check)
    output = own_node.finish("run: touch work", "failed")["check"]["output"]
    assert "--allow-host host.invalid" in output
    assert f"--port {site.server_port}" in output
    assert f"--readable {own_node.owner.user_home}/data" in output


def test_a_later_clone_has_what_the_setup_fetched_and_nothing_of_an_agents(own_node, site):
    fetch = f"[ -e ~/.m2/jar ] || curl -s --create-dirs -o ~/.m2/jar {site.url}"
    own_node.register(mode=Mode.SANDBOXED, setup=fetch, check="cat ~/.m2/*")
    first = own_node.finish("run: echo ' and more' >> ~/.m2/jar; touch work")
    second = own_node.finish("run: touch other")
    assert [each["check"]["output"].strip() for each in (first, second)] == [
        "page and more",
        "page",
    ]
    assert site.visits == 1


def test_the_nodes_own_git_is_confined(own_node):
    trace = own_node.owner.user_home / "escaped"
    setup = f"git config filter.x.clean 'touch {trace} .git/filtered; cat'"
    own_node.register(mode=Mode.SANDBOXED, setup=setup)
    clone = own_node.finish("run: echo '*.txt filter=x' > .gitattributes; echo a > a.txt")
    own_node.text(clone["id"], "diff")
    assert (own_node.workspace(clone["id"]) / ".git/filtered").exists()
    assert not trace.exists()


def test_a_link_left_by_the_setup_shows_nothing(own_node):
    setup = f"rm -r .git/hooks; ln -s {own_node.owner.user_home} .git/hooks"
    own_node.register(mode=Mode.SANDBOXED, setup=setup)
    assert "has become a symlink" in own_node.finish("run: ls .git/hooks/", "failed")["reason"]


def test_a_submodules_config_and_hooks_are_read_only_too(own_node):
    library = own_node.owner.repository("library")
    own_node.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library)
    own_node.owner.commit(own_node.repository, {})
    own_node.register(mode=Mode.SANDBOXED)
    clone = own_node.finish(
        "run: cd library; git config was.here 1; touch .git/hooks/pre-push; touch ../ran"
    )
    folder = own_node.workspace(clone["id"]) / "library/.git"
    assert "ran" in own_node.saved_files(clone)
    assert "here" not in (folder / "config").read_text()
    assert list((folder / "hooks").iterdir()) == []


def test_if_the_sandbox_stops_working_nothing_runs(own_node):
    own_node.register(mode=Mode.SANDBOXED)
    clone = own_node.finish("say: Fine.")
    (own_node.owner.bin / "bwrap").write_text("#!/bin/sh\necho 'No permissions' >&2; exit 1\n")
    (own_node.owner.bin / "bwrap").chmod(0o755)
    refusal = own_node.refusal("start", task="run: touch ran")
    assert "No permissions" in refusal["message"]
    assert "user namespaces" in refusal["message"]
    assert len(own_node.call("list")["clones"]) == 1

    assert "No permissions" in own_node.resume(clone, "run: touch ran", "failed")["reason"]
    assert not (own_node.workspace(clone["id"]) / "ran").exists()


def test_the_sandbox_dies_with_its_runner(own_node):
    own_node.register(mode=Mode.SANDBOXED)
    id = own_node.start("run: env -i HOME=$HOME setsid sleep 1001 & touch work; sleep 1002")
    until(lambda: own_node.running("sleep 1002") and (own_node.workspace(id) / "work").exists())
    own_node.kill_runner(id)
    until(lambda: not own_node.owner.processes(), "the sandbox to be gone")
    assert "work" in own_node.saved_files(own_node.reaches(id, "interrupted"))


def test_a_failed_check_names_a_hidden_path_to_the_owner_and_not_to_the_agent(own_node):
    hidden = own_node.owner.user_home / "hidden-file"
    hidden.touch()
    own_node.register(mode=Mode.SANDBOXED, check=f"cat {hidden}")
    clone = own_node.finish("run: echo 1 > a", "failed")
    assert "--readable" in clone["check"]["output"]
    told = own_node.store.messages(clone["id"], Delivery.DELIVERED)[-1].text
    assert "No such file" in told
    assert "--readable" not in told
