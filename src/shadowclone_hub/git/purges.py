"""Keeps from a new clone what the owner has taken out of their history.

Nothing leaves a store, since its clones may stand on any of it. So once it holds something that the
owner's branches and tags no longer reach, new clones get its next generation. That has hard links
to the packs and the LFS content that hold nothing of the kind, and is then filled like any store.
"""

from collections.abc import Mapping
from pathlib import Path

import attrs
import trio

from shadowclone_hub.git import lfs, store
from shadowclone_hub.git.command import GitError, revisions
from shadowclone_hub.git.copying import SHARED, Roots
from shadowclone_hub.git.objects import REACHED, BareRepository, ScratchFolder


@attrs.frozen
class _Part:
    """The part of a store for one repository or submodule, held against the owner's refs."""

    bare: BareRepository
    roots: Roots  # as the owner has them now
    unfit: set[Path]  # the packs and LFS files that hold something which those may not reach

    def link_into(self, shown: Path) -> None:
        """Give the next generation all of this part that is fit for it."""
        folder = shown / self.bare.folder.name
        self.roots.write(folder)
        packs = [pack for pack in self.bare.packs() if pack not in self.unfit]
        files = [file for pack in packs for file in pack.parent.glob(f"{pack.stem}.*")]
        files += set(self.bare.lfs_content.glob("*/*/*")) - self.unfit
        for file in files:
            link = folder / file.relative_to(self.bare.folder)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(file)


async def leave_purges_behind(
    symlink: Path, environ: Mapping[str, str], source: Path, tips: set[str]
) -> None:
    """Move a clone that has no workspace to a store that holds only what the owner's refs reach.

    `tips` are those of the owner's git folder `source`. No git runs unless a ref has moved, or
    there are submodules.
    """
    while True:
        async with store.adding_to(symlink):
            parts = []
            for folder in symlink.resolve().iterdir():
                if roots := Roots.read(folder):
                    owner = BareRepository.at(Path(roots.source), environ)
                    now = tips if owner.folder == source.resolve() else await _tips_of(owner)
                    bare = BareRepository.at(folder, environ)
                    unfit = await _unfit_files(bare, owner, set(roots.tips), now)
                    parts.append(_Part(bare, Roots(roots.source, sorted(now)), unfit))
            if not any(part.unfit for part in parts):
                for part in parts:  # so that the earlier tips are not looked at again
                    part.roots.write(part.bare.folder)
                return
            async with store.next_generation(symlink) as draft:
                for part in parts:
                    await trio.to_thread.run_sync(part.link_into, draft)


async def _tips_of(owner: BareRepository) -> set[str]:
    if not owner.objects.exists():
        return set()
    return {ref.object for ref in (await owner.git.refs(*SHARED)).values()}


async def _unfit_files(
    bare: BareRepository, owner: BareRepository, earlier: set[str], now: set[str]
) -> set[Path]:
    """Return the files that hold an object which `earlier` reach, and `now` may not."""
    if earlier <= now:
        return set()
    with bare.scratch_folder() as scratch:
        folders = filter(Path.exists, (bare.objects, owner.objects))
        # The owner's git knows where a shallow history ends.
        git = scratch.git_reading(owner.git if now else bare.git, *folders)
        walk = (*REACHED, "--ignore-missing", "--missing=allow-any", "--stdin")
        try:
            dropped = await scratch.output(git, *walk, stdin=revisions(earlier - now, now))
        except GitError:  # what cannot be examined is left behind
            return {*bare.packs(), *bare.lfs_content.glob("*/*/*")}
        if not dropped.stat().st_size:
            return set()
        unfit = {pack for pack in bare.packs() if await _holds_any(bare, scratch, pack, dropped)}
        if bare.lfs_content.exists():
            oids = await lfs.pointed_at_by(scratch, git, dropped)
            unfit |= set(filter(Path.exists, (lfs.place_of(bare.lfs_content, o) for o in oids)))
        return unfit


async def _holds_any(
    bare: BareRepository, scratch: ScratchFolder, pack: Path, listing: Path
) -> bool:
    git = scratch.git_reading(bare.git, scratch.folder_with([pack]))
    held = await scratch.select(git, listing, lambda about: about != [b"missing"])
    return held.stat().st_size > 0
