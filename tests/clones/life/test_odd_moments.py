"""A clock that steps back, a source that is given up, and a file that comes twice."""

import base64
import re
from datetime import timedelta
from pathlib import Path

import pytest

from shadowclone_hub.base.clock import parse_time
from shadowclone_hub.clones.records import Delivery
from tests.support.puppet import HOLD


def interrupted(own_node):
    id = own_node.start(HOLD)
    own_node.wait_for_file(id, "holding")
    own_node.kill_runner(id)
    clone = own_node.reaches(id, "interrupted")
    own_node.configure(max_clones=0)
    return clone


def test_a_resume_comes_on_time_after_the_clock_steps_back(own_node):
    clone = interrupted(own_node)
    clock = own_node.at(clone["updated_at"])
    clock.advance(hours=-2)
    own_node.upkeep()
    clock.advance(seconds=29)
    own_node.upkeep()
    assert own_node.clone(clone["id"])["state"] == "interrupted"
    clock.advance(seconds=2)
    own_node.upkeep()
    assert own_node.clone(clone["id"])["state"] == "queued"


def test_a_limits_own_time_stays_when_the_clock_steps_back(own_node):
    clone = interrupted(own_node)
    resets_at = parse_time(clone["updated_at"]) + timedelta(hours=4)
    own_node.set_time(clone["id"], "resume_at", resets_at)
    own_node.at(clone["updated_at"]).advance(hours=-2)
    own_node.upkeep()
    assert parse_time(own_node.clone(clone["id"])["resume_at"]) == resets_at


def test_a_failed_publish_is_tried_again_after_the_clock_steps_back(own_node, origin):
    url = own_node.git("remote", "get-url", "origin")
    own_node.git("remote", "set-url", "--push", "origin", f"{url}-gone")
    clone = own_node.finish("run: touch work", publish=True)
    clock = own_node.at(clone["updated_at"])
    own_node.upkeep()
    assert "not_published" in [each["code"] for each in own_node.clone(clone["id"])["warnings"]]
    own_node.git("remote", "set-url", "--push", "origin", url)
    clock.advance(hours=-2)
    own_node.upkeep()
    assert clone["branch"] in own_node.git("ls-remote", "origin")


def test_a_clone_fails_once_its_failed_source_is_archived(own_node):
    source = own_node.start(f"{HOLD}\nfail: No")
    follower = own_node.start("say: Next", **{"from": source})
    own_node.wait_for_file(source, "holding")
    (own_node.workspace(source) / "go").touch()
    own_node.reaches(source, "failed")
    assert own_node.clone(follower)["state"] == "queued"
    own_node.call("archive", id=source)
    assert f"{source} was archived" in own_node.reaches(follower, "failed")["reason"]


def attach(own_node, id, whole, offsets):
    for offset in offsets:
        data = base64.b64encode(whole[offset : offset + 3]).decode()
        own_node.call("attach", id=id, name="a.txt", data=data, offset=offset, size=len(whole))


def sent_files(own_node, id):
    own_node.call("send", id=id, text="Look")
    text = own_node.store.messages(id, Delivery.PENDING)[-1].text
    return [Path(path).read_bytes() for path in re.findall("Attached: (.*)", text)]


@pytest.mark.parametrize("offsets", [(0, 3, 6), (6, 3, 0), (6, 0, 3)])
def test_of_a_file_that_is_attached_again_the_last_counts(own_node, offsets):
    own_node.configure(max_clones=0)
    id = own_node.start("A task")
    for whole in (b"aaabbbccc", b"aaabbbccc", b"aaaBBBccc", b"AAABBBCCC", b"AAAbbbCCC"):
        attach(own_node, id, whole, offsets)
    assert sent_files(own_node, id) == [b"AAAbbbCCC"]


def test_half_of_a_new_file_is_never_joined_to_the_old_one(own_node):
    own_node.configure(max_clones=0)
    id = own_node.start("A task")
    attach(own_node, id, b"aaabbbccc", (0, 3, 6, 0, 3, 6))
    attach(own_node, id, b"aaaBBBCCC", (0, 3))
    assert sent_files(own_node, id) == []
