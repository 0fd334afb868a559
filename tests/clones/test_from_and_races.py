"""Clones that start from another's work, and several that start together."""

import pytest

from tests.support.puppet import HOLD, prompts, set_up_puppet


def test_a_fork_has_the_work_and_the_story_as_they_were_when_it_was_asked_for(desk):
    source = desk.finish("Paint it.\nrun: echo 1 > a\nsay: Painted.")
    desk.configure(max_clones=0)
    id = desk.start("run: cp a b", **{"from": source["id"]})
    desk.call("stop", id=id)
    desk.configure(max_clones=2)
    source = desk.resume(source, "run: echo 2 > a")

    fork = desk.resume({"id": id}, "say: Forked.")
    assert (fork["from"], fork["base"]) == (source["id"], source["base"])
    assert (fork["branch"], desk.saved(fork, "b")) == (f"shadowclone/{id}", "1")
    assert fork["changes"]["files"] == 2
    assert "Painted." in prompts(desk, id)[0]
    assert desk.clone(source["id"]) == source


def test_a_chain_waits_with_no_slot_until_its_source_is_done(desk):
    first = desk.start(f"{HOLD}\nrun: echo 1 > a\nfail: The sky fell")
    second = desk.start("run: cp a b", **{"from": first})
    third = desk.start("run: cp b c", **{"from": second})
    assert desk.call("list")["nodes"][0]["free_slots"] == 1
    desk.wait_for_file(first, "holding")
    (desk.workspace(first) / "go").touch()
    desk.reaches(first, "failed")
    waiting = desk.clone(second)
    assert (waiting["state"], first in waiting["reason"]) == ("queued", True)

    desk.call("send", id=first, text="say: Now it is done.")
    last = desk.reaches(third, "done")
    assert (desk.saved(last, "c"), "has gone on" in last["reason"]) == ("1", False)


def test_a_chained_race_shares_the_commit_at_which_its_source_was_done(desk):
    first = desk.start(f"{HOLD}\nrun: echo 1 > a\nsay: Wrote one.")
    race = desk.call("start", task="run: cp a b", agents=["puppet"] * 2, **{"from": first})
    desk.wait_for_file(first, "holding")
    desk.configure(max_clones=0)
    (desk.workspace(first) / "go").touch()
    desk.reaches(first, "done")
    desk.call("send", id=first, text="run: echo 2 > a\nsay: Wrote two.")
    # The source gets the slot first, as if the race had to wait behind other clones.
    desk.store.update(first, updated_at=desk.store.clone(first).created_at)
    desk.configure(max_clones=1)

    assert desk.saved(desk.reaches(first, "done"), "a") == "2"
    for entrant in race["clones"]:
        clone = desk.reaches(entrant["id"], "done")
        assert (desk.saved(clone, "b"), "has gone on" in clone["reason"]) == ("1", True)
        [prompt] = prompts(desk, clone["id"])
        assert ("Wrote one." in prompt, "Wrote two." in prompt) == (True, False)


def test_a_stopped_link_of_a_chain_stays_stopped_until_it_is_sent_more(desk):
    first = desk.start(HOLD)
    second = desk.start("run: cp holding b", **{"from": first})
    assert desk.call("stop", id=second)["clone"]["state"] == "stopped"
    assert "never got" in desk.refusal("start", task="More", **{"from": second})["message"]
    desk.wait_for_file(first, "holding")
    (desk.workspace(first) / "go").touch()
    desk.reaches(first, "done")
    assert "b" in desk.saved_files(desk.resume(desk.reaches(second, "stopped"), "say: After all."))


@pytest.mark.parametrize("source", ["aaaaaaaa", "last"])
def test_an_unknown_source_starts_nothing(desk, source):
    refusal = desk.refusal("start", task="More", **{"from": source})
    assert (refusal["code"], desk.call("list")["clones"]) == ("not_found", [])


def test_a_race_is_ranked_by_the_check_and_then_by_size(desk):
    habits = {"large": "seq 9 > ok", "wrong": "touch other", "small": "seq 1 > ok"}
    for name, command in habits.items():
        set_up_puppet(desk.owner, f"--always=run: {command}", name=name)
    desk.register(check="test -e ok")
    race = {"task": "A task", "agents": [*habits], "request_id": "race"}
    clones = desk.call("start", **race)["clones"]
    assert [clone["agent"] for clone in clones] == [*habits]
    [group] = {clone["group"] for clone in clones}

    for clone, state in zip(clones, ("done", "failed", "done"), strict=True):
        desk.reaches(clone["id"], state)
    repeat = desk.call("start", **race)
    assert (repeat["repeated"], [clone["rank"] for clone in repeat["clones"]]) == (True, [2, 3, 1])
    assert len(desk.call("list", search=group)["clones"]) == 3

    desk.configure(max_clones=0)
    sent = desk.call("send", id=clones[1]["id"], text="Again")
    assert [clone["rank"] for clone in sent["clones"]] == [None] * 3


def test_all_of_a_race_start_or_none(desk):
    desk.configure(daily_clones=2, max_clones=0)
    assert desk.refusal("start", task="A", agents=["puppet", "nobody"])["code"] == "not_found"
    assert desk.refusal("start", task="A", agents=["puppet"] * 3)["code"] == "limit"
    assert desk.call("list")["clones"] == []
    clones = desk.call("start", task="A", agents=["puppet:small", "puppet:large"])["clones"]
    assert [desk.store.clone(clone["id"]).model for clone in clones] == ["small", "large"]
