"""GitHub through whole clones: `issue`, `pull`, `publish`, `--follow` and `merged`.

The puppet obeys each `run:` line that reaches it, which shows here what was passed on.
"""

import shlex
import time
from types import SimpleNamespace

import attrs
import pytest
import trio

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.clones.states import Followed
from shadowclone_hub.node.triggers.following import (
    FOLLOW_FOR,
    LOOK_EVERY,
    MOST_CI_ROUNDS,
    MOST_ROUNDS,
)
from tests.support.clock import FakeClock
from tests.support.proposals import outside_and_inside
from tests.support.puppet import prompts, set_up_puppet
from tests.support.warnings import codes, warning_text

pytestmark = pytest.mark.programs

WORK = "run: echo one > work\nsay: I wrote one."
MORE = "run: echo more >> work"


@pytest.fixture
def github(github, own_node):
    own_node.register(publish=True)
    return github


@pytest.fixture
def followed(own_node, github):
    """The id of a published clone, and its draft."""
    own_node.register(publish=True, follow=True)
    id = own_node.finish(WORK)["id"]
    own_node.clock = FakeClock(utc_now())
    own_node.call("publish", id=id)
    return id, github.pull_requests[0]


def published_work(github, clone):
    return github.git("show", f"{clone['branch']}:work", exits=None)


def look(own_node, after=LOOK_EVERY):
    own_node.clock = FakeClock(max(own_node.clock(), utc_now()) + after)
    own_node.upkeep()


def one_round(own_node, id):
    """The prompts that the clone gets from one look, after which it is published if it worked."""
    before = len(prompts(own_node, id))
    look(own_node)
    own_node.reaches(id, "done")
    if prompts(own_node, id)[before:]:
        look(own_node)
    return prompts(own_node, id)[before:]


def test_publishing_is_off_until_the_owner_turns_it_on(own_node, github):
    own_node.register()
    (own_node.owner.user_home / ".config/gh/hosts.yml").unlink()
    clone = own_node.finish(WORK)
    publish = {"id": clone["id"], "request_id": "publish"}
    assert "--publish" in own_node.refusal("publish", **publish)["message"]
    assert published_work(github, clone) == ""
    own_node.register(publish=True)
    assert "gh auth login" in str(own_node.call("publish", **publish))
    assert published_work(github, clone) == "one"


def test_only_an_ended_clone_with_changes_is_published(own_node, github):
    before = github.refs()
    id = own_node.finish("ask: true", "waiting")["id"]
    assert "`answer`" in own_node.refusal("publish", id=id)["message"]
    own_node.call("stop", id=id)
    own_node.reaches(id, "stopped")
    assert "no change" in own_node.refusal("publish", id=id)["message"]
    assert github.refs() == before


def test_a_refused_publish_can_be_repeated_and_then_runs_once(own_node, github):
    clone = own_node.finish(WORK)
    pushes = own_node.owner.folder / "pushes"
    publish = {"id": clone["id"], "request_id": "publish"}
    hook = github.bare / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho Frozen; exit 1")
    hook.chmod(0o755)
    assert "Frozen" in own_node.refusal("publish", **publish)["message"]
    hook.unlink()
    hook = own_node.repository / ".git/hooks/pre-push"
    hook.write_text(f"#!/bin/sh\necho push >> {pushes}")
    hook.chmod(0o755)
    repeated = []

    async def try_again():
        repeated.append(
            (await own_node.node.call(own_node.parse("publish", **publish), "a test")).repeated
        )

    async def twice_at_once():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(try_again)
            nursery.start_soon(try_again)

    trio.run(twice_at_once)
    assert sorted(repeated) == [False, True]
    assert pushes.read_text() == "push\n"
    assert published_work(github, clone) == "one"


