"""The one branch that a clone moves in the owner's repository."""

import re
from collections.abc import Iterable, Iterator

from shadowclone_hub.git.command import Git, GitError, lines
from shadowclone_hub.git.repository import HEADS
from shadowclone_hub.git.trust import hold, is_clones_branch
from shadowclone_hub.git.worktrees import checked_out_refs
from shadowclone_hub.workspaces.workspace import Workspace

_TAKEN = "taken"  # the note of the commits that the owner added to the branch
_MOST_NAMES = 20
# It is checked out or being rebased, or another ref or a lock is in the way.
_REFUSED = re.compile(r"cannot (force update|delete branch|lock ref)|already exists", re.IGNORECASE)


def branch_of(clone_id: str) -> str:
    """Return the usual name of a clone's branch."""
    return f"shadowclone/{clone_id}"


def name_beside(clone_id: str) -> str:
    """Return the name of a clone's branch where one named `shadowclone` blocks the usual name."""
    return f"shadowclone-{clone_id}"


async def note_owners_commits(ws: Workspace, git: Git, old: str, new: str) -> None:
    """Remember the commits that the owner added by moving the branch. A rewrite starts afresh."""
    if await git.present([old]) and await git.holds(new, old):
        ws.note(_TAKEN, ws.recall(_TAKEN) | dict.fromkeys(await git.history([new], [old])))
    else:
        ws.note(_TAKEN, {})


def forget_owners_commits(ws: Workspace) -> None:
    """Let the branch leave the commits that the owner added, as they have asked."""
    ws.note(_TAKEN, {})


async def drops_owners_commits(ws: Workspace, git: Git, old: str, new: str) -> bool:
    """Tell whether `new` lacks a commit that the owner added to `old`, even as a rebased copy."""
    taken = ws.recall(_TAKEN)
    if not taken:
        return False
    options = ("--cherry-pick", "--right-only", "--no-merges")
    lacking = await git("rev-list", *options, f"{new}...{old}", "--")
    return not taken.keys().isdisjoint(lacking.split())


async def set_branch(ws: Workspace, tip: str) -> str:
    """Put `tip` on the clone's branch, or on another if the owner has taken that over, and return
    the branch's name.
    """
    refusals = []
    for name in _names(ws):
        try:
            if await _move(ws, name, tip):
                return name
        except GitError as error:
            if not _REFUSED.search(error.said):
                raise
            refusals.append(error)
    raise next(iter(refusals), GitError(f"Every name beside {branch_of(ws.id)} is taken."))


async def delete_branch(ws: Workspace, merged_head: str | None) -> bool:
    """Delete the clone's branch if it is merged, and tell whether it was deleted.

    It is merged if its tip is `merged_head`, or is in a branch that is no clone's.
    """
    owner = ws.owner()
    name = ws.ledger.branch
    tip = await owner.commit_of(f"refs/heads/{name}") if name else None
    if name is None or tip is None:
        return False
    if tip != merged_head:
        holders = await owner.refs(f"--contains={tip}", "refs/heads", "refs/remotes")
        if all(is_clones_branch(ref.points_at or holder) for holder, ref in holders.items()):
            return False
    # After a squash nothing else reaches the work, and `diff` and `send` still need it.
    await hold(ws.repository, ws.policy.environ, ws.id, ws.last_commit)
    try:
        await owner("branch", "-D", name)
    except GitError as error:
        if not _REFUSED.search(error.said):
            raise
        return False
    return True


async def branches_of(ws: Workspace) -> dict[str, str]:
    """Return each branch that was ever made for the clone and is still there, with its tip."""
    if ws.ledger.branch is None and not ws.ledger.offered:
        return {}
    names = list(dict.fromkeys(_names(ws)))
    tips = await ws.owner().resolve([f"refs/heads/{name}" for name in names])
    return {name: tip for name, tip in zip(names, tips, strict=True) if tip}


async def checked_out(ws: Workspace) -> set[str]:
    """Return the branches that the worktrees of the owner's repository are on."""
    return {ref.removeprefix(HEADS) for ref in await checked_out_refs(ws.owner())}


async def delete_branches(ws: Workspace, names: Iterable[str]) -> None:
    """Delete these branches, whatever they hold, and the clone's earlier tips."""
    owner = ws.owner()
    for name in names:
        await owner("branch", "-D", name)
    if earlier := await owner.refs(f"refs/shadowclone/{ws.id}"):
        await owner("update-ref", "--stdin", stdin=lines(f"delete {name}" for name in earlier))


async def keep_earlier_tip(ws: Workspace, tip: str) -> None:
    """Keep a tip that the branch is about to leave under a ref, so that gc spares it."""
    await ws.owner()("update-ref", f"refs/shadowclone/{ws.id}/{tip[:12]}", tip)


def _names(ws: Workspace) -> Iterator[str]:
    """Yield the names that the clone's branch may have, the best first."""
    if ws.ledger.branch:
        yield ws.ledger.branch
    for stem in (branch_of(ws.id), name_beside(ws.id)):
        yield stem
        yield from (f"{stem}-{number}" for number in range(2, _MOST_NAMES))


async def _move(ws: Workspace, name: str, tip: str) -> bool:
    """Set one branch to `tip`, or return False if that would lose something of the owner's."""
    owner = ws.owner()
    current, blocker = await owner.resolve([f"refs/heads/{name}", "refs/heads/shadowclone"])
    if blocker and "/" in name:
        return False
    if current == tip:
        return True
    if current is not None:
        if current not in (ws.ledger.saved, *ws.ledger.offered):
            return False
        if not await owner.holds(tip, current):
            if await drops_owners_commits(ws, owner, current, tip):
                return False
            await keep_earlier_tip(ws, current)
    # Unlike update-ref, this refuses a branch that any worktree has checked out or is rebasing.
    force = ["--force"] if current else []
    await owner("branch", "--no-track", *force, name, tip)
    return True
