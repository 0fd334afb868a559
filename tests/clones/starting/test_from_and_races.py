"""Clones that start from another's work, and several that start together."""

import pytest

from tests.support.puppet import HOLD, prompts, set_up_puppet
from tests.support.warnings import codes, warning_text


def test_a_fork_has_the_work_and_the_story_as_they_were_when_it_was_asked_for(own_node):
    source = own_node.finish("Paint it.\nrun: echo 1 > a\nsay: Painted.")
    own_node.configure(max_clones=0)
    id = own_node.start("run: cp a b", **{"from": source["id"]})
    own_node.call("stop", id=id)
    own_node.configure(max_clones=2)
    source = own_node.resume(source, "run: echo 2 > a")

    fork = own_node.resume({"id": id}, "say: Forked.")
    assert fork["from"] == source["id"]
    assert fork["base"] == source["base"]
    assert fork["branch"] == f"shadowclone/{id}"
    assert own_node.saved(fork, "b") == "1"
    assert fork["changes"]["files"] == 2
    assert "Painted." in prompts(own_node, id)[0]
    assert own_node.clone(source["id"]) == source


def test_a_chain_waits_with_no_slot_until_its_source_is_done(own_node):
    first = own_node.start(f"{HOLD}\nrun: echo 1 > a\nfail: The sky fell")
    second = own_node.start("run: cp a b", **{"from": first})
    third = own_node.start("run: cp b c", **{"from": second})
    assert own_node.call("list")["nodes"][0]["free_slots"] == 1
    own_node.wait_for_file(first, "holding")
    (own_node.workspace(first) / "go").touch()
    own_node.reaches(first, "failed")
    waiting = own_node.clone(second)
    assert waiting["state"] == "queued"
    assert first in waiting["reason"]

    own_node.call("send", id=first, text="say: Now it is done.")
    last = own_node.reaches(third, "done")
    assert own_node.saved(last, "c") == "1"
    assert "recap" not in codes(last)


def test_a_chained_race_shares_the_commit_at_which_its_source_was_done(own_node):
    first = own_node.start(f"{HOLD}\nrun: echo 1 > a\nsay: Wrote one.")
    race = own_node.call("start", task="run: cp a b", agents=["puppet"] * 2, **{"from": first})
    own_node.wait_for_file(first, "holding")
    own_node.configure(max_clones=0)
    (own_node.workspace(first) / "go").touch()
    own_node.reaches(first, "done")
    own_node.call("send", id=first, text="run: echo 2 > a\nsay: Wrote two.")
    # The source gets the slot first, as if the race had to wait behind other clones.
    own_node.set_time(first, "updated_at", own_node.store.clone(first).request.created_at)
    own_node.configure(max_clones=1)

    assert own_node.saved(own_node.reaches(first, "done"), "a") == "2"
    for entrant in race["clones"]:
        clone = own_node.reaches(entrant["id"], "done")
        assert own_node.saved(clone, "b") == "1"
        assert first in warning_text(clone, "recap")
        [prompt] = prompts(own_node, clone["id"])
        assert "Wrote one." in prompt
        assert "Wrote two." not in prompt


def test_a_stopped_link_of_a_chain_stays_stopped_until_it_is_sent_more(own_node):
    first = own_node.start(HOLD)
    second = own_node.start("run: cp holding b", **{"from": first})
    assert own_node.call("stop", id=second)["clone"]["state"] == "stopped"
    assert "never got" in own_node.refusal("start", task="More", **{"from": second})["message"]
    own_node.wait_for_file(first, "holding")
    (own_node.workspace(first) / "go").touch()
    own_node.reaches(first, "done")
    assert "b" in own_node.saved_files(
        own_node.resume(own_node.reaches(second, "stopped"), "say: After all.")
    )


@pytest.mark.parametrize("source", ["aaaaaaaa", "last"])
def test_an_unknown_source_starts_nothing(own_node, source):
    refusal = own_node.refusal("start", task="More", **{"from": source})
    assert refusal["code"] == "not_found"
    assert own_node.call("list")["clones"] == []


def test_a_race_is_ranked_by_the_check_and_then_by_size(own_node):
    habits = {"large": "seq 9 > ok", "wrong": "touch other", "small": "seq 1 > ok"}
    for name, command in habits.items():
        set_up_puppet(own_node.owner, f"--always=run: {command}", name=name)
    own_node.register(check="test -e ok")
    race = {"task": "A task", "agents": [*habits], "request_id": "race"}
    clones = own_node.call("start", **race)["clones"]
    assert [clone["agent"] for clone in clones] == [*habits]
    [group] = {clone["group"] for clone in clones}

    for clone, state in zip(clones, ("done", "failed", "done"), strict=True):
        own_node.reaches(clone["id"], state)
    repeat = own_node.call("start", **race)
    assert repeat["repeated"] is True
    assert [clone["rank"] for clone in repeat["clones"]] == [2, 3, 1]
    assert len(own_node.call("list", search=group)["clones"]) == 3

    own_node.configure(max_clones=0)
    sent = own_node.call("send", id=clones[1]["id"], text="Again")
    assert [clone["rank"] for clone in sent["clones"]] == [None] * 3


def test_all_of_a_race_start_or_none(own_node):
    own_node.configure(daily_clones=2, max_clones=0)
    assert own_node.refusal("start", task="A", agents=["puppet", "nobody"])["code"] == "not_found"
    assert own_node.refusal("start", task="A", agents=["puppet"] * 3)["code"] == "limit"
    assert own_node.call("list")["clones"] == []
    clones = own_node.call("start", task="A", agents=["puppet:small", "puppet:large"])["clones"]
    assert [own_node.store.clone(clone["id"]).request.model for clone in clones] == [
        "small",
        "large",
    ]
