"""Carrying out an undo, once the ledger says where the work is going. Each step is safe to repeat.

The tip that the work leaves stays under a ref that no other clone is given, so it outlives both the
workspace and the owner's gc.
"""

import attrs

from shadowclone_hub.workspaces.branch import forget_owners_commits, keep_earlier_tip, set_branch
from shadowclone_hub.workspaces.making import refresh
from shadowclone_hub.workspaces.replaying import Move, Replayed, replay
from shadowclone_hub.workspaces.unfinished import unfinished_operation
from shadowclone_hub.workspaces.workspace import Ledger, Workspace


async def move_workspace(ws: Workspace, work: str) -> Replayed:
    """Take the workspace from `work` to the undo's commit. What was not yet saved comes along."""
    commit = await _let_go(ws)
    await refresh(ws, commit)
    if unfinished_operation(ws) == "merge":  # `work` has all of it, conflicts too
        await ws.git()("reset", "-q", work, "--")
    move = Move(ws.ledger.branch or "its branch", ws.last_commit, commit)
    replayed = await replay(ws, move, work, may_set_aside=True)
    await refresh(ws)  # submodules follow their pointers
    return replayed


async def move_branch(ws: Workspace) -> Ledger:
    """Put the undo's commit on the branch of a clone with no workspace, and return its ledger."""
    commit = await _let_go(ws)
    branch = await set_branch(ws, commit)
    left_behind = dict(ws.ledger.left_behind)
    if ws.ledger.branch:
        left_behind[ws.ledger.branch] = ws.last_commit
    left_behind.pop(branch, None)
    return attrs.evolve(
        ws.ledger, branch=branch, saved=commit, offered=(), left_behind=left_behind, going_to=None
    )


async def _let_go(ws: Workspace) -> str:
    """Let the branch leave its tip, and return the commit that it goes to."""
    assert ws.ledger.going_to
    if not await ws.owner().holds(ws.ledger.going_to, ws.last_commit):
        await keep_earlier_tip(ws, ws.last_commit)
    forget_owners_commits(ws)
    return ws.ledger.going_to
