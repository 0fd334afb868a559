"""Copying a workspace's commits into the owner's repository, whose git never looks inside."""

import os

from shadowclone_hub.git import lfs
from shadowclone_hub.git.command import PACK, revisions
from shadowclone_hub.git.objects import receive_pack
from shadowclone_hub.workspaces.workspace import Workspace


async def hand_over(ws: Workspace, tip: str, shared: set[str]) -> None:
    """Copy all that `tip` needs, given the `shared` commits that both sides have."""
    if tip in shared:
        return
    await _hand_over_lfs_content(ws, tip, shared)
    with ws.temporary_file() as pack:
        await ws.trees()(*PACK, stdin=revisions([tip], shared), stdout=pack)
        await receive_pack(ws.owner(), pack)


async def _hand_over_lfs_content(ws: Workspace, tip: str, shared: set[str]) -> None:
    """Copy the LFS content that the new commits point at."""
    stores = [ws.path / ".git/lfs/objects", *(bare.lfs_content for bare in ws.side_and_store())]
    if not any(map(os.path.lexists, stores)):
        return
    owners = await lfs.owners_store(ws.owner())
    for oid in await lfs.pointed_at(ws.git(), [tip], shared):
        places = (lfs.place_of(store, oid) for store in stores)
        sources = [place for place in places if place.is_file()]
        if sources and not lfs.place_of(owners, oid).exists():
            async with lfs.arriving(owners, oid) as draft:
                await ws.run("cat", sources[0], stdout=draft)
