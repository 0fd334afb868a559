"""A damaged picture reaches the agent as a JPEG, or as a file of which the owner is told."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub.clones.places import without_place
from shadowclone_hub.workspaces import needs_converting
from tests.clones.talking.test_attached_pictures import photo
from tests.clones.talking.test_attachments import attach, last_message
from tests.support.fuzzing import mangled


def test_any_damage_to_an_attached_picture(own_node):
    own_node.configure(max_clones=0)
    id = own_node.start("A task")
    numbers = itertools.count()

    @settings(max_examples=5)
    @given(st.one_of([mangled(photo(format)) for format in ("HEIF", "AVIF", "TIFF")]).filter(len))
    def check(data):
        assert "error" not in attach(own_node, id, "photo", data)
        sent = own_node.call("send", id=id, text=f"Look, {next(numbers)}")
        message, [file] = last_message(own_node, id)
        assert file.stat().st_size == len(data)
        assert message.images or "photo" in sent.get("remark", "") or not needs_converting(data)

    check()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF"])
def test_taking_the_place_out_of_a_damaged_picture_moves_no_byte(format):
    @settings(max_examples=40)
    @given(mangled(photo(format)))
    def check(data):
        clean = without_place(data)
        assert len(clean) == len(data)
        assert without_place(clean) == clean

    check()
