"""Choosing the commit that an undo makes the work. It moves no ref; the next save does that."""

from collections.abc import Collection, Sequence

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.git.ancestry import independent
from shadowclone_hub.git.command import FALLBACK_IDENTITY, Git
from shadowclone_hub.git.trial_merge import merged_tree
from shadowclone_hub.workspaces.comparing import base_tips
from shadowclone_hub.workspaces.squashing import have_same_files, repeatable_commit
from shadowclone_hub.workspaces.workspace import Workspace


class NotReverted(OwnerError):
    """What must be kept builds on the changes that were to be undone."""

    def __init__(self, conflicts: list[str]) -> None:
        super().__init__()
        self.conflicts = conflicts  # none if this git cannot merge without a checkout


@attrs.frozen
class Way:
    """How the work gets back to an earlier commit's files."""

    commit: str
    is_revert: bool = False  # it stands on published commits that the earlier one lacks
    owners: tuple[str, ...] = ()  # the owner's commits whose changes it lacks


async def way_back(
    ws: Workspace,
    target: str,
    *,
    on_origin: Collection[str],
    gained: Collection[str],
    passed: Collection[str],
    subject: str,
) -> Way:
    """Return `target`, or a commit that reverts to it if that would take published ones out.

    `on_origin` are the known tips of its branch there, and `gained` the commits that others pushed
    to it. `passed` are the work's tips since `target`, which a rewrite may have replaced.
    """
    owner = ws.owner()
    bases = list((await base_tips(ws)).values())
    tips = await owner.present([ws.last_commit, *passed])
    left = await owner.history(tips, [target, *bases])
    owners = [commit for commit in ws.ledger.owners if commit in left]
    shared = await _shared(owner, sorted(tips), sorted(await owner.present([*on_origin, *gained])))
    published = await owner.history(shared, [target]) if shared else {}
    if not published:
        return Way(target, owners=tuple(owners))
    from_base = await _shared(owner, shared, bases)
    foreign = {*gained, *owners} & left.keys()
    kept = {each: parents for each, parents in published.items() if each in foreign}
    tree = await _with_others_changes(owner, target, from_base, kept)
    parents = await independent(owner, [*shared, *await _shared(owner, [target], bases)])
    if len(parents) == 1 and await have_same_files(ws, parents[0], tree):
        commit = parents[0]
    else:
        commit = await repeatable_commit(ws, tree, parents, subject)
    return Way(commit, is_revert=True, owners=tuple(each for each in owners if each not in kept))


async def _shared(git: Git, ours: Collection[str], theirs: Collection[str]) -> list[str]:
    """Return the newest commits that one of `ours` and one of `theirs` both hold."""
    found = []
    for commit in ours if theirs else ():
        found += (await git.ask("merge-base", "--all", commit, *theirs) or "").split()
    return await independent(git, found) if found else []


async def _with_others_changes(
    owner: Git, target: str, from_base: Sequence[str], commits: dict[str, list[str]]
) -> str:
    """Return the tree of `target`, merged with the base and with each commit's change on top."""
    git = owner.configured(FALLBACK_IDENTITY)  # no ref ever reaches the commits that are made here

    async def commit(files: str, *parents: str) -> str:
        return await git.commit_tree(f"{files}^{{tree}}", parents, "A step of an undo\n")

    work = target
    for base in from_base:
        if not await git.holds(work, base):
            work = await commit(await _merged(git, work, base), work, base)
    for each, parents in commits.items():
        if len(parents) == 1:
            # git 2.38 takes no merge base, so the two sides are given only this one.
            before = await commit(parents[0])
            work = await _merged(git, await commit(work, before), await commit(each, before))
    return await git("rev-parse", f"{work}^{{tree}}")


async def _merged(git: Git, ours: str, theirs: str) -> str:
    tree, conflicts = await merged_tree(git, ours, theirs) or (None, [])
    if tree is None or conflicts:
        raise NotReverted(conflicts)
    return tree
