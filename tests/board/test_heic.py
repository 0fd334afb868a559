"""A photo that the browser cannot read, but the node can."""

import pytest

from tests.clones.talking.test_attached_pictures import photo

pytestmark = pytest.mark.programs


def test_a_heic_photo_goes_to_the_node_as_it_is(chat, machine):
    machine.stage("abcd1234", "A task")
    chat.show("abcd1234")
    chat.pick("IMG_0001.HEIC", photo("HEIF"), "image/heic")
    chat.main.locator(".thumbnail").wait_for()
    chat.tap("Send")
    chat.shows("Message sent.")
    assert machine.effects[0].data == photo("HEIF")
