"""A node that starts again without an agent on its PATH."""

import attrs
import pytest

from tests.support.puppet import HOLD, set_up_puppet
from tests.support.waiting import until


@pytest.fixture
def puppet(own_node):
    return own_node.owner.bin / "puppet"


def queued_without(own_node, puppet):
    own_node.configure(max_clones=0)
    id = own_node.start("say: Hello", agent="puppet")
    puppet.rename(puppet.with_name("away"))
    own_node.configure(max_clones=1)
    own_node.upkeep()
    return id


def test_the_queue_waits_and_goes_on_once_the_agent_is_back(own_node, puppet):
    id = queued_without(own_node, puppet)
    [listed] = own_node.call("list")["clones"]
    assert listed["state"] == "queued"
    assert "puppet is not on" in listed["reason"]
    puppet.with_name("away").rename(puppet)
    own_node.upkeep()
    own_node.reaches(id, "done")


def test_it_holds_up_no_other_agents_clone_and_can_be_handed_over(own_node, puppet):
    set_up_puppet(own_node.owner, name="other")
    other = own_node.context.registry.agent("other")
    own_node.context.registry.save_agent(attrs.evolve(other, command=("away",)))
    id = queued_without(own_node, puppet)
    own_node.finish("say: Hello", agent="other")
    assert own_node.clone(id)["state"] == "queued"
    own_node.call("send", id=id, agent="other")
    own_node.reaches(id, "done")


def test_an_errand_needs_no_agent(own_node, puppet):
    id = own_node.finish("say: Hello")["id"]
    puppet.unlink()
    own_node.register(check="true")
    own_node.call("run", id=id)
    assert own_node.reaches(id, "done")["run"]["exit"] == 0


def test_a_runner_from_before_the_restart_starts_no_clone_that_would_fail(own_node):
    owner = own_node.owner
    own_node.configure(max_clones=1)
    first = own_node.start(HOLD)
    second = own_node.start("say: Hello")
    own_node.wait_for_file(first, "holding")
    owner.env = owner.env | {"PATH": owner.env["PATH"].partition(":")[2]}
    owner.serve()
    (own_node.workspace(first) / "go").touch()
    until(lambda: own_node.store.clone(first).has_ended and not own_node.runners(), "its end")
    assert "puppet is not on" in owner.set_up("clone", "show", second)
    assert own_node.store.clone(second).state == "queued"
