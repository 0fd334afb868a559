"""`publish` on a start, and the budget."""

import json

import pytest

from shadowclone_hub import forge
from shadowclone_hub.base.clock import format_time, utc_now
from shadowclone_hub.clones.budget import note_cost
from shadowclone_hub.node.triggers.publishing import RETRY_AFTER
from tests.support.github import FakeGitHub
from tests.support.waiting import until
from tests.support.warnings import codes

WORK = "run: echo one > a"


def costing(usd):
    update = {"sessionUpdate": "usage_update", "cost": {"currency": "USD", "amount": usd}}
    message = {"jsonrpc": "2.0", "method": "session/update", "params": {"update": update}}
    return f"raw: {json.dumps(message).encode()!r}"


def after_upkeep(node, clone):
    node.wait_for_runners()
    node.upkeep()
    return node.clone(clone["id"])


def test_the_first_work_that_is_done_is_published_and_no_later_work(own_node, origin):
    clone = after_upkeep(own_node, own_node.finish("say: Which file?", publish=True))
    assert codes(clone) == ["no_change"]

    clone = own_node.resume(clone, WORK)
    assert clone["publish_due"]
    assert not after_upkeep(own_node, clone)["publish_due"]
    after_upkeep(own_node, own_node.resume(clone, "run: echo two > a"))
    assert origin.git("show", f"{clone['branch']}:a") == "one"


@pytest.mark.parametrize(
    "task",
    [
        "run: echo true > check.sh; echo one > a",
        "run: echo ghp_$(echo a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8) > a",
    ],
    ids=["changes the check", "needs confirming"],
)
def test_work_that_needs_the_owner_is_named_and_stays(own_node, origin, task):
    own_node.owner.commit(own_node.repository, {"check.sh": "test -f a\n"})
    own_node.git("push", "-q")
    own_node.register(publish=True, check="sh check.sh", mode="unrestricted")
    clone = after_upkeep(own_node, own_node.finish(task, publish=True))
    assert "not_published" in codes(clone)
    assert origin.branches() == ["main"]


def test_a_stop_cancels_it(own_node, origin):
    clone = own_node.finish(WORK, publish=True)
    own_node.call("stop", id=clone["id"])
    after_upkeep(own_node, clone)
    assert origin.branches() == ["main"]


def test_an_origin_that_was_away_gets_it_later(own_node, origin):
    clone = own_node.finish(WORK, publish=True)
    away = origin.path.rename(origin.path.with_name("away"))
    assert "not_published" in codes(after_upkeep(own_node, clone))
    away.rename(origin.path)
    own_node.at(format_time(utc_now() + RETRY_AFTER[0]))
    assert "not_published" not in codes(after_upkeep(own_node, clone))
    assert clone["branch"] in origin.branches()


@pytest.mark.parametrize(("check", "published"), [("true", 1), (None, 0)])
def test_only_a_races_winner_is_published(own_node, origin, check, published):
    own_node.register(publish=True, check=check, mode="unrestricted")
    race = own_node.call("start", task=WORK, agents="puppet:a,puppet:b", publish=True)["clones"]
    for clone in race:
        own_node.reaches(clone["id"], "done")
    race = [after_upkeep(own_node, clone) for clone in race]
    assert set(origin.branches()) == {"main", *(c["branch"] for c in race if c["rank"] == 1)}
    assert len(origin.branches()) == 1 + published
    assert all(("not_published" in codes(clone)) != published for clone in race)


@pytest.mark.programs
def test_a_kill_between_the_push_and_the_pull_request_loses_neither(own_node, monkeypatch):
    async def die(*_):
        raise SystemExit

    with FakeGitHub(own_node.owner, own_node.repository) as github:
        github.sign_in_gh()
        own_node.register(publish=True)
        clone = own_node.finish(WORK, publish=True)
        with monkeypatch.context() as patch:
            patch.setattr(forge, "open_or_update_draft", die)
            with pytest.raises(SystemExit):
                after_upkeep(own_node, clone)
        after_upkeep(own_node, clone)
        [draft] = github.pull_requests
        assert after_upkeep(own_node, clone)["pull_request"] == draft["html_url"]


def test_no_turn_begins_for_a_day_once_the_reported_cost_has_passed_the_limit(own_node):
    own_node.configure(daily_usd=1)
    first = own_node.finish(costing(0.75))
    second = own_node.finish(costing(0.5))
    assert own_node.refusal("send", id=first["id"], text="more")["code"] == "limit"
    own_node.call("send", id=first["id"], title="A title begins no turn")
    own_node.wait_for_runners()
    assert own_node.store.forget(own_node.store.clone(second["id"]))
    assert own_node.refusal("start", task="more")["code"] == "limit"

    own_node.at(format_time(utc_now())).advance(days=1)
    own_node.configure(max_clones=0)  # since a runner would keep the real clock
    own_node.start("more")


def test_a_turn_that_the_limit_cannot_count_is_named(own_node):
    own_node.configure(daily_usd=1)
    priced = own_node.finish(costing(0.25), kind="question")
    assert priced["warnings"] == []
    unpriced = own_node.finish("say: Hello", kind="question")
    assert [each["code"] for each in unpriced["warnings"]] == ["cost_unknown"]


def test_a_resume_waits_for_the_budget(own_node):
    clone = own_node.finish("fail: usage limit", state="limited")
    own_node.set_time(clone["id"], "resume_at", utc_now())
    note_cost(own_node.store, 2)
    own_node.configure(daily_usd=1)
    waiting = after_upkeep(own_node, clone)
    assert waiting["state"] == "queued"
    assert "daily-usd" in waiting["reason"]
    own_node.configure(daily_usd=None)
    own_node.reaches(clone["id"], "done")


def test_a_message_that_waited_for_its_turn_waits_for_the_budget_too(own_node):
    own_node.configure(daily_usd=1)
    id = own_node.start(f"run: touch holding; until [ -e go ]; do sleep .05; done\n{costing(2)}")
    own_node.wait_for_file(id, "holding")
    own_node.call("send", id=id, text="run: touch second")
    (own_node.workspace(id) / "go").touch()
    until(lambda: own_node.clone(id)["state"] == "queued", "it to be queued again")
    assert not (own_node.workspace(id) / "second").exists()
    own_node.configure(daily_usd=5)
    assert "second" in own_node.saved_files(own_node.reaches(id, "done"))


def test_the_way_to_turn_publishing_on_names_the_registered_subfolder(own_node):
    own_node.owner.commit(own_node.repository, {"web/index.html": ""})
    own_node.register(folder="web")
    refusal = own_node.refusal("start", task="A task", publish=True)
    assert f"repo add {own_node.repository}/web --publish" in refusal["message"]
