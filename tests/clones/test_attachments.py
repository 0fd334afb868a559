import base64
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub.clones.records import Delivery
from shadowclone_hub.model.calls import MOST_ATTACHMENTS

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(100))


@pytest.fixture
def id(desk):
    desk.configure(max_clones=0)
    return desk.start("A task")


def attach(desk, id, name, whole, start=0, end=None):
    data = base64.b64encode(whole[start:end]).decode()
    return desk.attempt("attach", id=id, name=name, data=data, offset=start, size=len(whole))


def last_message(desk, id):
    message = desk.store.messages(id, Delivery.PENDING)[-1]
    return message, [Path(path) for path in re.findall("Attached: (.*)", message.text)]


def test_parts_in_any_order_and_any_number_of_times_make_the_file(desk, id):
    @settings(max_examples=15)
    @given(st.permutations([0, 30, 60, 90, 30, 0]), st.uuids())
    def attach_and_send(offsets, request_id):
        for offset in offsets:
            attach(desk, id, "photo.png", PNG, offset, offset + 30)
        desk.call("send", id=id, text="Look", request_id=f"{request_id}{offsets}"[:150])
        message, [file] = last_message(desk, id)
        assert (file.read_bytes(), len(message.images)) == (PNG, 1)

    attach_and_send()


def test_another_file_of_the_same_name_replaces_one_that_was_not_sent(desk, id):
    attach(desk, id, "a.txt", b"one"), attach(desk, id, "a.txt", b"two")
    desk.call("send", id=id, text="First")
    message, [first] = last_message(desk, id)
    attach(desk, id, "a.txt", b"six")
    desk.call("send", id=id, text="Second")
    _, [second] = last_message(desk, id)
    assert (first.read_bytes(), second.read_bytes(), message.images) == (b"two", b"six", ())


def test_a_file_that_is_not_whole_is_dropped_by_name(desk, id):
    assert "30 of the file's 108 bytes" in attach(desk, id, "half.png", PNG, 0, 30)["notice"]
    assert "dropped: half.png" in desk.call("send", id=id, text="Look")["notice"]
    assert last_message(desk, id)[1] == []


def test_the_limit_of_attachments_at_and_just_past(desk, id):
    for number in range(MOST_ATTACHMENTS):
        assert "error" not in attach(desk, id, f"{number}.txt", b"x")
    assert attach(desk, id, "more.txt", b"x")["error"]["code"] == "limit"
    desk.call("send", id=id, text="Look")
    assert "error" not in attach(desk, id, "more.txt", b"x")


def test_the_agent_can_read_it_and_the_branch_never_has_it(desk):
    clone = desk.finish("say: Ready.")
    attach(desk, clone["id"], "notes.txt", b"the notes")
    folder = desk.owner.home.attachments(clone["id"])
    clone = desk.resume(clone, f"run: cat {folder}/*/notes.txt")
    assert "output: the notes" in desk.text(clone["id"], "log")
    assert desk.saved_files(clone) == {"README.md"}
