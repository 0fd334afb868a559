"""Copying what a clone may read of the owner's repository, with its LFS content.

What branches and tags reach goes to the shared store. A commit that only this clone is given goes
to its side folder. Nothing is linked, so no write to a copy can reach the owner's files.
"""

import json
from collections.abc import Collection
from pathlib import Path

import attrs

from shadowclone_hub.base.files import digest, put
from shadowclone_hub.git import lfs
from shadowclone_hub.git.command import Git, GitError, revisions
from shadowclone_hub.git.objects import REACHED, DraftFolder, Shelf

_TRIES = 3


@attrs.frozen
class Original:
    """The owner's repository, or one of its submodules."""

    git: Git
    folder: Path  # its git folder
    content: Path  # of its LFS files
    partial: bool


@attrs.frozen
class _Copied:
    """What a store was last filled with. It only spares work, so losing it does no harm."""

    state: str = ""
    tips: list[str] = attrs.Factory(list)
    awaited: list[str] = attrs.Factory(list)  # LFS content that the owner had not fetched


async def fill_store(store: Shelf, original: Original, tips: set[str]) -> None:
    """The caller holds the store's lock."""
    note = store.folder / "copied"
    extent = _extent(original)  # read first, since the owner may fetch meanwhile
    before = _recall(note)
    if before.state != _state(store, extent):
        before = _Copied()
    awaited = set(before.awaited)
    with store.drafting() as draft:
        if new := tips.difference(before.tips):
            awaited |= await _copy(store, draft, original, new, before.tips)
        awaited = await lfs.copy_content(draft, original.content, [store.content], awaited)
    after = _Copied(_state(store, extent), sorted(tips), sorted(awaited))
    if after != before:
        put(note, json.dumps(attrs.asdict(after)).encode())


async def fill_side(
    side: Shelf, store: Shelf, original: Original, commits: set[str], stored: set[str]
) -> None:
    """Add those of `commits` that the owner still has. The store has all that `stored` reach."""
    if not (commits := await original.git.present(commits - stored)):
        return
    with side.drafting() as draft:
        wanted = await _copy(side, draft, original, commits, stored)
        await lfs.copy_content(draft, original.content, [side.content, store.content], wanted)


async def _copy(
    shelf: Shelf, draft: DraftFolder, original: Original, tips: set[str], without: Collection[str]
) -> set[str]:
    """Returns the LFS content that the objects point at."""
    # The shelf is read too, since the owner's gc may have taken some of `without`.
    folders = (original.folder / "objects", shelf.objects)
    walk = (*REACHED, *["--missing=allow-any"] * original.partial, "--stdin")
    tries = 0
    while True:
        source = draft.reading(original.git, *folders)
        try:
            reached = await draft.output(source, *walk, stdin=revisions(tips, without))
            if not reached.stat().st_size:
                return set()
            lacking = await shelf.lacking(draft, reached)
            await shelf.take(draft, source, lacking, partial=original.partial)
            break
        except GitError as error:  # the owner's gc can remove a pack that git was about to read
            tries += 1
            if not error.said or tries == _TRIES:
                raise
    await shelf.combine_packs(draft)
    return await lfs.pointed_at_by(draft, source, reached) if original.content.exists() else set()


def _extent(original: Original) -> str:
    """It changes when the owner may have gained more of a history that was copied before."""
    shallow = original.folder / "shallow"
    cuts = shallow.read_bytes() if shallow.exists() else b""
    fetched = sorted(file.name for file in original.folder.glob("objects/pack/*.promisor"))
    return f"{cuts!r} {fetched} {original.content.exists()}"


def _state(store: Shelf, extent: str) -> str:
    return digest(f"{extent} {[pack.name for pack in store.packs()]}")


def _recall(note: Path) -> _Copied:
    try:
        return _Copied(**json.loads(note.read_bytes()))
    except (FileNotFoundError, ValueError):
        return _Copied()
