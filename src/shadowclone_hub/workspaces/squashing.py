"""The commits that `publish` makes in the owner's repository, such as a squash."""

from collections.abc import Mapping, Sequence

import attrs

from shadowclone_hub.git.ancestry import independent
from shadowclone_hub.workspaces.branch import keep_earlier_tip, set_branch
from shadowclone_hub.workspaces.workspace import Ledger, Workspace


async def squashed(
    ws: Workspace, tip: str, commits: Mapping[str, list[str]], onto: Sequence[str] = ()
) -> str:
    """Make one commit with the files of `tip`, in place of `commits`, which map to their parents.

    It has no message of theirs, since one may hold a secret. `onto` are further parents.
    """
    below = [each for parents in ([tip], *commits.values()) for each in parents]
    kept = [*onto, *(each for each in below if each not in commits)]
    parents = await independent(ws.owner(), kept)
    return await repeatable_commit(ws, f"{tip}^{{tree}}", parents, ws.title)


async def repeatable_commit(ws: Workspace, tree: str, parents: Sequence[str], subject: str) -> str:
    """Make a commit that has the date of the saved work.

    The same arguments give the same commit, so a call that is repeated or confirmed means the same.
    """
    author = await ws.owner().with_identity()
    date = await author("log", "-1", "--format=%cI", ws.last_commit, "--")
    dated = author.given(GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
    return await dated.commit_tree(tree, parents, f"{subject}\n".replace("\0", " "))


async def replace_tip(ws: Workspace, commit: str) -> Ledger:
    """Move the clone's branch to `commit`, and return a ledger whose next save follows that."""
    owner = ws.owner()
    ledger = attrs.evolve(ws.ledger, placed=commit)
    tip = ws.last_commit
    if await have_same_files(ws, tip, commit):  # so a worktree that is on the branch stays right
        await keep_earlier_tip(ws, tip)
        await owner("update-ref", "-m", "publish", f"refs/heads/{ledger.branch}", commit, tip)
        return ledger
    branch = await set_branch(ws, commit)
    if ledger.branch is None or ledger.branch == branch:
        return ledger
    left_behind = {**ledger.left_behind, ledger.branch: tip}
    left_behind.pop(branch, None)
    return attrs.evolve(ledger, branch=branch, left_behind=left_behind)


async def have_same_files(ws: Workspace, one: str, other: str) -> bool:
    """Tell whether two commits have the same tree."""
    return len(set(await ws.owner().resolve([f"{one}^{{tree}}", f"{other}^{{tree}}"]))) == 1
