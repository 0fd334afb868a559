"""How much of a file's Exif data is searched for a place, at each limit and past it."""

import struct

import pytest

from shadowclone_hub.clones.places import without_place

PLACE = b"48N2E"


def exif(entries=1, size=8):
    """Exif data whose last GPS entry names a value of `size` bytes."""
    start = b"II*\0" + struct.pack("<IHHHIIH", 8, 1, 0x8825, 4, 1, 22, entries)
    others = struct.pack("<HHII", 1, 1, 1, 0) * (entries - 1)
    return start + others + struct.pack("<HHII", 2, 1, size, 24 + 12 * entries) + PLACE.ljust(size)


@pytest.mark.parametrize(
    ("file_with", "limit"),
    [
        (lambda count: exif() * count, 200),
        (lambda count: exif(entries=count), 64),
        (lambda count: exif(size=count), 1024),
    ],
    ids=["pictures", "entries", "bytes of a value"],
)
def test_a_place_goes_up_to_the_limit(file_with, limit):
    assert PLACE not in without_place(file_with(limit))
    assert without_place(file_with(limit + 1)).count(PLACE) == 1
