"""All that concerns workspaces that 0.1.0 or 0.2.0 made, so that other files know one format.

- 0.2.0 kept three notes where there is now one, for checkpoints. 0.1.0 kept none.
- 0.1.0's sandbox left empty placeholder files, which are nobody's work.
- 0.1.0 copied all of the owner's objects into the workspace, and 0.2.0 made hard links to them in
  the side folder. The workspace should never have had most of those.
"""

import contextlib
from pathlib import Path
from typing import Any

import attrs
import trio

from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.git import lfs
from shadowclone_hub.git.command import Git, lines
from shadowclone_hub.git.objects import REACHED, BareRepository, ScratchFolder
from shadowclone_hub.workspaces.workspace import Layout, Workspace

NEW_LAYOUT = Layout(shares_objects=True)  # a layout that 0.1.0 stored lacks this field

_PLACEHOLDERS = (
    *(".bash_profile", ".bashrc", ".profile", ".zprofile", ".zshrc", ".ripgreprc"),
    *(".gitconfig", ".gitmodules", ".idea", ".vscode", ".mcp.json", ".claude"),
)
_DROPPED = "shed"  # the note that the owner's objects are gone
# Not only refs name work: so do a stash that a rebase put aside, a broken .git, and our notes.
_NAMES_IN = (
    "grep -rIhosE --exclude-dir=objects --exclude-dir=lfs --exclude-dir=modules "
    '"[0-9a-f]{40,64}" "$@"; test $? -le 2'
)
_COPY_IN_PLACE = 'for file; do cp "$file" "$file.copy" && mv -f "$file.copy" "$file" || exit; done'


def checkpoints_note(ws: Workspace) -> dict[str, Any]:
    """Build the note for checkpoints from 0.2.0's notes, for a workspace that has none yet.

    It writes nothing, since a view holds no lock. The first change to the note stores all of it,
    and the old notes are never read again.
    """
    note: dict[str, Any] = {"spans": ws.recall("times"), "setup_files": ws.recall("setup-files")}
    if check := ws.recall("check"):  # it was cut short
        note["checkpoint"] = {
            "id": check["mark"],
            "time": check["began"],
            "uncommitted": check["differing"],
        }
        note["setup_files"] = {path: note["setup_files"][path] for path in check["setup"]}
    return note


def without_placeholders(ws: Workspace, new_files: list[str]) -> list[str]:
    """Leave out the empty files with which 0.1.0's sandbox covered the names of settings."""
    if not _is_from_0_1_0(ws):
        return new_files
    return [path for path in new_files if not _is_placeholder(ws.path, path)]


def maker_of_ignored_files(ws: Workspace) -> str:
    """Say who made the ignored files that a view lists. 0.1.0 did not note when a setup ended."""
    return "the agent or the setup" if _is_from_0_1_0(ws) else "the agent"


def has_dropped_owners_objects(ws: Workspace, inside: str) -> bool:
    """Tell whether `drop_owners_objects` has run to its end."""
    return bool(ws.recall(_DROPPED, inside))


async def drop_owners_objects(ws: Workspace, inside: str) -> None:
    """Remove an old workspace's copies of the owner's objects and its hard links to them.

    What the work needs and the store lacks is copied first, so this can be repeated wherever it was
    cut short. No process of the clone runs, and the workspace already borrows from any store.
    """
    if has_dropped_owners_objects(ws, inside):
        return
    side, store = ws.side_and_store(inside)
    has_hard_links = any(side.objects.glob("[0-9a-fp]*/*"))
    is_a_copy = _is_from_0_1_0(ws) and not inside and ws.has_git()
    if has_hard_links or is_a_copy:
        git = ws.git(inside)
        if not ws.has_git(inside):
            git = attrs.evolve(git, folder=ws.path, variables={"GIT_DIR": str(side.folder)})
        with side.scratch_folder() as scratch:
            reached = await _reached(ws, inside, git, scratch)
            needed = await store.lacking(scratch, reached) if store.objects.exists() else reached
            await _unlink_lfs_content(ws, inside, git, scratch, reached)
            if is_a_copy:
                await _prune_full_copy(ws, needed)
            if has_hard_links:
                await _replace_hard_links(side, scratch, needed)
    ws.note(_DROPPED, {"done": True}, inside)


def _is_from_0_1_0(ws: Workspace) -> bool:
    return ws.layout is not None and not ws.layout.shares_objects


def _is_placeholder(root: Path, path: str) -> bool:
    with contextlib.suppress(OSError):
        return path.partition("/")[0] in _PLACEHOLDERS and (root / path).lstat().st_size == 0
    return False


async def _reached(ws: Workspace, inside: str, git: Git, scratch: ScratchFolder) -> Path:
    """List every object that the workspace's work may need, and return the listing."""
    places = (ws.path / inside / ".git", ws.side_of(inside) / "notes", ws.replaced)
    named = (await ws.run("sh", "-c", _NAMES_IN, "sh", *places)).decode().split()
    roots = lines({*named, ws.base.commit, ws.last_commit, *ws.ledger.offered})
    options = ("--ignore-missing", "--missing=allow-any", "--all", "--reflog", "--indexed-objects")
    return await scratch.output(git, *REACHED, *options, "--stdin", stdin=roots)


async def _unlink_lfs_content(
    ws: Workspace, inside: str, git: Git, scratch: ScratchFolder, reached: Path
) -> None:
    """Replace hard links to the owner's LFS content with copies of what the work points at."""
    side, store = ws.side_and_store(inside)
    linked = side.folder / "lfs/objects"
    if linked.exists():
        wanted = await lfs.pointed_at_by(scratch, git, reached)
        await lfs.copy_content(scratch, linked, [side.lfs_content, store.lfs_content], wanted)
    own = ws.path / inside / ".git/lfs/objects"
    if own.is_dir():
        each_hard_link = ("-type", "f", "-links", "+1", "-exec")
        await ws.run("find", own, *each_hard_link, "sh", "-c", _COPY_IN_PLACE, "sh", "{}", "+")
    await remove_folder(side.folder / "lfs")


async def _prune_full_copy(ws: Workspace, needed: Path) -> None:
    """Cut 0.1.0's copy of the owner's objects down to the `needed` ones."""
    objects = ws.path / ".git/objects"
    with needed.open("rb") as names:
        packs = await ws.git()("pack-objects", "-q", objects / "pack/pack", stdin=names)
    kept = ["alternates", *(f"pack-{name}.*" for name in packs.split())]
    but_those = [word for name in kept for word in ("!", "-name", name)]
    await ws.run("find", objects, "-type", "f", *but_those, "-delete")


async def _replace_hard_links(side: BareRepository, scratch: ScratchFolder, needed: Path) -> None:
    """Replace 0.2.0's hard links in the side folder with a pack of the `needed` objects."""
    listing = await scratch.select(side.git, needed, lambda about: about != [b"missing"])
    partial = any(side.objects.glob("pack/*.promisor"))
    packs = await side.add_objects(
        scratch, scratch.git_reading(side.git, side.objects), listing, partial=partial
    )
    kept = {"alternates", *(pack.stem for pack in packs)}

    def remove_the_rest() -> None:
        # Indexes first, so that git never finds one without its pack.
        for file in sorted(side.objects.glob("*/*"), key=lambda file: file.suffix != ".idx"):
            if file.stem not in kept:
                file.unlink()

    await trio.to_thread.run_sync(remove_the_rest)
