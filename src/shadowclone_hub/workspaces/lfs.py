"""Git LFS content. git-lfs itself is not asked, since it writes config and hooks where it runs."""

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from typing import IO

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.workspaces.git import Git, lines, revisions

CONFIG = {
    "filter.lfs.process": "git-lfs filter-process",
    "filter.lfs.required": "true",
    "lfs.repositoryformatversion": "0",
    "lfs.skipdownloaderrors": "true",  # what the owner lacks stays a pointer, as it is for them
    "lfs.storage": "lfs",
}
POINTER = re.compile(r"^version https://\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize ", re.M)
_POINTER_BYTES = range(100, 1025)


async def is_used(git: Git, commit: str) -> bool:
    pattern, files = r"^[^#].*[[:space:]]filter=lfs", ":(glob)**/.gitattributes"
    return await git.ask("grep", "-qE", pattern, commit, "--", files) is not None


def store_of(git_folder: Path, settings: Mapping[str, str]) -> Path:
    return git_folder / settings.get("lfs.storage", "lfs") / "objects"


async def owners_store(owner: Git) -> Path:
    return store_of(await owner.common_folder(), await owner.settings())


def place_of(store: Path, oid: str) -> Path:
    return store / oid[:2] / oid[2:4] / oid


async def pointed_at(git: Git, tips: Iterable[str], without: Iterable[str]) -> set[str]:
    """The content that these commits added."""
    options = ("--objects", "--no-object-names", "--stdin")
    objects = await git("rev-list", *options, stdin=revisions(tips, without))
    facts = await git("cat-file", "--batch-check", stdin=lines(objects.split()))
    small = [
        name
        for name, kind, size in map(str.split, facts.splitlines())
        if kind == "blob" and int(size) in _POINTER_BYTES
    ]
    return set(POINTER.findall(await git("cat-file", "--batch", stdin=lines(small))))


@contextlib.asynccontextmanager
async def arriving(store: Path, oid: str) -> AsyncIterator[IO[bytes]]:
    """A file to write the content into. It is kept only if it is what `oid` names."""
    target = place_of(store, oid)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".") as draft:
        yield draft
        draft.seek(0)
        digest = await trio.to_thread.run_sync(hashlib.file_digest, draft, "sha256")
        if digest.hexdigest() != oid:
            raise OwnerError(f"The LFS object {oid} is damaged or did not fit on the disk.")
        with contextlib.suppress(FileExistsError):
            os.link(draft.name, target)
