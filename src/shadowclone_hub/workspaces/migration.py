"""Taking from a workspace of 0.1.0 or 0.2.0 what it should never have had.

0.1.0 copied all of the owner's objects into the workspace, and 0.2.0 made hard links to them in
the side folder. What the work needs, and the store lacks, is copied before any of that is removed,
so this can be repeated wherever it was cut short.
"""

from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.git import lfs
from shadowclone_hub.git.command import Git, lines
from shadowclone_hub.git.objects import REACHED, DraftFolder, Shelf
from shadowclone_hub.workspaces.workspace import Workspace

_SHED = "shed"
# Not only refs name work: so do a stash that a rebase put aside, a broken .git, and our notes.
_NAMES_IN = (
    "grep -rIhosE --exclude-dir=objects --exclude-dir=lfs --exclude-dir=modules "
    '"[0-9a-f]{40,64}" "$@"; test $? -le 2'
)
_COPY_IN_PLACE = 'for file; do cp "$file" "$file.copy" && mv -f "$file.copy" "$file" || exit; done'


def has_shed(ws: Workspace, inside: str) -> bool:
    return bool(ws.recall(_SHED, inside))


async def shed(ws: Workspace, inside: str) -> None:
    """No process of the clone runs, and the workspace already borrows from any store."""
    if has_shed(ws, inside):
        return
    side, store = ws.shelves(inside)
    has_links = any(side.objects.glob("[0-9a-fp]*/*"))
    is_a_copy = ws.is_from_the_first_release and not inside and ws.has_git()
    if has_links or is_a_copy:
        git = ws.git(inside)
        if not ws.has_git(inside):
            git = attrs.evolve(git, folder=ws.path, variables={"GIT_DIR": str(side.folder)})
        with side.drafting() as draft:
            reached = await _reached(ws, inside, git, draft)
            needed = await store.lacking(draft, reached) if store.objects.exists() else reached
            await _shed_content(ws, inside, git, draft, reached)
            if is_a_copy:
                await _shed_copy(ws, needed)
            if has_links:
                await _shed_links(side, draft, needed)
    ws.note(_SHED, {"done": True}, inside)


async def _reached(ws: Workspace, inside: str, git: Git, draft: DraftFolder) -> Path:
    places = (ws.path / inside / ".git", ws.side_of(inside) / "notes", ws.replaced)
    named = (await ws.run("sh", "-c", _NAMES_IN, "sh", *places)).decode().split()
    roots = lines({*named, ws.base.commit, ws.last_commit, *ws.ledger.offered})
    options = ("--ignore-missing", "--missing=allow-any", "--all", "--reflog", "--indexed-objects")
    return await draft.output(git, *REACHED, *options, "--stdin", stdin=roots)


async def _shed_content(
    ws: Workspace, inside: str, git: Git, draft: DraftFolder, reached: Path
) -> None:
    side, store = ws.shelves(inside)
    if (linked := side.folder / "lfs/objects").exists():
        wanted = await lfs.pointed_at_by(draft, git, reached)
        await lfs.copy_content(draft, linked, [side.content, store.content], wanted)
    if (own := ws.path / inside / ".git/lfs/objects").is_dir():
        each_link = ("-type", "f", "-links", "+1", "-exec")
        await ws.run("find", own, *each_link, "sh", "-c", _COPY_IN_PLACE, "sh", "{}", "+")
    await remove_folder(side.folder / "lfs")


async def _shed_copy(ws: Workspace, needed: Path) -> None:
    objects = ws.path / ".git/objects"
    with needed.open("rb") as names:
        packs = await ws.git()("pack-objects", "-q", objects / "pack/pack", stdin=names)
    kept = ["alternates", *(f"pack-{name}.*" for name in packs.split())]
    but_those = [word for name in kept for word in ("!", "-name", name)]
    await ws.run("find", objects, "-type", "f", *but_those, "-delete")


async def _shed_links(side: Shelf, draft: DraftFolder, needed: Path) -> None:
    listing = await draft.sift(side.git, needed, lambda about: about != [b"missing"])
    partial = any(side.objects.glob("pack/*.promisor"))
    packs = await side.take(draft, draft.reading(side.git, side.objects), listing, partial=partial)
    kept = {"alternates", *(pack.stem for pack in packs)}

    def remove_the_rest() -> None:
        # Indexes first, so that git never finds one without its pack.
        for file in sorted(side.objects.glob("*/*"), key=lambda file: file.suffix != ".idx"):
            if file.stem not in kept:
                file.unlink()

    await trio.to_thread.run_sync(remove_the_rest)
