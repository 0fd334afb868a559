"""Schedules whose firings start from a clone, an issue or a pull request."""

import pytest

from tests.clones.starting.test_schedules import listed, next_firing, schedule
from tests.support.puppet import prompts


def fired(node):
    return node.reaches(next_firing(node)["last_clone"], "done")


def test_each_firing_takes_its_sources_work_as_it_is_then(own_node):
    source = own_node.finish("run: echo one > work")
    schedule(own_node, task="run: cp work seen", **{"from": source["id"]})
    own_node.resume(source, "run: echo two > work")
    assert own_node.saved(fired(own_node), "seen") == "two"


def test_a_firing_that_adds_nothing_to_its_source_is_archived_by_the_next(own_node):
    source = own_node.finish("run: echo one > work")
    schedule(own_node, **{"from": source["id"]})
    first = fired(own_node)
    fired(own_node)
    assert own_node.clone(first["id"])["archived"]


def test_a_source_that_is_gone_holds_the_schedule_up(own_node):
    source = own_node.finish("say: Nothing.")
    schedule(own_node, **{"from": source["id"]})
    own_node.owner.set_up("clone", "delete", source["id"])
    assert next_firing(own_node)["held_up"] == "failed"
    assert source["id"] in listed(own_node)["reason"]


@pytest.mark.programs
def test_each_firing_reads_its_issue_anew(own_node, github):
    issue = github.open_issue("Count", "Count to one.")
    schedule(own_node, issue=1)
    github.comment(issue, "Now to two.")
    assert "Now to two." in prompts(own_node, fired(own_node)["id"])[0]


@pytest.mark.programs
def test_each_firing_starts_at_its_pulls_present_head(own_node, github):
    github.commit("feature", {"feature": "1"})
    github.open_pull("A feature", "feature")
    schedule(own_node, pull=1)
    head = github.commit("feature", {"feature": "2"})
    assert fired(own_node)["base"]["commit"] == head


def test_a_node_that_is_ending_fires_when_it_is_back_and_reports_no_failure(own_node):
    schedule(own_node)
    own_node.configure(is_ending=True)
    assert next_firing(own_node)["held_up"] is None
    own_node.configure(is_ending=False, max_clones=0)
    own_node.upkeep()
    assert listed(own_node)["last_clone"]
