"""Giving a clone another base: one that was merged in, or the one that has taken its work."""

import itertools
import re
from collections.abc import Iterable

import attrs

from shadowclone_hub.git.repository import spellings
from shadowclone_hub.git.trust import is_clones_branch, keep_base_trusted
from shadowclone_hub.model.results import Base
from shadowclone_hub.workspaces.branch import branch_of, name_beside
from shadowclone_hub.workspaces.comparing import twins_of
from shadowclone_hub.workspaces.workspace import Ledger, Workspace


async def base_after_merging(ws: Workspace, merged: Base) -> Base | None:
    """Return the clone's base once `merged` is merged in, or None if that is its own work."""
    owner = ws.owner()
    start = ws.base.commit
    if twins_of(merged.ref) == twins_of(ws.base.ref) and merged.ref != "HEAD":
        return Base(ref=merged.ref, commit=start)  # `moving_base` takes it from there
    names = spellings(merged.ref)
    if any(is_clones_branch(name) and ws.id in name for name in names):
        return None
    news = await owner.history([merged.commit], await owner.present([start]))
    if not news.keys().isdisjoint(ws.ledger.own or [ws.last_commit]):
        return None
    branches = [name for name in names if not name.startswith("refs/tags/")]
    if not news and not any(await owner.resolve(branches)):
        return ws.base  # an old commit or tag, into which nothing is ever merged
    return merged


async def new_branch(ws: Workspace, base: Base, used: Iterable[str]) -> Ledger:
    """Make a branch at `base` for a merged clone's further work, and return its ledger.

    Its number is above those of the `used` names, which may live on elsewhere.
    """
    owner = ws.owner()
    taken = await owner.refs("refs/heads", "refs/remotes")
    stem = name_beside(ws.id) if "refs/heads/shadowclone" in taken else branch_of(ws.id)
    numbered = (re.search(rf"{ws.id}-([0-9]{{1,9}})\Z", name) for name in (*used, *taken))
    number = max(itertools.chain([1], (int(found[1]) for found in numbered if found))) + 1
    name = f"{stem}-{number}"
    await keep_base_trusted(owner, ws.id, base.commit)
    await owner("branch", "--no-track", name, base.commit)
    fresh = Ledger(branch=name, saved=base.commit, own=())
    return attrs.evolve(fresh, dropped=ws.ledger.dropped)
