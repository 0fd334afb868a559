"""Takes out of a photo or a video where it was made, and leaves all else as it is. No I/O.

No pixel is decoded. The coordinates are overwritten where they lie, so each offset in the file
stays right, whatever its format.
"""

import re
import struct
import zlib
from itertools import islice

_PNG = b"\x89PNG\r\n\x1a\n"
# JPEG, GIF, WebP, TIFF and the raw formats made of it, JPEG XL, and HEIC, AVIF, MP4 or QuickTime.
_OTHER_MEDIA = re.compile(
    rb"\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|....(JXL |ftyp)", re.DOTALL
)
_EXIF = re.compile(rb"II\*\0|MM\0\*")
_MOST_EXIFS = 200  # a file has one for each picture in it
_GPS_TAG = 0x8825
_ENTRY_BYTES = 12
_MOST_GPS_ENTRIES = 64
_MOST_VALUE_BYTES = 1024
_BYTES_OF_TYPE = {3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8}  # any other has one
# XMP, as an attribute or an element, and a video's place as ISO 6709 writes it.
_WRITTEN = (
    re.compile(rb""":(?i:(?:gps(?:dest)?)?(?:lat|longt?|alt)itude)(?:=["']|>)([^"'<]{1,80})"""),
    re.compile(rb"([+-]\d\d\.\d{1,12}[+-]\d{3}\.\d{1,12}(?:[+-][\d.]{1,16})?)(?:CRS\w{1,16})?/"),
)
# The box of 3GPP, which ffmpeg writes into an MP4: a language, a name, a role and three numbers.
_LOCI = re.compile(rb"loci\0{4}..[^\0]{0,255}\0[\0-\2](.{12})", re.DOTALL)
_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_PACKED_METADATA = (b"Raw profile type ", b"XML:com.adobe.xmp\0")  # names of a PNG's texts


def without_place(data: bytes) -> bytes:
    """Return a file without the coordinates in its metadata. Any other file comes back equal."""
    if data.startswith(_PNG):
        return _png_without_place(data)
    return _overwritten(data) if _OTHER_MEDIA.match(data) else data


def _overwritten(data: bytes) -> bytes:
    file = bytearray(data)
    for exif in islice(_EXIF.finditer(data), _MOST_EXIFS):
        _empty_gps_table(memoryview(file)[exif.start() :])
    for pattern in _WRITTEN:
        for found in pattern.finditer(data):
            file[found.start(1) : found.end(1)] = found[1].translate(_ZEROS)
    for found in _LOCI.finditer(data):
        file[found.start(1) : found.end(1)] = bytes(len(found[1]))
    return bytes(file)


def _empty_gps_table(exif: memoryview) -> None:
    """Overwrite the GPS table of the Exif data that starts here, and the values that it names."""
    order = "<" if bytes(exif[:2]) == b"II" else ">"

    def entries(table: int) -> memoryview:
        (count,) = struct.unpack_from(f"{order}H", exif, table)
        return exif[table + 2 : table + 2 + count * _ENTRY_BYTES]

    try:
        first = bytes(entries(*struct.unpack_from(f"{order}I", exif, 4)))
        pointers = (struct.pack(f"{order}HHI", _GPS_TAG, kind, 1) for kind in (4, 13))
        pointer = max(map(first.find, pointers))
        if pointer < 0:
            return
        (table,) = struct.unpack_from(f"{order}I", first, pointer + 8)
        gps = entries(table)[: _MOST_GPS_ENTRIES * _ENTRY_BYTES]
        rows = list(struct.iter_unpack(f"{order}HHII", gps))
    except struct.error:
        return  # these bytes only looked like Exif
    spans = [(table, 2 + len(gps))]
    for _, kind, count, offset in rows:
        size = count * _BYTES_OF_TYPE.get(kind, 1)
        if 4 < size <= _MOST_VALUE_BYTES:  # a shorter value is in the table itself
            spans.append((offset, size))
    for offset, size in spans:
        span = exif[offset : offset + size]
        span[:] = bytes(len(span))


def _png_without_place(data: bytes) -> bytes:
    """Clean a PNG chunk by chunk, since each has a checksum. Compressed metadata goes whole."""
    kept = bytearray(_PNG)
    start = len(_PNG)
    while start < len(data):
        end = start + int.from_bytes(data[start : start + 4]) + 12
        chunk = data[start:end]
        kind, body = chunk[4:8], chunk[8:-4]
        if not kind.isalpha():  # what follows is no part of the picture
            end = len(data)
            chunk = data[start:]
        elif kind == b"eXIf" and (clean := _overwritten(body)) != body:
            chunk = chunk[:8] + clean + zlib.crc32(kind + clean).to_bytes(4)
        elif kind in (b"tEXt", b"zTXt", b"iTXt") and _may_name_a_place(body):
            chunk = b""
        kept += chunk
        start = end
    return bytes(kept)


def _may_name_a_place(text: bytes) -> bool:
    is_plain_xmp = text.startswith(b"XML:com.adobe.xmp\0\0\0\0")
    if text.startswith(_PACKED_METADATA) and not is_plain_xmp:
        return True
    return text.lower().startswith(b"exif:gps") or _WRITTEN[0].search(text) is not None
