"""A picture in a format that no model reads reaches the agent as a JPEG."""

import io

import pillow_heif
import pytest
from PIL import ExifTags, Image

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.clones.records import Delivery
from tests.clones.talking.test_attachments import attach
from tests.support.programs import program


def photo(format):
    """A red picture that a camera took on its side, and that knows where."""
    pillow_heif.register_heif_opener()
    facts = Image.Exif()
    facts[ExifTags.Base.Orientation] = 6
    facts[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    file = io.BytesIO()
    Image.new("RGB", (120, 80), "red").save(file, format, exif=facts.tobytes())
    return file.getvalue()


def send_with(own_node, data, name="IMG_0001.HEIC"):
    own_node.configure(max_clones=0)
    id = own_node.start("A task")
    attached = attach(own_node, id, name, data)
    sent = own_node.call("send", id=id, text="Look")
    images = own_node.store.messages(id, Delivery.PENDING)[-1].images
    return attached, sent, [Image.open(own_node.owner.home.attachments(id) / i) for i in images]


@pytest.mark.programs
def test_an_iphones_photo_arrives_upright_and_without_its_place(own_node):
    program("bwrap")
    own_node.register(mode=Mode.SANDBOXED)
    _, sent, [picture] = send_with(own_node, photo("HEIF"))
    assert picture.format == "JPEG"
    assert picture.size == (80, 120)
    assert picture.getpixel((40, 60))[0] > 240
    assert not picture.getexif()
    id = sent["clone"]["id"]
    [path] = own_node.call("get", id=id)["clone"]["messages"][-1]["pictures"]
    shown = own_node.call("get", id=id, view="file", path=path)["image"]
    assert shown["height"] == 120


@pytest.mark.parametrize("format", ["AVIF", "TIFF", "BMP"])
def test_other_formats_are_known_by_their_bytes(own_node, format):
    _, _, [picture] = send_with(own_node, photo(format), "photo.jpg")
    assert picture.format == "JPEG"


def test_a_damaged_photo_goes_as_a_file_and_is_named(own_node):
    attached, sent, pictures = send_with(own_node, photo("HEIF")[:100])
    assert pictures == []
    assert "cannot be read" in attached["remark"]
    assert "IMG_0001.HEIC" in sent["remark"]
