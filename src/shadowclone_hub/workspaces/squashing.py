"""`squash`: a clone's own unpublished commits as one, in the owner's repository."""

from collections.abc import Mapping

from shadowclone_hub.git.command import FALLBACK_IDENTITY, independent
from shadowclone_hub.workspaces.branch import keep_earlier_tip
from shadowclone_hub.workspaces.workspace import Workspace


async def squashed(ws: Workspace, tip: str, commits: Mapping[str, list[str]]) -> str:
    """Make one commit with the files of `tip`, in place of `commits`, which map to their parents.

    It has no message of theirs, since one may hold a secret. The same files on the same parents
    give the same commit, so a call that is repeated or confirmed means the same thing.
    """
    owner = ws.owner()
    below = [parent for parents in commits.values() for parent in parents if parent not in commits]
    settings = await owner.settings()
    author = owner.configured({k: v for k, v in FALLBACK_IDENTITY.items() if k not in settings})
    date = await owner("log", "-1", "--format=%cI", tip, "--")
    options = [word for parent in await independent(owner, below) for word in ("-p", parent)]
    message = f"{ws.title}\n".replace("\0", " ").encode(errors="replace")
    dated = author.given(GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
    return await dated("commit-tree", f"{tip}^{{tree}}", *options, stdin=message)


async def replace_tip(ws: Workspace, tip: str, squash: str) -> None:
    """Move the clone's branch from `tip` to its squash.

    The files are the same, so a worktree that is on the branch stays right.
    """
    await keep_earlier_tip(ws, tip)
    await ws.owner()("update-ref", "-m", "squash", f"refs/heads/{ws.ledger.branch}", squash, tip)