def test_an_issue_becomes_a_draft_that_is_updated_and_merged(own_node, github):
    set_up_puppet(own_node.owner, "--forgetful")
    own_node.register(publish=True, check="cat work")
    github.comment(github.open_issue("Count", WORK), "From one, please.")
    id = own_node.call("start", issue=1)["clone"]["id"]
    clone = own_node.reaches(id, "done")
    outside, inside = outside_and_inside(prompts(own_node, id)[0])
    assert clone["title"] == "Count"
    assert "Count" not in outside
    assert "From one" in inside
    assert own_node.call("start", issue=1)["clone"]["id"] == id

    first = own_node.call("publish", id=id)["clone"]
    clone = own_node.resume(clone, WORK.replace("one", "two"))
    assert "From one, please." in prompts(own_node, id)[-1]  # the recap has the issue too
    second = own_node.call("publish", id=id)["clone"]
    [draft] = github.pull_requests
    assert first["pull_request"] == second["pull_request"] == draft["html_url"]
    assert draft["title"] == "Count"
    assert draft["base"] == "main"
    assert draft["head"] == clone["branch"]
    assert "Closes #1." in draft["body"]
    assert "I wrote two." in draft["body"]
    assert (
        f"The check passed on {own_node.git('rev-parse', clone['branch'])[:12]}\n" in draft["body"]
    )
    assert published_work(github, clone) == "two"
    assert own_node.clone(id)["merged"] is False

    github.merge(draft)
    assert own_node.clone(id)["merged"]
    assert not own_node.resume(clone, MORE)["merged"]


def test_a_pull_starts_at_its_head_and_its_draft_goes_onto_its_branch(own_node, github):
    github.commit("feature", {"feature": "1"})
    own_node.git("fetch", "-q", "origin")
    head = github.commit("feature", {"feature": "2"})
    github.open_pull("A feature", "feature")
    clone = own_node.finish(WORK, pull=1)
    assert clone["base"]["commit"] == head
    assert own_node.saved(clone, "feature") == "2"
    assert clone["changes"]["files"] == 1
    assert clone["merged"] is False
    own_node.call("publish", id=clone["id"])
    assert github.pull_requests[-1]["base"] == "feature"
    assert own_node.resume(clone, MORE)["changes"]["files"] == 1


def test_a_forks_pull_runs_only_in_the_sandbox_and_after_the_setup(own_node, github):
    fork = github.fork("stranger")
    fork.commit("feature", {"theirs": "1"})
    github.open_pull("A feature", "feature", source=fork)
    assert "--mode sandboxed" in own_node.refusal("start", pull=1)["message"]

    own_node.register(mode=Mode.SANDBOXED, publish=True, setup="test ! -e theirs")
    clone = own_node.finish(WORK, pull=1)
    assert own_node.saved_files(clone) == {"README.md", "theirs", "work"}
    assert "someone else's fork" in str(own_node.call("publish", id=clone["id"]))

    own_node.register(mode=Mode.ASK)
    other = own_node.finish(WORK)
    for operation, arguments in [
        ("send", {"id": clone["id"], "text": MORE}),
        ("start", {"task": MORE, "from": clone["id"]}),
        ("start", {"task": MORE, "base": clone["branch"]}),
        ("send", {"id": other["id"], "base": clone["branch"]}),
    ]:
        assert "--mode sandboxed" in own_node.refusal(operation, **arguments)["message"]


def test_in_the_owners_fork_a_pull_is_fetched_and_published_upstream(own_node, github):
    upstream = github.become_a_fork()
    upstream.commit("feature", {"feature": "upstream's"})
    upstream.open_pull("A feature", "feature")
    github.commit("feature", {"feature": "another of that name"})
    own_node.git("fetch", "-q", "origin")
    clone = own_node.finish(WORK, pull=1)
    assert own_node.saved(clone, "feature") == "upstream's"
    assert clone["changes"]["files"] == 1
    assert not clone["behind"]
    url = own_node.call("publish", id=clone["id"])["clone"]["pull_request"]
    assert upstream.pull_requests[-1].items() >= {"html_url": url, "base": "feature"}.items()


