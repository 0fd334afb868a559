"""No attached photo or video tells the agent where it was made."""

import io
import random
import struct
from pathlib import Path

import pillow_heif
import pytest
from PIL import ExifTags, Image, PngImagePlugin
from PIL.TiffImagePlugin import IFDRational

from shadowclone_hub.clones.places import without_place
from shadowclone_hub.clones.records import Delivery
from tests.clones.talking.test_attachments import attach

SECONDS = 123456789
XMP = b'<x exif:GPSLatitude="48,51.4937N"><exif:GPSLongitude>2,17.6682E</exif:GPSLongitude></x>'
FORMATS = ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF"]


def photo(format, endian=">", **more):
    pillow_heif.register_heif_opener()
    facts = Image.Exif()
    facts.endian = endian
    facts[ExifTags.Base.Make] = "A camera"
    facts[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (48, 51, IFDRational(SECONDS, 10**7))}
    file = io.BytesIO()
    Image.new("RGB", (64, 64), "red").save(file, format, exif=facts.tobytes(), **more)
    return file.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data))


def has_place(data):
    return any(struct.pack(f"{order}I", SECONDS) in data for order in "<>")


@pytest.mark.parametrize("format", ["JPEG", "HEIF"])
def test_the_file_that_the_agent_gets_has_no_place(own_node, format):
    own_node.configure(max_clones=0)
    id = own_node.start("A task")
    attach(own_node, id, "photo", photo(format))
    assert not list(own_node.owner.home.attachments(id).rglob("*"))  # which a sandbox shows
    sent = own_node.call("send", id=id, text="Look")
    text = own_node.store.messages(id, Delivery.PENDING)[-1].text
    file = Path(text.partition("Attached: ")[2].splitlines()[0])
    assert not has_place(file.read_bytes())
    assert "photo" in sent["remark"]


@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize("format", FORMATS)
def test_only_the_place_goes(format, endian):
    before = photo(format, endian)
    after = without_place(before)
    assert has_place(before)
    assert not has_place(after)
    assert not opened(after).getexif().get_ifd(ExifTags.IFD.GPSInfo)
    assert opened(after).getexif()[ExifTags.Base.Make] == "A camera"
    assert opened(after).tobytes() == opened(before).tobytes()
    assert without_place(after) == after


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "HEIF"])
def test_a_place_in_xmp_goes(format):
    xmp = opened(without_place(photo(format, xmp=XMP))).info["xmp"]
    assert b"4937" not in xmp
    assert b"6682" not in xmp


@pytest.mark.parametrize("packed", [False, True])
def test_a_place_in_a_pngs_text_goes(packed):
    texts = PngImagePlugin.PngInfo()
    texts.add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=packed)
    texts.add_text("Title", "Kept")
    assert opened(without_place(photo("PNG", pnginfo=texts))).text == {"Title": "Kept"}


def test_a_videos_place_goes_and_a_texts_stays():
    place = b"+48.8582+002.2945+035.000/"
    start = b"\0\0\0\x14ftypqt  "
    assert without_place(start + place) == start + b"+00.0000+000.0000+000.000/"
    assert without_place(place + XMP) == place + XMP


def test_a_place_that_ffmpeg_wrote_into_an_mp4_goes():
    def video(*coordinates):
        numbers = struct.pack(">3i", *(int(each * 2**16) for each in coordinates))
        return b"\0\0\0\x0cftypisom\0\0\0\x23loci\0\0\0\0\x15\xc7\0\0" + numbers + b"earth\0\0"

    assert without_place(video(2.2945, 48.8582, 35)) == video(0, 0, 0)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_a_damaged_file_never_fails_or_grows(format):
    chance = random.Random(1)
    whole = photo(format)
    for _ in range(300):
        data = bytearray(whole[: chance.randrange(20, 400)])
        for _ in range(5):
            data[chance.randrange(8, len(data))] = chance.choice((0, 1, 255))
        assert len(without_place(bytes(data))) <= len(data)
