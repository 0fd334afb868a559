"""Moves a branch of the owner's repository forward, with the worktree that is on it."""

from pathlib import Path

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.git.command import Git, GitError, Ref
from shadowclone_hub.git.repository import HEADS

_FAST_FORWARD = (
    *("merge", "-q", "--ff-only", "--no-overwrite-ignore"),
    *("--no-autostash", "--no-verify-signatures", "--no-stat"),
)
# In a worktree's git folder, these name the branch that a rebase or a bisection will return to.
_RETURNS_TO = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "sequencer", "rebase-apply")


class InTheWay(OwnerError):
    """Something of the owner's keeps the branch where it is."""


async def advance(owner: Git, branch: str, old: str | None, new: str) -> bool:
    """Move a branch from `old` to its descendant `new`, or return False if it is not at `old`.

    With None for `old` the branch is made. No file of the owner's is overwritten, and no hook runs.
    """
    ref = HEADS + branch
    worktree = await worktree_on(owner, branch)
    try:
        if await _tip(owner, ref) != old:
            return False
        if worktree and old:
            await _fast_forward(owner, worktree, branch, new)
        else:
            await owner("update-ref", "-m", "merge a clone's work", ref, new, old or "")
    except GitError as error:
        if await _tip(owner, ref) != old:
            return False
        raise InTheWay(
            f"git did not move {branch} in {worktree or owner.folder}: {error}"
        ) from None
    return await owner.holds(ref, new)  # the owner may have left the branch at that very moment


async def worktree_on(owner: Git, branch: str) -> Path | None:
    """Return the worktree that has a branch checked out. Raises `InTheWay` if it is in use."""
    common = await owner.common_folder()
    for folder in (common, *common.glob("worktrees/*")):
        for file in filter(Path.exists, (folder / name for name in _RETURNS_TO)):
            if file.read_text(errors="replace").strip() in (branch, HEADS + branch):
                raise InTheWay(f"The owner is rebasing or bisecting {branch} in {owner.folder}.")
    entries = (await owner("worktree", "list", "--porcelain", "-z")).split("\0\0")
    worktrees = [
        Path(rows[0].removeprefix("worktree "))
        for rows in (entry.split("\0") for entry in entries)
        if f"branch {HEADS}{branch}" in rows
    ]
    if len(worktrees) > 1:
        raise InTheWay(f"{branch} is checked out in both {worktrees[0]} and {worktrees[1]}.")
    if worktrees and not (worktrees[0] / ".git").exists():
        raise InTheWay(
            f"{branch} is checked out in {worktrees[0]}, which is not there. If it is gone for "
            "good, the owner runs `git worktree prune`."
        )
    return next(iter(worktrees), None)


async def _fast_forward(owner: Git, worktree: Path, branch: str, new: str) -> None:
    git = Git(worktree, owner.place).given(GIT_CEILING_DIRECTORIES=str(worktree.parent))
    folder = Path(await git("rev-parse", "--absolute-git-dir"))
    if any((folder / name).exists() for name in _UNFINISHED):
        raise InTheWay(f"The owner has a merge, a cherry-pick or a revert under way in {worktree}.")
    if await git.ask("symbolic-ref", "-q", "HEAD") == HEADS + branch:
        # The owner's options for this branch could ask for a squash, or for a commit of git's own.
        await git.configured({f"branch.{branch}.mergeOptions": ""})(*_FAST_FORWARD, new)


async def _tip(owner: Git, ref: str) -> str | None:
    return (await owner.refs(ref)).get(ref, Ref("")).object or None
