"""The file in which a clone moves: a tar archive of a git bundle, a manifest and a conversation.

The git bundle is nearly all of it, so git writes and reads that member where it lies. It carries
checksums of its own, so the file's digest covers only its end, and the members that follow it.
"""

import contextlib
import errno
import hashlib
import io
import os
import re
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path

from shadowclone_hub.base.data import Malformed, parsing
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import private
from shadowclone_hub.clones import sources
from shadowclone_hub.model.bundles import MOST_BUNDLE_BYTES
from shadowclone_hub.model.refusal import Code, Refusal

_GIT_BUNDLE = "work.bundle"
_CONVERSATION_FILE = re.compile(rf"{sources.CONVERSATION}/\w[\w.-]*", re.ASCII)
_PACK_CHECKSUM_BYTES = 32
_MOST_MEMBERS = 10_000
_MOST_MANIFEST_BYTES = 1024 * 1024


@contextlib.contextmanager
def create(path: Path) -> Iterator[io.BufferedRandom]:
    """Begin a bundle, to which the caller appends the git bundle. An error removes it."""
    try:
        with open(path, "w+b", opener=private) as file:
            file.write(bytes(tarfile.BLOCKSIZE))  # the place of the git bundle's header
            yield file
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def finish(file: io.BufferedRandom, packed: Path) -> str:
    """Close off the git bundle, add the files of `packed`, and return the digest."""
    header = tarfile.TarInfo(_GIT_BUNDLE)
    header.size = file.seek(0, os.SEEK_END) - tarfile.BLOCKSIZE
    file.write(bytes(-header.size % tarfile.BLOCKSIZE))
    members = [each for each in packed.rglob("*") if each.is_file() and not each.is_symlink()]
    with tarfile.TarFile(fileobj=file, mode="w") as archive:
        for member in sorted(members):
            _require_room(archive.offset + member.stat().st_size)
            archive.add(member, str(member.relative_to(packed)))
    file.seek(0)
    file.write(header.tobuf())
    return digest_of(file)


def digest_of(file: io.BufferedIOBase) -> str:
    """Return the digest by which a bundle is told from another, or from a damaged copy."""
    file.seek(0)
    header = tarfile.TarInfo.frombuf(file.read(tarfile.BLOCKSIZE), "utf-8", "strict")
    if header.name != _GIT_BUNDLE or not header.isfile() or header.size < 0:
        raise Malformed("no git bundle")
    file.seek(tarfile.BLOCKSIZE + header.size - _PACK_CHECKSUM_BYTES)
    return hashlib.file_digest(file, "sha256").hexdigest()


def unpack(path: Path, digest: str, packed: Path) -> tuple[sources.Manifest, int]:
    """Check a bundle, write its small files into `packed`, and cut it off after the git bundle.

    Returns the manifest, and where the git bundle begins. What remains is still the start of the
    bundle, so after a crash the transfer goes on from there.
    """
    (packed / sources.CONVERSATION).mkdir(mode=0o700, parents=True)
    try:
        with parsing(), path.open("rb") as file:
            if digest_of(file) != digest:
                raise Malformed("another digest")
        git_bundle = _write_small_members(path, packed)
        if (packed / sources.MANIFEST).stat().st_size > _MOST_MANIFEST_BYTES:
            raise Malformed("too large a manifest")
        with parsing():
            manifest = sources.read_manifest(packed)
    except (tarfile.TarError, OSError, RecursionError, Malformed) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise OwnerError("What came was damaged. `send` tries again.") from None
    os.truncate(path, git_bundle.offset_data + git_bundle.size)  # git takes no bytes after a pack
    return manifest, git_bundle.offset_data


def _require_room(size: int) -> None:
    if size > MOST_BUNDLE_BYTES - 2 * tarfile.RECORDSIZE:
        raise Refusal(
            Code.LIMIT,
            f"Its work and conversation are over {MOST_BUNDLE_BYTES >> 20} MiB, the limit. "
            "Publish it, and start from that branch.",
        )


def _write_small_members(path: Path, packed: Path) -> tarfile.TarInfo:
    """Write only plain files of the expected names, and return the git bundle, which is first."""
    room = MOST_BUNDLE_BYTES
    with parsing(), tarfile.open(path, "r:") as archive:
        for count, member in enumerate(archive, 1):
            room -= member.size
            if room < 0 or count > _MOST_MEMBERS:
                raise Malformed("too much")
            if count == 1:
                continue
            content = archive.extractfile(member) if member.isfile() else None
            if content is None or not _is_expected(member.name):
                raise Malformed("an unexpected member")
            with open(packed / member.name, "xb", opener=private) as file:
                shutil.copyfileobj(content, file)
        return archive.getmembers()[0]


def _is_expected(name: str) -> bool:
    return name == sources.MANIFEST or bool(_CONVERSATION_FILE.fullmatch(name))
