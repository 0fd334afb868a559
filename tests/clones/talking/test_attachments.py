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
def id(own_node):
    own_node.configure(max_clones=0)
    return own_node.start("A task")


def attach(own_node, id, name, whole, start=0, end=None):
    data = base64.b64encode(whole[start:end]).decode()
    return own_node.attempt("attach", id=id, name=name, data=data, offset=start, size=len(whole))


def last_message(own_node, id):
    message = own_node.store.messages(id, Delivery.PENDING)[-1]
    return message, [Path(path) for path in re.findall("Attached: (.*)", message.text)]


def test_parts_in_any_order_and_any_number_of_times_make_the_file(own_node, id):
    @settings(max_examples=15)
    @given(st.permutations([0, 30, 60, 90, 30, 0]), st.uuids())
    def attach_and_send(offsets, request_id):
        for offset in offsets:
            attach(own_node, id, "photo.png", PNG, offset, offset + 30)
        own_node.call("send", id=id, text="Look", request_id=f"{request_id}{offsets}"[:150])
        message, [file] = last_message(own_node, id)
        assert file.read_bytes() == PNG
        assert len(message.images) == 1

    attach_and_send()


def test_another_file_of_the_same_name_replaces_one_that_was_not_sent(own_node, id):
    attach(own_node, id, "a.txt", b"one"), attach(own_node, id, "a.txt", b"two")
    own_node.call("send", id=id, text="First")
    message, [first] = last_message(own_node, id)
    attach(own_node, id, "a.txt", b"six")
    own_node.call("send", id=id, text="Second")
    _, [second] = last_message(own_node, id)
    assert first.read_bytes() == b"two"
    assert second.read_bytes() == b"six"
    assert message.images == ()


def test_a_file_that_is_not_whole_is_dropped_by_name(own_node, id):
    assert "30 of the file's 108 bytes" in attach(own_node, id, "half.png", PNG, 0, 30)["notice"]
    assert "half.png" in own_node.call("send", id=id, text="Look")["notice"]
    assert last_message(own_node, id)[1] == []


def test_the_limit_of_attachments_at_and_just_past(own_node, id):
    for number in range(MOST_ATTACHMENTS):
        assert "error" not in attach(own_node, id, f"{number}.txt", b"x")
    assert attach(own_node, id, "more.txt", b"x")["error"]["code"] == "limit"
    own_node.call("send", id=id, text="Look")
    assert "error" not in attach(own_node, id, "more.txt", b"x")


def test_the_agent_can_read_it_and_the_branch_never_has_it(own_node):
    clone = own_node.finish("say: Ready.")
    attach(own_node, clone["id"], "notes.txt", b"the notes")
    folder = own_node.owner.home.attachments(clone["id"])
    clone = own_node.resume(clone, f"run: cat {folder}/*/notes.txt")
    assert "output: the notes" in own_node.text(clone["id"], "log")
    assert own_node.saved_files(clone) == {"README.md"}
