"""Copying what a clone may read of the owner's repository, with its LFS content.

What branches and tags reach goes to the shared store. A commit that only this clone is given goes
to its side folder. Nothing is linked, so no write to a copy can reach the owner's files.
"""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Self

import attrs

from shadowclone_hub.base.files import digest, put, replace_file
from shadowclone_hub.git import lfs
from shadowclone_hub.git.command import Git, GitError, revisions
from shadowclone_hub.git.objects import REACHED, BareRepository, ScratchFolder

SHARED = ("refs/heads", "refs/remotes", "refs/tags")
_TRIES = 3


@attrs.frozen
class OwnersRepository:
    """The owner's repository, or one of its submodules."""

    git: Git
    folder: Path  # its git folder
    lfs_content: Path
    partial: bool


@attrs.frozen
class _Copied:
    """What a store was last filled with. It only spares work, so losing it does no harm."""

    state: str = ""
    tips: list[str] = attrs.Factory(list)
    awaited: list[str] = attrs.Factory(list)  # LFS content that the owner had not fetched


@attrs.frozen
class Roots:
    """Tips that reach all that a store holds. They are noted before anything is copied."""

    source: str  # the owner's git folder
    tips: list[str]

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Read the note in a store's repository, if it was ever filled."""
        try:
            return cls(**json.loads((folder / "roots").read_bytes()))
        except FileNotFoundError:
            return None

    def write(self, folder: Path) -> None:
        """Make this the note in a store's repository, unless it is."""
        if self != self.read(folder):
            folder.mkdir(parents=True, exist_ok=True)
            replace_file(folder / "roots", json.dumps(attrs.asdict(self)).encode(), private=True)


async def fill_store(store: BareRepository, owners: OwnersRepository, tips: set[str]) -> None:
    """Copy into the store what `tips` reach and it lacks. The caller holds the store's lock."""
    note = store.folder / "copied"
    extent = _extent(owners)  # read first, since the owner may fetch meanwhile
    before = _recall(note)
    if before.state != _state(store, extent):
        before = _Copied()
    awaited = set(before.awaited)
    with store.scratch_folder() as scratch:
        if new := tips.difference(before.tips):
            earlier = Roots.read(store.folder)
            roots = tips.union(earlier.tips if earlier else ())
            Roots(str(owners.folder.resolve()), sorted(roots)).write(store.folder)
            awaited |= await _copy(store, scratch, owners, new, before.tips)
        awaited = await lfs.copy_content(scratch, owners.lfs_content, [store.lfs_content], awaited)
    after = _Copied(_state(store, extent), sorted(tips), sorted(awaited))
    if after != before:
        put(note, json.dumps(attrs.asdict(after)).encode())


async def fill_side(
    side: BareRepository,
    store: BareRepository,
    owners: OwnersRepository,
    commits: set[str],
    stored: set[str],
) -> None:
    """Copy into the side folder those of `commits` that the owner still has.

    The store already has all that `stored` reach.
    """
    commits = await owners.git.present(commits - stored)
    if not commits:
        return
    with side.scratch_folder() as scratch:
        wanted = await _copy(side, scratch, owners, commits, stored)
        await lfs.copy_content(
            scratch, owners.lfs_content, [side.lfs_content, store.lfs_content], wanted
        )


async def _copy(
    target: BareRepository,
    scratch: ScratchFolder,
    owners: OwnersRepository,
    tips: set[str],
    without: Collection[str],
) -> set[str]:
    """Copy the objects that only `tips` reach, and return the LFS content that they point at."""
    # The target is read too, since the owner's gc may have taken some of `without`.
    folders = (owners.folder / "objects", target.objects)
    walk = [*REACHED, "--stdin"]
    if owners.partial:
        walk.append("--missing=allow-any")
    tries = 0
    while True:
        source = scratch.git_reading(owners.git, *folders)
        try:
            reached = await scratch.output(source, *walk, stdin=revisions(tips, without))
            if not reached.stat().st_size:
                return set()
            lacking = await target.lacking(scratch, reached)
            await target.add_objects(scratch, source, lacking, partial=owners.partial)
            break
        except GitError as error:  # the owner's gc can remove a pack that git was about to read
            tries += 1
            if not error.said or tries == _TRIES:
                raise
    await target.combine_packs(scratch)
    return (
        await lfs.pointed_at_by(scratch, source, reached) if owners.lfs_content.exists() else set()
    )


def _extent(owners: OwnersRepository) -> str:
    """Return a text that changes when the owner may have gained more of an old history."""
    shallow = owners.folder / "shallow"
    cuts = shallow.read_bytes() if shallow.exists() else b""
    fetched = sorted(file.name for file in owners.folder.glob("objects/pack/*.promisor"))
    return f"{cuts!r} {fetched} {owners.lfs_content.exists()}"


def _state(store: BareRepository, extent: str) -> str:
    """Return a hash that changes whenever the note of what was copied may no longer hold."""
    return digest(f"{extent} {[pack.name for pack in store.packs()]}")


def _recall(note: Path) -> _Copied:
    """Read the note of what was copied, or return an empty one."""
    try:
        return _Copied(**json.loads(note.read_bytes()))
    except (FileNotFoundError, ValueError):
        return _Copied()