def test_failed_ci_and_the_owners_review_go_to_the_clone_within_their_limits(
    own_node, github, followed
):
    id, draft = followed
    github.review_comment(draft, MORE, by="stranger")
    assert one_round(own_node, id) == []
    # As if all rounds but two were spent, and all but one of those for CI.
    following = own_node.store.clone(id).life.following
    following = attrs.evolve(following, rounds=MOST_ROUNDS - 2, ci_rounds=MOST_CI_ROUNDS - 1)
    own_node.store.apply(id, Followed(following))

    github.run_ci(draft, MORE)
    [prompt] = one_round(own_node, id)
    assert "CI failed" in prompt
    github.run_ci(draft, MORE)
    assert one_round(own_node, id) == []
    assert f"its {MOST_CI_ROUNDS} tries" in warning_text(own_node.clone(id), "ci_tries_spent")

    github.review_comment(draft, MORE)
    [prompt] = one_round(own_node, id)
    assert "The owner reviewed" in prompt
    github.review_comment(draft, MORE)
    assert one_round(own_node, id) == []
    assert f"after {MOST_ROUNDS} rounds" in warning_text(own_node.clone(id), "following_ended")
    assert published_work(github, own_node.clone(id)) == "one\nmore\nmore"
    assert github.pull_requests == [draft]


@pytest.mark.parametrize("end", ["a day", "stop", "archive", "--no-follow", "closed"])
def test_following_ends(own_node, github, followed, end):
    id, draft = followed
    if end == "a day":
        look(own_node, FOLLOW_FOR)
    elif end == "--no-follow":
        own_node.register(publish=True)
    elif end == "closed":
        draft["state"] = "closed"
    else:
        own_node.call(end, id=id)
    github.run_ci(draft, MORE)
    assert one_round(own_node, id) == []
    assert own_node.store.followed() == []


def test_a_stop_during_a_publish_or_its_failure_leaves_no_following(own_node, github):
    own_node.register(publish=True, follow=True)
    id = own_node.finish(WORK)["id"]
    hook = own_node.repository / ".git/hooks/pre-push"
    hook.write_text("#!/bin/sh\nexit 1")
    hook.chmod(0o755)
    own_node.refusal("publish", id=id)
    assert own_node.store.followed() == []

    stop = shlex.join([*map(str, own_node.owner.command), "clone", "stop", id])
    hook.write_text(f"#!/bin/sh\nSHADOWCLONE_HUB_HOME={own_node.owner.home.root} {stop}")
    assert own_node.call("publish", id=id)["clone"]["pull_request"]
    assert own_node.store.followed() == []


@pytest.mark.parametrize("flaw", ["the owner's edit", "an emptied check"])
def test_following_pushes_only_what_passed_the_owners_check(own_node, github, followed, flaw):
    id, draft = followed
    own_node.register(publish=True, follow=True, check="sh check.sh || true")
    github.run_ci(draft, MORE if flaw == "the owner's edit" else f"{MORE}; touch check.sh")
    look(own_node)
    own_node.reaches(id, "done")
    if flaw == "the owner's edit":
        (own_node.workspace(id) / "work").write_text("unchecked")
    look(own_node)
    clone = own_node.clone(id)
    assert published_work(github, clone) == "one"
    assert "following_held_up" in codes(clone)


def test_a_draft_that_is_closed_during_a_round_is_not_opened_again(own_node, github, followed):
    id, draft = followed
    github.run_ci(draft, MORE)
    look(own_node)
    draft["state"] = "closed"
    clone = own_node.reaches(id, "done")
    look(own_node)
    assert github.pull_requests == [draft]
    assert published_work(github, clone) == "one"


def test_at_a_rate_limit_no_clone_asks_github_until_it_is_over(
    own_node, github, followed, monkeypatch
):
    id, draft = followed
    own_node.call("publish", id=own_node.finish(MORE)["id"])
    github.run_ci(draft, MORE)
    github.site.faults["."] = 429, {"message": "Slow down"}, {"Retry-After": 600}
    github.site.requests.clear()
    look(own_node)
    look(own_node)
    own_node.clone(id)
    assert len(github.site.requests) == 1
    github.site.faults.clear()
    later = SimpleNamespace(monotonic=lambda: time.monotonic() + 600)
    monkeypatch.setattr("shadowclone_hub.forge.github.errors.time", later)
    look(own_node)
    clone = own_node.reaches(id, "done")
    assert own_node.saved(clone, "work") == "one\nmore"
    assert "following_held_up" not in codes(clone)
