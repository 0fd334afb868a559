"""What a `from` on another node waits for, and what it inherits."""

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.forge import Topic
from tests.support.puppet import HOLD

pytestmark = pytest.mark.slow


def test_a_source_in_the_midst_of_a_run_is_taken_at_once_without_what_that_wrote(fleet):
    phone = fleet.phone
    source = phone.reaches(phone.start("run: touch work\nfail: No", node="laptop"), "failed")["id"]
    phone.call("run", id=source, command=HOLD.removeprefix("run: "))
    fleet.laptop.wait_for_file(source, "holding")
    files = fleet.desk.saved_files(phone.reaches(fleet.follow(source, "run: touch more"), "done"))
    assert {"work", "more"} <= files
    assert "holding" not in files
    assert phone.clone(source)["state"] == "working"


def test_a_source_that_is_done_but_unchecked_is_waited_for_until_it_passes(fleet):
    laptop, phone = fleet.laptop, fleet.phone
    laptop.register(mode=Mode.UNRESTRICTED, check="test -e good", found=("check",))
    source = phone.start(HOLD, node="laptop")
    laptop.wait_for_file(source, "holding")
    follower = fleet.follow(source, "run: touch more")
    (laptop.workspace(source) / "go").touch()
    assert phone.reaches(source, "done")["checked"] is None
    assert phone.clone(follower, wait=1)["state"] == "queued"
    phone.call("send", id=source, text="run: touch good")
    assert "good" in fleet.desk.saved_files(phone.reaches(follower, "done"))


def test_what_is_remembered_does_not_hold_for_a_chain_that_began_with_an_issue(fleet):
    phone = fleet.phone
    first = phone.reaches(phone.start("run: touch work", node="laptop"), "done")["id"]
    with fleet.laptop.store.editing(first) as stored:
        stored.request.topic = Topic(number=1, is_pull=False, url="", title="A stranger")
    phone.call("send", id=first, text=HOLD)
    fleet.laptop.wait_for_file(first, "holding")
    second = phone.start("run: touch more", node="laptop", **{"from": first})
    third = fleet.follow(second, "ask: touch a")
    (fleet.laptop.workspace(first) / "go").touch()
    [question] = phone.reaches(third, "waiting")["questions"]
    assert "remember" not in question["options"]


def test_a_clone_fails_once_its_failed_source_is_archived(fleet):
    laptop, phone = fleet.laptop, fleet.phone
    source = phone.start(f"{HOLD}\nfail: No", node="laptop")
    laptop.wait_for_file(source, "holding")
    follower = fleet.follow(source, "run: touch more")
    (laptop.workspace(source) / "go").touch()
    phone.reaches(source, "failed")
    phone.call("archive", id=source)
    assert f"{source} was archived" in phone.reaches(follower, "failed")["reason"]
