"""A night of schedules with a real agent, and the one call that tells of it in the morning."""

import functools
import json

import pytest

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.schema import open_clones_database
from tests.support.agents import set_up_agent
from tests.support.github import FakeGitHub
from tests.support.model import Run, Say
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import until

pytestmark = pytest.mark.programs


@pytest.fixture
def github(owner, model):
    set_up_agent(owner, "claude", model)
    repository = owner.repository()
    with FakeGitHub(owner, repository) as origin:
        origin.sign_in_gh()
        owner.set_up("repo", "add", repository, "--check", "test -f a", "--publish")
        yield origin


@pytest.fixture
def phone(owner, github, ntfy):
    owner.serve()
    with connect(owner.url) as http:
        yield sign_in(http, owner.pairing_code())


def test_one_publishes_one_stays_quiet_and_one_meets_the_budget(owner, model, github, ntfy, phone):
    read = functools.partial(phone.result, "shadowclone_sessions")

    def schedule(title, *steps):
        task = f"{title}. {model.script(*steps)}"
        arguments = {"when": "0 3 1 1 *", "title": title, "task": task, "publish": True}
        return phone.result("shadowclone_clone", operation="schedule", **arguments)["schedule"][
            "id"
        ]

    def make_due(*ids):
        with open_clones_database(owner.home) as db, db.transaction():
            for id in ids:
                db.run("UPDATE schedules SET next_at = ? WHERE id = ?", utc_now(), id)

    def both_are_done():
        states = [clone["state"] for clone in read(operation="list")["clones"]]
        return states == ["done", "done"]

    useful = schedule("Add a", Run("touch a"), Say("I added a."))
    quiet = schedule("Fix typos", Say("There are no typos."))
    costly = schedule("Rewrite it all")
    make_due(useful, quiet)
    until(both_are_done, "two clones to be done")
    ntfy.wait_for(": done")
    owner.set_up("config", "set", "daily-usd", "$0.000001")
    make_due(costly)
    ntfy.wait_for("held up")

    morning = read(operation="list", since="12h")
    clones = {clone["schedule"]: clone for clone in morning["clones"]}
    [draft] = github.pull_requests
    assert clones[useful]["checked"] == "passed"
    assert clones[useful]["pull_request"] == draft["html_url"]
    assert clones[quiet]["outcome"] == "There are no typos."
    assert [each["held_up"] for each in morning["schedules"]] == [None, None, "daily_usd"]
    assert len(json.dumps(morning)) < 5000
    endings = [push["title"].split()[-1] for push in ntfy.pushes()]
    assert endings == ["approved", "made", "made", "made", "done", "up"]
    assert draft["html_url"] in json.dumps(ntfy.wait_for(": done"))
