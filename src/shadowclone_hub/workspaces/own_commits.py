"""Telling a clone's own commits from those of the owner's that its work builds on."""

from shadowclone_hub.git.command import Git, revisions
from shadowclone_hub.git.repository import spellings
from shadowclone_hub.git.trust import is_clones_branch
from shadowclone_hub.workspaces.mirrored_refs import GIVEN
from shadowclone_hub.workspaces.workspace import MOST_OWN_COMMITS, Workspace


async def own_commits(ws: Workspace, tip: str) -> tuple[str, ...]:
    """Return the clone's own newest commits, up to `tip`.

    They are told apart now, since after a fast-forward nothing shows whose a commit was.
    """
    owner = ws.owner()
    refs = await owner.refs("refs/heads", "refs/remotes", "refs/tags")
    # The owner may have deleted or rewritten a branch since the workspace was given it.
    named = [*((name, ref.object) for name, ref in refs.items()), *ws.recall(GIVEN).items()]
    bases = spellings(ws.base.ref)
    others = {commit for name, commit in named if not is_clones_branch(name) or name in bases}
    own = ws.ledger.own
    present = await owner.present({*others, ws.base.commit, *(own or ())})
    others &= present
    start = present & {ws.base.commit}
    if own is None:
        inherited = await owner.present([ws.ledger.saved])
        own = await _inherited(owner, inherited, start, others) if start else ()
        present.update(own)
    # What lies under an own commit has been told apart already, and stays whose it was.
    new = await owner.history([tip], present)
    return tuple(dict.fromkeys([*own, *new]))[-MOST_OWN_COMMITS:]


async def _inherited(
    owner: Git, tips: set[str], start: set[str], others: set[str]
) -> tuple[str, ...]:
    """Return the commits since `start`, but for those of the owner's that were merged in."""
    line = await owner("rev-list", "--first-parent", "--stdin", stdin=revisions(tips, start))
    own = {*line.split(), *await owner.history(tips, start | others)}
    return tuple(commit for commit in await owner.history(tips, start) if commit in own)
