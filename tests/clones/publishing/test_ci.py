"""CI as the owner sees it in `get`, and a push that comes too late for a merge."""

import pytest

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.clones.ci import FRESH_FOR
from shadowclone_hub.node.triggers.following import LOOK_EVERY
from tests.support.clock import FakeClock
from tests.support.warnings import codes

pytestmark = pytest.mark.programs


def published(own_node, github, **options):
    own_node.register(publish=True, **options)
    clone = own_node.finish("run: echo one > work")
    assert clone["ci"] is None
    own_node.clock = FakeClock(utc_now())
    own_node.call("publish", id=clone["id"])
    return clone, github.pull_requests[0]


def later(own_node, clone, after=FRESH_FOR):
    own_node.clock = FakeClock(own_node.clock() + after)
    return own_node.clone(clone["id"])


def test_get_has_the_ci_of_the_present_commit_and_asks_sparingly(own_node, github):
    clone, draft = published(own_node, github)
    github.run_ci(draft)
    assert later(own_node, clone)["ci"] == {"state": "failed", "failing": ["tests"]}
    github.site.requests.clear()
    github.site.quota_spent = 0
    own_node.clone(clone["id"])
    assert not [each for each in github.site.requests if "runs" in each]
    later(own_node, clone)
    assert github.site.quota_spent == 0

    github.run_ci(draft, passed=True)
    assert later(own_node, clone)["ci"] == {"state": "passed", "failing": []}
    own_node.resume(clone, "run: echo two > work")
    assert own_node.clone(clone["id"])["ci"]["state"] == "none"


def test_a_silent_github_is_not_taken_for_a_result(own_node, github):
    clone, _ = published(own_node, github)
    github.site.faults["."] = 502, "Bad gateway"
    assert later(own_node, clone)["ci"]["state"] == "unknown"


def test_no_minutes_warn_the_owner_and_cost_no_turn(own_node, github):
    clone, draft = published(own_node, github, follow=True)
    github.run_out_of_minutes(draft)
    own_node.clock = FakeClock(utc_now() + LOOK_EVERY)
    own_node.upkeep()
    [listed] = own_node.call("list")["clones"]
    assert codes(listed) == ["ci_blocked"]
    assert own_node.clone(clone["id"])["messages"] == []
    github.run_ci(draft, passed=True)
    assert codes(later(own_node, clone)) == []


def test_a_push_that_comes_too_late_for_the_merge_is_not_merged(own_node, github):
    clone, draft = published(own_node, github)
    first = github.head_of(draft)
    own_node.resume(clone, "run: echo two > late")
    own_node.call("publish", id=clone["id"])
    last = github.head_of(draft)
    branch = f"refs/heads/{draft['head']}"
    github.git("update-ref", branch, first)
    github.merge(draft)
    github.git("update-ref", branch, last)
    assert not own_node.clone(clone["id"])["merged"]
    own_node.call("publish", id=clone["id"])
    assert github.git("show", f"{github.pull_requests[1]['head']}:late") == "two"


def test_work_that_was_edited_on_github_before_its_merge_is_merged(own_node, github):
    clone, draft = published(own_node, github)
    github.commit(draft["head"], {"work": "a suggestion"})
    github.merge(draft)
    assert own_node.clone(clone["id"])["merged"]
