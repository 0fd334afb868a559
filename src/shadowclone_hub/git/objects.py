"""Copying git objects by name, so that nothing comes along that was not asked for.

A *listing* is a file with one object's name on each line, since a history may have millions.
"""

import contextlib
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Self

import attrs
import trio

from shadowclone_hub.git.command import Git, lines, owners_git

MOST_PACKS = 16
REACHED = ("rev-list", "--objects", "--no-object-names")
# The index comes last, since git takes a pack for whole once it has one.
_PACK_PARTS = (".pack", ".promisor", ".rev", ".idx")
# git keeps the deltas that it finds between the listed objects, and looks for no others.
_QUICKLY = {"pack.window": "0", "pack.compression": "1"}
_TIGHTLY = {"pack.window": "10", "pack.compression": "1", "core.bigFileThreshold": "4m"}


@attrs.frozen
class DraftFolder:
    """A folder for listings and for files that are not whole yet."""

    folder: Path

    def new_file(self) -> Path:
        return self.folder / secrets.token_hex(8)

    def reading(self, git: Git, *objects: Path) -> Git:
        """git that finds objects in these folders only, and writes in none of them."""
        own = self.new_file()
        for name in ("info", "pack"):
            (own / name).mkdir(parents=True)
        (own / "info/alternates").write_bytes(lines(map(str, objects)))
        return git.given(GIT_OBJECT_DIRECTORY=str(own), GIT_GRAFT_FILE=str(own / "no-grafts"))

    async def output(self, git: Git, *arguments: str, stdin: bytes | Path = b"") -> Path:
        file = self.new_file()
        with file.open("wb") as sink, contextlib.ExitStack() as stack:
            source = stdin if isinstance(stdin, bytes) else stack.enter_context(stdin.open("rb"))
            await git(*arguments, stdin=source, stdout=sink)
        return file

    async def sift(self, git: Git, listing: Path, wanted: Callable[[list[bytes]], bool]) -> Path:
        """Those that are `wanted`, by their type and size or by the word `missing`."""
        facts = await self.output(git, "cat-file", "--batch-check", "--buffer", stdin=listing)
        sifted = self.new_file()

        def write() -> None:
            with facts.open("rb") as rows, sifted.open("wb") as sink:
                for name, *about in map(bytes.split, rows):
                    if wanted(about):
                        sink.write(name + b"\n")

        await trio.to_thread.run_sync(write)
        return sifted


@attrs.frozen
class Shelf:
    """A bare repository of ours with no refs: a store's, or a clone's side folder."""

    folder: Path
    git: Git

    @classmethod
    def at(cls, folder: Path, environ: Mapping[str, str]) -> Self:
        return cls(folder, owners_git(folder, environ).given(GIT_DIR=str(folder)))

    @property
    def objects(self) -> Path:
        return self.folder / "objects"

    @property
    def content(self) -> Path:
        """Of LFS files. git-lfs would make hard links to it if it were in `lfs/objects`."""
        return self.folder / "content"

    def packs(self) -> list[Path]:
        packs = sorted(self.objects.glob("pack/*.pack"))
        return [pack for pack in packs if pack.with_suffix(".idx").exists()]

    @contextlib.contextmanager
    def drafting(self) -> Iterator[DraftFolder]:
        """For one writer at a time, who clears away what a killed one left."""
        drafts = self.folder / "drafts"
        shutil.rmtree(drafts, ignore_errors=True)
        drafts.mkdir(parents=True, exist_ok=True)
        try:
            yield DraftFolder(Path(tempfile.mkdtemp(dir=drafts)))
        finally:
            shutil.rmtree(drafts, ignore_errors=True)

    async def lacking(self, draft: DraftFolder, listing: Path) -> Path:
        return await draft.sift(self.git, listing, lambda about: about == [b"missing"])

    async def take(
        self, draft: DraftFolder, source: Git, listing: Path, *, partial: bool
    ) -> list[Path]:
        """Add the listed objects, and return the new packs. `source` is from `draft.reading`."""
        if not listing.stat().st_size:
            return []
        made = Path(source.variables["GIT_OBJECT_DIRECTORY"], "pack")
        git = source.configured({**_QUICKLY, **source.options})
        with listing.open("rb") as names:
            await git("pack-objects", "-q", "--delta-base-offset", made / "pack", stdin=names)
        (self.objects / "pack").mkdir(parents=True, exist_ok=True)
        packs = list(made.glob("pack-*.pack"))
        for pack in packs:
            if partial:  # or gc and fsck would miss what the owner lacks too
                pack.with_suffix(".promisor").touch()
            for part in filter(Path.exists, map(pack.with_suffix, _PACK_PARTS)):
                part.replace(self.objects / "pack" / part.name)
        return [self.objects / "pack" / pack.name for pack in packs]

    async def combine_packs(self, draft: DraftFolder) -> None:
        """Make one of the small ones once there are many. Every object stays."""
        if len(packs := self.packs()) <= MOST_PACKS or not (small := _small_ones(packs)):
            return
        chosen = draft.new_file()
        (chosen / "pack").mkdir(parents=True)
        for part in (pack.with_suffix(suffix) for pack in small for suffix in (".pack", ".idx")):
            (chosen / "pack" / part.name).symlink_to(part)
        source = draft.reading(self.git, chosen).configured(_TIGHTLY)
        everything = ("--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
        listing = await draft.output(source, "cat-file", *everything)
        partial = any(pack.with_suffix(".promisor").exists() for pack in small)
        combined = await self.take(draft, source, listing, partial=partial)
        for pack in set(small).difference(combined):
            for suffix in reversed(_PACK_PARTS):
                pack.with_suffix(suffix).unlink(missing_ok=True)


def _small_ones(packs: list[Path]) -> list[Path]:
    """Each of the others is at least twice as large as all below it, so is seldom rewritten."""
    by_size = sorted((pack.stat().st_size, pack) for pack in packs)
    below = count = 0
    for number, (size, _) in enumerate(by_size, 1):
        if size < 2 * below:
            count = number
        below += size
    return [pack for _, pack in by_size[:count]]
