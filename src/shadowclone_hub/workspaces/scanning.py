"""Reads commits for secrets: their files, the names of those, their messages and LFS content."""

import hashlib
import io
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import IO

import attrs
import trio

from shadowclone_hub.git import lfs
from shadowclone_hub.git.command import Git, GitError, lines, revisions
from shadowclone_hub.model.secret_rule import is_plain, plain_pattern, shaped_like_keys, spellings
from shadowclone_hub.workspaces import archives
from shadowclone_hub.workspaces.differences import SNIFFED_BYTES, is_binary
from shadowclone_hub.workspaces.included_secrets import MOST_READ_BYTES, as_text

_BATCH_BYTES = 32 * 1024 * 1024
_CHUNK_BYTES = 4 * 1024 * 1024
_OVERLAP_BYTES = 64 * 1024  # so that no chunk's end cuts a secret in two
# That are looked up in one search. Further ones count as not held, which is the safe side.
_MOST_TEXTS = 1000


class Found(Enum):
    """The kinds of thing that a scan finds."""

    SECRET = auto()
    PLAIN_PASSWORD = auto()  # it may stand there by chance
    KEY_SHAPE = auto()
    PRIVATE_FILE = auto()  # a whole copy of a file that .worktreeinclude brought


@attrs.frozen
class Leak:
    """One thing that a scan found, and where."""

    what: Found
    text: str = attrs.field(repr=False)  # as it is spelt there; for a copy, the original's path
    object: str
    place: str  # in words: a path, or a commit's message


@attrs.frozen
class _Object:
    id: str
    kind: str
    size: int
    path: str

    @property
    def place(self) -> str:
        if self.kind == "commit":
            return f"the message of {self.id[:12]}"
        return self.path if self.kind == "blob" else f"a file's name in {self.path or '.'}/"


async def scan(
    git: Git,
    tip: str,
    without: Iterable[str],
    secrets: Collection[str],
    private_files: Mapping[str, str],
    spool: IO[bytes],
) -> list[Leak]:
    """Search the objects that only `tip` reaches for secrets and copies of private files.

    `spool` is an empty file to work in.
    """
    reader = _Reader(secrets, private_files, await lfs.owners_store(git))
    findings: list[Leak] = []
    for batch in _batches(await _objects(git, tip, without)):
        spool.seek(0)
        spool.truncate()
        await git("cat-file", "--batch=", stdin=lines(each.id for each in batch), stdout=spool)
        findings += await trio.to_thread.run_sync(reader.read_all, batch, spool)
    return findings


async def texts_held(git: Git, commits: Collection[str], texts: Iterable[str]) -> set[str]:
    """Return those of these texts that a file of one of the commits holds."""
    asked = sorted(set(texts))[:_MOST_TEXTS]
    if not (asked and commits):
        return set()
    options = ("--no-color", "--no-textconv", "--no-line-number", "--no-column", "-haoF", "-f-")
    try:
        matches = await git.ask("grep", *options, *commits, "--", stdin=lines(asked))
    except GitError:  # a partial clone may lack their files, and then all stays secret
        return set()
    found = "\n".join(set((matches or "").split("\n")))
    return {text for text in asked if text in found}


async def _objects(git: Git, tip: str, without: Iterable[str]) -> list[_Object]:
    listing = await git("rev-list", "--objects", "--stdin", stdin=revisions([tip], without))
    if not listing:
        return []
    shape = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(rest)"
    facts = await git("cat-file", shape, stdin=lines(listing.split("\n")))
    rows = (row.split(" ", 3) for row in facts.split("\n"))
    return [_Object(id, kind, int(size), path) for id, kind, size, path in rows]


def _batches(objects: list[_Object]) -> Iterator[list[_Object]]:
    """Group the objects, so that a long history takes no more disk than its largest file."""
    batch: list[_Object] = []
    size = 0
    for each in objects:
        if batch and size + each.size > _BATCH_BYTES:
            yield batch
            batch = []
            size = 0
        batch.append(each)
        size += each.size
    if batch:
        yield batch


