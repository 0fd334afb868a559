"""Copying git objects by name, so that nothing comes along that was not asked for.

A *listing* is a file with one object's name on each line, since a history may have millions.
"""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Self

import attrs
import trio

from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.git.command import Git, lines, owners_git

MOST_PACKS = 16
REACHED = ("rev-list", "--objects", "--no-object-names")
# git's own defaults, `transfer.unpackLimit` and `gc.autoPackLimit`.
_FEWEST_PACKED_OBJECTS = 100
_MOST_OWNERS_PACKS = 50
_MOST_UNPACKED_BYTES = 4 * 1024 * 1024  # since unpacking compresses it all again
# The index comes last, since git takes a pack for whole once it has one.
_PACK_PARTS = (".pack", ".promisor", ".rev", ".idx")
# git keeps the deltas that it finds between the listed objects, and looks for no others.
_QUICKLY = {"pack.window": "0", "pack.compression": "1"}
_TIGHTLY = {"pack.window": "10", "pack.compression": "1", "core.bigFileThreshold": "4m"}


@attrs.frozen
class ScratchFolder:
    """A folder for listings and for files that are not whole yet."""

    folder: Path

    def new_file(self) -> Path:
        """Return a path in the folder that nothing has yet."""
        return self.folder / secrets.token_hex(8)

    def git_reading(self, git: Git, *objects: Path) -> Git:
        """Return a git that finds objects in these folders only, and writes in none of them."""
        own = self.new_file()
        for name in ("info", "pack"):
            (own / name).mkdir(parents=True)
        (own / "info/alternates").write_bytes(lines(map(str, objects)))
        return git.given(GIT_OBJECT_DIRECTORY=str(own), GIT_GRAFT_FILE=str(own / "no-grafts"))

    def folder_with(self, packs: Iterable[Path]) -> Path:
        """Return a new folder of objects that has only these packs."""
        folder = self.new_file()
        (folder / "pack").mkdir(parents=True)
        for pack in packs:
            for part in (pack.with_suffix(".pack"), pack.with_suffix(".idx")):
                (folder / "pack" / part.name).symlink_to(part)
        return folder

    async def output(self, git: Git, *arguments: str, stdin: bytes | Path = b"") -> Path:
        """Run git, and return a new file that holds its output."""
        file = self.new_file()
        with file.open("wb") as sink, contextlib.ExitStack() as stack:
            source = stdin if isinstance(stdin, bytes) else stack.enter_context(stdin.open("rb"))
            await git(*arguments, stdin=source, stdout=sink)
        return file

    async def select(self, git: Git, listing: Path, wanted: Callable[[list[bytes]], bool]) -> Path:
        """Return a listing of the objects that are `wanted`, which is given each one's type and
        size, or the word `missing`.
        """
        facts = await self.output(git, "cat-file", "--batch-check", "--buffer", stdin=listing)
        selected = self.new_file()

        def write() -> None:
            with facts.open("rb") as rows, selected.open("wb") as sink:
                for name, *about in map(bytes.split, rows):
                    if wanted(about):
                        sink.write(name + b"\n")

        await trio.to_thread.run_sync(write)
        return selected


@attrs.frozen
class BareRepository:
    """A bare repository of ours with no refs: a store's, or a clone's side folder."""

    folder: Path
    git: Git

    @classmethod
    def at(cls, folder: Path, environ: Mapping[str, str]) -> Self:
        """Describe the repository in this folder, which need not exist yet."""
        return cls(folder, owners_git(folder, environ).given(GIT_DIR=str(folder)))

    @property
    def objects(self) -> Path:
        """The folder of its git objects."""
        return self.folder / "objects"

    @property
    def lfs_content(self) -> Path:
        """The folder of its LFS files. git-lfs would make hard links to them in `lfs/objects`."""
        return self.folder / "content"

    def packs(self) -> list[Path]:
        """Return its packs that are whole."""
        packs = sorted(self.objects.glob("pack/*.pack"))
        return [pack for pack in packs if pack.with_suffix(".idx").exists()]

    @contextlib.contextmanager
    def scratch_folder(self) -> Iterator[ScratchFolder]:
        """Give the one writer a temporary folder, and clear away what a killed writer left."""
        drafts = self.folder / "drafts"
        with contextlib.suppress(OSError):
            remove_tree(drafts)
        drafts.mkdir(parents=True, exist_ok=True)
        try:
            yield ScratchFolder(Path(tempfile.mkdtemp(dir=drafts)))
        finally:
            with contextlib.suppress(OSError):  # the next writer tries again
                remove_tree(drafts)

    async def lacking(self, scratch: ScratchFolder, listing: Path) -> Path:
        """Return a listing of those listed objects that this repository does not have."""
        return await scratch.select(self.git, listing, lambda about: about == [b"missing"])

    async def add_objects(
        self, scratch: ScratchFolder, source: Git, listing: Path, *, partial: bool
    ) -> list[Path]:
        """Add the listed objects, and return the new packs. `source` is from `git_reading`."""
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

    async def combine_packs(self, scratch: ScratchFolder) -> None:
        """Combine the small packs into one, once there are many. Every object stays."""
        packs = self.packs()
        small = _small_ones(packs) if len(packs) > MOST_PACKS else []
        if not small:
            return
        source = scratch.git_reading(self.git, scratch.folder_with(small)).configured(_TIGHTLY)
        everything = ("--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
        listing = await scratch.output(source, "cat-file", *everything)
        partial = any(pack.with_suffix(".promisor").exists() for pack in small)
        combined = await self.add_objects(scratch, source, listing, partial=partial)
        for pack in set(small).difference(combined):
            for suffix in reversed(_PACK_PARTS):
                pack.with_suffix(suffix).unlink(missing_ok=True)


async def receive_pack(owner: Git, pack: IO[bytes]) -> None:
    """Check a pack's objects strictly, and store them in the owner's repository.

    The owner may never run a git there that tidies up, and each pack slows every command. So only
    a large pack stays one, and only while there are few.
    """
    count = int.from_bytes(os.pread(pack.fileno(), 4, 8))  # from its header
    is_large = count >= _FEWEST_PACKED_OBJECTS or pack.seek(0, os.SEEK_END) > _MOST_UNPACKED_BYTES
    pack.seek(0)
    if is_large and await _count_packs(owner) < _MOST_OWNERS_PACKS:
        await owner("index-pack", "--stdin", "--strict", stdin=pack)
    else:
        durably = {"core.fsync": "loose-object", "core.looseCompression": "1"}
        await owner.configured(durably)("unpack-objects", "-q", "--strict", stdin=pack)


async def _count_packs(git: Git) -> int:
    return len(list((await git.common_folder()).glob("objects/pack/*.pack")))


def _small_ones(packs: list[Path]) -> list[Path]:
    """Return the packs to combine. Each of the others is at least twice as large as all below it,
    and so is seldom rewritten.
    """
    by_size = sorted((pack.stat().st_size, pack) for pack in packs)
    below = 0
    count = 0
    for number, (size, _) in enumerate(by_size, 1):
        if size < 2 * below:
            count = number
        below += size
    return [pack for _, pack in by_size[:count]]
