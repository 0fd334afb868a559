"""Work that only a workspace holds, because no single branch can carry it."""

import os
from collections.abc import Sequence

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices
from shadowclone_hub.git.command import GITLINK
from shadowclone_hub.workspaces.checkpoints.authorship import open_checkpoint
from shadowclone_hub.workspaces.mirrored_refs import GIVEN
from shadowclone_hub.workspaces.private_files import PrivateFileFilter
from shadowclone_hub.workspaces.snapshot import own_index, snapshot_of
from shadowclone_hub.workspaces.unfinished import unfinished_operation
from shadowclone_hub.workspaces.workspace import Workspace, in_one_sandbox

_LOOK_SECONDS = 300


@in_one_sandbox
async def unsaved(ws: Workspace) -> str | None:
    """Say why the workspace must be kept, or return None if its branch has all the work.

    It looks afresh, since the owner may have worked there.
    """
    if not ws.exists:
        return None
    if not ws.has_git():
        return "Its workspace is kept, because its .git is gone. `send` makes that again."
    if open_checkpoint(ws):
        return "Its workspace is kept, because its check was cut short. `send` undoes that."
    cause = f"It took over {_LOOK_SECONDS} s."
    with trio.move_on_after(_LOOK_SECONDS):
        try:
            return describe([*await _not_on_the_branch(ws), *await find_leftovers(ws)])
        except OwnerError as error:
            cause = str(error)
    return f"Its workspace is kept, because git cannot compare it with its branch. {cause}"


def describe(leftovers: Sequence[str]) -> str | None:
    """Make one sentence of the phrases for what only the workspace holds, if there are any."""
    if not leftovers:
        return None
    return f"Its workspace is kept, because only it holds: {'; '.join(leftovers)}."


async def find_leftovers(ws: Workspace) -> list[str]:
    """Return a phrase for each thing in the workspace that a branch cannot carry."""
    return [*await states_of_git(ws), *await work_beside_the_branch(ws)]


async def states_of_git(ws: Workspace) -> list[str]:
    """Name what keeps the workspace, and need be no work that the branch lacks."""
    found = []
    if operation := unfinished_operation(ws):
        found.append(f"an unfinished {operation}")
    if os.path.lexists(ws.path / ".git/worktrees"):
        worktrees = await ws.git()("worktree", "list", "--porcelain")
        if "\n\nworktree " in worktrees:
            found.append("a second worktree")
    if any(os.path.lexists(old / ".git/objects") for old in ws.replaced.glob("*")):
        found.append(f"a .git that was broken or replaced (now in {ws.replaced})")
    return found


async def work_beside_the_branch(ws: Workspace) -> list[str]:
    """Name the side branches, stashes, nested repositories and submodules that hold work."""
    git = ws.git()
    head, stash = await git.resolve(["HEAD^{commit}", "refs/stash"])
    found = []
    if names := await _side_refs(ws, ""):
        found.append(f"the side branch or tag {choices(names)[:300]}")
    if stash:
        found.append("a stash")
    folders = await git.paths("ls-tree", "-rd", head or ws.last_commit)
    found += await trio.to_thread.run_sync(_nested, ws, folders)
    for path in ws.submodules:
        if os.path.lexists(ws.path / path / ".git") and await _has_work(ws, path):
            found.append(f"work in the submodule {path}")
    return found


async def _not_on_the_branch(ws: Workspace) -> list[str]:
    """Return a phrase for each kind of commit or file that the saved commit lacks."""
    saved = ws.last_commit
    git = ws.git()
    if await ws.owner().commit_of(saved) is None:
        return [f"its work, which {ws.repository} lacks"]
    async with own_index(ws) as index:
        snapshot = await snapshot_of(ws, index)
    private_files = PrivateFileFilter(ws, snapshot.tree, {saved, ws.base.commit})
    tree_to_save = await private_files.apply(snapshot.tree, saved)
    differs = tree_to_save != await git("rev-parse", f"{saved}^{{tree}}")
    # Commits with a file that had to be encrypted were saved as one, and so count as saved.
    newer = await git.history([index.head], [saved])
    spoiled = (await private_files.spoiled(newer)).values() if newer else ()
    saved_as_one = bool(spoiled) and not any(map(ws.is_included, spoiled))
    if differs or (newer and not saved_as_one):
        return ["commits or changes that are not on its branch", *snapshot.left_out]
    return [*snapshot.left_out, *private_files.left_out]


def _nested(ws: Workspace, folders: list[str]) -> list[str]:
    """Name the repositories inside tracked folders, which git passes over in silence."""
    found = []
    for line in folders:
        path = line.partition("\t")[2]
        folder = ws.path / path
        if os.path.lexists(folder / ".git"):
            if path not in ws.submodules:
                found.append(f"the nested repository {path}/")
        elif line.startswith(GITLINK) and folder.is_dir() and any(folder.iterdir()):
            found.append(f"files in the submodule {path}")
    return found[:10]


async def _side_refs(ws: Workspace, inside: str) -> list[str]:
    """Return the agent's branches and tags with commits that neither HEAD nor the owner has."""
    git = ws.git(inside)
    given = {*ws.recall(GIVEN, inside).values(), ws.ledger.saved}
    refs = await git.refs("refs/heads", "refs/tags")
    names = [name for name, ref in refs.items() if ref.object not in given]
    commits = dict(zip(names, await git.resolve([f"{name}^{{}}" for name in names]), strict=True))
    safe = await ws.owner(inside).present(commits.values())
    lacking = [name for name, commit in commits.items() if commit not in safe]
    if lacking and await git.commit_of("HEAD"):
        merged = await git.refs("--merged=HEAD", "refs/heads", "refs/tags")
        lacking = [name for name in lacking if name not in merged]
    return [name.split("/", 2)[2] for name in lacking]


async def _has_work(ws: Workspace, path: str) -> bool:
    """Tell whether a submodule may hold something that the owner's copy of it lacks."""
    if not (ws.has_git(path) and (ws.repository / path / ".git").exists()):
        return True
    git = ws.git(path)
    head, stash = await git.resolve(["HEAD", "refs/stash"])
    return bool(
        stash
        or await git("status", "--porcelain", "--ignore-submodules=all")
        or not await ws.owner(path).present([head])
        or await _side_refs(ws, path)
    )