class _Reader:
    """Searches the content of objects. It blocks."""

    def __init__(
        self, secrets: Collection[str], private_files: Mapping[str, str], lfs_store: Path
    ) -> None:
        self._plain = {each: plain_pattern(each) for each in secrets if is_plain(each)}
        self._spelt = {text for each in secrets if not is_plain(each) for text in spellings(each)}
        self._private_files = private_files
        self._lfs_store = lfs_store

    def read_all(self, batch: list[_Object], spool: IO[bytes]) -> list[Leak]:
        """Search a batch in `spool`, where git has put a line end before and after each object."""
        findings = []
        position = 0
        for each in batch:
            spool.seek(position + 1)
            found = set(self._read(spool, each.size))
            findings += [Leak(what, text, each.id, each.place) for what, text in found]
            position += each.size + 2
        return findings

    def _read(self, file: IO[bytes], size: int) -> Iterator[tuple[Found, str]]:
        """Search one object, and the LFS content that it points at."""
        if size > MOST_READ_BYTES:
            yield from self._read_in_chunks(file, size)
            return
        content = file.read(size)
        if self._private_files:
            yield from self._copy_of_private_file(hashlib.sha256(content).hexdigest())
        yield from self._read_in_chunks(io.BytesIO(content), size)
        pointer = lfs.POINTER.match(content[:1024].decode(errors="ignore"))
        if pointer is None:
            return
        stored = lfs.place_of(self._lfs_store, pointer[1])
        if stored.is_file():
            yield from self._copy_of_private_file(pointer[1])
            with stored.open("rb") as uploaded:
                yield from self._read_in_chunks(uploaded, stored.stat().st_size)

    def _copy_of_private_file(self, digest: str) -> Iterator[tuple[Found, str]]:
        if path := self._private_files.get(digest):
            yield Found.PRIVATE_FILE, path

    def _read_in_chunks(self, file: IO[bytes], size: int) -> Iterator[tuple[Found, str]]:
        """Search the next `size` bytes of a file, and what they hold if they are an archive."""
        start = file.tell()
        head = file.read(min(size, SNIFFED_BYTES))
        is_text = not is_binary(head)
        if not (is_text or self._spelt or self._plain):
            return
        file.seek(start)
        sizes = (min(size - offset, _CHUNK_BYTES) for offset in range(0, size, _CHUNK_BYTES))
        yield from self._search_all(map(file.read, sizes), for_shapes=is_text)
        if head.startswith(archives.SIGNATURES) and size <= archives.MOST_PACKED_BYTES:
            file.seek(start)
            chunks = archives.unpacked(file.read(size), _CHUNK_BYTES)
            yield from self._search_all(chunks, for_shapes=False)

    def _search_all(
        self, chunks: Iterable[bytes], *, for_shapes: bool
    ) -> Iterator[tuple[Found, str]]:
        overlap = b""
        for chunk in chunks:
            data = overlap + chunk
            if for_shapes or self._may_hold_secret(data):
                yield from self._search(as_text(data), for_shapes=for_shapes)
            overlap = chunk[-_OVERLAP_BYTES:]

    def _may_hold_secret(self, data: bytes) -> bool:
        """Search binary data as bytes, since decoding it costs ten times as much."""
        bare = data.replace(b"\0", b"")
        secrets = (*self._spelt, *self._plain)
        return any(not secret.isascii() or secret.encode() in bare for secret in secrets)

    def _search(self, text: str, *, for_shapes: bool) -> Iterator[tuple[Found, str]]:
        for secret in self._spelt:
            if secret in text:
                yield Found.SECRET, secret
        for password, pattern in self._plain.items():
            if password in text and pattern.search(text):
                yield Found.PLAIN_PASSWORD, password
        if not for_shapes:
            return
        for key in shaped_like_keys(text):
            if key not in self._spelt:
                yield Found.KEY_SHAPE, key
