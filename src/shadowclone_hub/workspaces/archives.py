"""What a zip or gzip file holds. Packing a whole folder takes its .env along."""

import contextlib
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator

_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
SIGNATURES = (_GZIP, _ZIP)
MOST_PACKED_BYTES = 64 * 1024 * 1024
_MOST_UNPACKED_BYTES = 256 * 1024 * 1024
# zipfile unpacks the other methods without a bound on memory.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def unpacked(archive: bytes, chunk_bytes: int) -> Iterator[bytes]:
    """Yield an archive's content in chunks, as far as it can be read and up to a limit."""
    size = 0
    with contextlib.suppress(*_UNREADABLE):
        for chunk in _chunks(archive, chunk_bytes):
            yield chunk
            size += len(chunk)
            if size > _MOST_UNPACKED_BYTES:
                return


def _chunks(archive: bytes, chunk_bytes: int) -> Iterator[bytes]:
    if archive.startswith(_GZIP):
        with gzip.open(io.BytesIO(archive)) as stream:
            while chunk := stream.read(chunk_bytes):
                yield chunk
        return
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        for entry in files.infolist():
            if entry.compress_type in _METHODS:
                with files.open(entry) as member:
                    while chunk := member.read(chunk_bytes):
                        yield chunk
