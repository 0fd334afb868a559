"""Makes the commit that origin can take without force, from a clone's work and its branch there.

All of it happens in the owner's repository and moves no ref, so the result can be read and
confirmed before anything changes.
"""

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.git.ancestry import independent
from shadowclone_hub.git.trial_merge import merged_tree
from shadowclone_hub.workspaces.branch import branches_of
from shadowclone_hub.workspaces.comparing import base_tips, standing
from shadowclone_hub.workspaces.squashing import repeatable_commit, squashed
from shadowclone_hub.workspaces.workspace import Workspace


class RewrittenHere(OwnerError):
    """The owner took commits off the clone's branch that origin has."""


class RewrittenOnOrigin(OwnerError):
    """Someone took commits off the branch on origin that the clone had pushed."""


class BaseTakenOut(OwnerError):
    """The agent took out a published merge of its base, so its tree would revert the base."""


class NeedsMerge(OwnerError):
    """What origin has gained must be merged in the workspace."""

    def __init__(self, commit: str, conflicts: list[str]) -> None:
        super().__init__()
        self.commit = commit  # the work's files, on top of the commits that it had published
        self.conflicts = conflicts  # none if this git cannot merge without a checkout


@attrs.frozen
class Joined:
    """The work on top of all that its branch on origin has."""

    commit: str
    made: tuple[str, ...] = ()  # the commits that joining added
    was_rewritten: bool = False  # by the agent
    gained: int = 0  # the commits that were taken in


async def join(ws: Workspace, remote: str, published: str | None, *, owner_rewrote: bool) -> Joined:
    """Join the saved work to `remote`, the tip on origin, to which we last pushed `published`.

    `owner_rewrote` says that the owner has taken commits off the clone's branch since that push.
    """
    owner = ws.owner()
    work = ws.last_commit
    if published and published != remote:
        await _refuse_rewrite_on_origin(ws, remote, published, owner_rewrote=owner_rewrote)
    lacking = await owner.history([remote], [work])
    if not lacking:
        return Joined(work)
    if not lacking.keys().isdisjoint(ws.ledger.dropped):
        raise RewrittenHere
    joined = Joined(work)
    once_held = {published, *(ws.ledger.own or ())}
    if rewritten := await independent(owner, [each for each in lacking if each in once_held]):
        commit = await _on_top(ws, rewritten)
        joined = Joined(commit, made=(commit,), was_rewritten=True)
    return await _with_gains(ws, joined, remote)


async def _refuse_rewrite_on_origin(
    ws: Workspace, remote: str, published: str, *, owner_rewrote: bool
) -> None:
    """Raise if origin has lost what we pushed, unless the work has followed that rewrite."""
    owner = ws.owner()
    work = ws.last_commit
    if not await owner.present([published]):  # it was purged here too
        return
    taken_out = (await owner.history([published], [remote])).keys()
    if not taken_out:
        return
    if taken_out & (await owner.history([work], [remote])).keys():
        raise RewrittenOnOrigin
    # The agent's own rewrite may still have their content, under other names.
    only_went_back = await owner.holds(published, remote)
    stands_on_it = not only_went_back and await owner.holds(work, remote)
    if not (stands_on_it or owner_rewrote):
        raise RewrittenOnOrigin


async def _on_top(ws: Workspace, rewritten: list[str]) -> str:
    """Return one commit with the work's tree, on the published commits that the agent rewrote."""
    owner = ws.owner()
    work = ws.last_commit
    # A save keeps each tip that the agent leaves. What nothing keeps, the owner took out.
    earlier = (ref.object for ref in (await owner.refs(f"refs/shadowclone/{ws.id}")).values())
    if await owner.history(rewritten, {*earlier, *(await branches_of(ws)).values()}):
        raise RewrittenHere
    lacking = await owner.history(rewritten, [work])
    if lacking != await owner.history(rewritten, [work, *(await base_tips(ws)).values()]):
        raise BaseTakenOut
    own = set(ws.ledger.own or ())
    since = await owner.history([work], rewritten)
    replaced = {commit: parents for commit, parents in since.items() if commit in own}
    commit = await squashed(ws, work, replaced, onto=rewritten)
    names = [f"{commit}^2", f"{commit}^1", f"{commit}^1^{{tree}}", f"{commit}^{{tree}}"]
    second_parent, parent, parents_tree, tree = await owner.resolve(names)
    return parent if parent and not second_parent and parents_tree == tree else commit


async def _with_gains(ws: Workspace, joined: Joined, remote: str) -> Joined:
    """Merge in the commits that only origin has."""
    owner = ws.owner()
    gained = len(await owner.history([remote], [joined.commit]))
    if not gained:
        return joined
    if await owner.holds(remote, joined.commit):
        return attrs.evolve(joined, commit=remote, gained=gained)
    parents = [joined.commit, remote]
    tree, conflicts = await merged_tree(owner, *parents) or (None, [])
    if tree is None or conflicts:
        raise NeedsMerge(joined.commit, conflicts)
    commit = await repeatable_commit(ws, tree, parents, "Merge the commits that origin has gained")
    return attrs.evolve(joined, commit=commit, made=(*joined.made, commit), gained=gained)


async def is_merged(ws: Workspace, commit: str) -> bool:
    """Tell whether the base has taken in an earlier state of the work, as far as git can see."""
    owner = ws.owner()
    if not await owner.present([commit]):
        return False
    if not await owner.history([commit], (await base_tips(ws)).values()):
        return True
    earlier = attrs.evolve(ws, ledger=attrs.evolve(ws.ledger, saved=commit))
    return (await standing(earlier)).merged
