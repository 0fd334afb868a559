"""Merging the owner's commits into a workspace before a turn. A conflict is left to the agent."""

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.git.command import GitError
from shadowclone_hub.model.results import Base
from shadowclone_hub.workspaces.branch import drops_owners_commits, note_owners_commits
from shadowclone_hub.workspaces.checkpoints import authorship
from shadowclone_hub.workspaces.cut_merge import note_merge
from shadowclone_hub.workspaces.making import refresh
from shadowclone_hub.workspaces.unfinished import unfinished_operation
from shadowclone_hub.workspaces.workspace import Workspace, in_one_sandbox


@attrs.frozen
class Merge:
    """A merge that was made, or that was begun and has conflicts."""

    commit: str  # the one that was merged in
    conflicts: tuple[str, ...] = ()


@in_one_sandbox
async def take_in(ws: Workspace) -> Merge | None:
    """Merge the commits that the owner added to the clone's branch, if there are any."""
    owner = ws.owner()
    saved = ws.ledger.saved
    branch = ws.ledger.branch
    if saved is None or branch is None or unfinished_operation(ws):
        return None
    tip, kept = await owner.resolve([f"refs/heads/{branch}", saved])
    if tip is None or kept is None or tip in (saved, *ws.ledger.offered):
        return None
    if not await owner.holds(tip, saved):
        return None  # a rewrite, which the next save replays
    await refresh(ws)
    await note_owners_commits(ws, owner, saved, tip)
    git = ws.git()
    head = await git.commit_of("HEAD")
    if (
        head
        and not await git.holds(head, saved)
        and not await drops_owners_commits(ws, git, saved, head)
    ):
        # Its commits were saved as one, so tell git that the two hold the same work.
        message = "Join the saved work"
        joined = await git("commit-tree", "HEAD^{tree}", "-p", head, "-p", saved, "-m", message)
        await git("update-ref", "HEAD", joined)
    return await _merge(ws, tip, f"Merge the owner's commits on {branch}")


@in_one_sandbox
async def merge(ws: Workspace, base: Base) -> Merge:
    """Merge a base into the workspace, and leave any conflicts for the agent."""
    await refresh(ws, base.commit)
    if name := unfinished_operation(ws):
        raise OwnerError(
            f"{base.ref} was not merged, because a {name} is unfinished in the workspace. "
            "Send a message without `base` first, so that the agent finishes it."
        )
    return await _merge(ws, base.commit, f"Merge {base.ref}")


@in_one_sandbox
async def take_files_of(ws: Workspace, base: Base) -> Merge:
    """Give the workspace the files of a base that has its work, and keep what is uncommitted.

    HEAD becomes a merge of the two, which is right to save if nothing more happens.
    """
    await refresh(ws, base.commit)
    message = f"Merge {base.ref}, which has the work"
    parents = ("-p", "HEAD", "-p", base.commit)
    joined = await ws.git()("commit-tree", f"{base.commit}^{{tree}}", *parents, "-m", message)
    return await _merge(ws, joined, message)


async def move_head(ws: Workspace, commit: str) -> None:
    """Put HEAD on a commit that has the same files."""
    await ws.git()("update-ref", "-m", "begin again on the base", "HEAD", commit)


async def _merge(ws: Workspace, commit: str, message: str) -> Merge:
    """Run the merge, so that the setup's files neither stop it nor become work by it."""
    git = ws.git()
    setup_files = await authorship.untouched_setup_files(ws)
    if setup_files:
        setup_files -= await _remove_those_in_the_way(ws, setup_files, commit)
    began = await authorship.file_system_time(ws)
    await note_merge(ws, commit, began, setup_files)
    failure = None
    try:
        await git("merge", "-q", "--ff", "--no-edit", "--autostash", "-m", message, commit)
    except GitError as error:
        failure = error
    unmerged = await git.paths("ls-files", "--unmerged")
    conflicts = tuple(sorted({line.partition("\t")[2] for line in unmerged}))
    if setup_files and not conflicts:  # the autostash has written them again
        await authorship.end_command(ws, began=began, setup_files=setup_files)
    # A merge that was killed has not got as far as writing MERGE_HEAD.
    if failure and not (conflicts and await git.commit_of("MERGE_HEAD")):
        raise failure
    await refresh(ws)  # submodules follow their new pointers
    return Merge(commit, conflicts)


async def _remove_those_in_the_way(ws: Workspace, setup_files: set[str], commit: str) -> set[str]:
    """Remove and return the setup's new files that `commit` tracks, which would stop a merge."""
    git = ws.git()
    in_the_way = setup_files.intersection(await git.paths("ls-tree", "-r", "--name-only", commit))
    in_the_way.difference_update(await git.paths("ls-files"))
    await ws.remove_files(in_the_way)
    return in_the_way
