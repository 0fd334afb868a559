"""A clone's one branch on origin: which that is, and how the work gets on top of it."""

import contextlib
import itertools
import shlex
from pathlib import Path

import attrs
import trio

from shadowclone_hub import forge, workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.bases import bases_of
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone, OriginBranch
from shadowclone_hub.clones.trials import named_as_data
from shadowclone_hub.git.repository import HEADS
from shadowclone_hub.git.trust import hold_foreign
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.node.operations.settling import Replacement, settle
from shadowclone_hub.workspaces import joining
from shadowclone_hub.workspaces.comparing import base_tips, twins_of
from shadowclone_hub.workspaces.workspace import MOST_OWN_COMMITS


@attrs.frozen
class Destination:
    """Where a clone's next push goes."""

    origin: forge.OriginSurvey
    branch: OriginBranch
    follows_merge: bool = False  # the branch is new, since the last one was merged

    @property
    def tip(self) -> str | None:
        """The commit that the branch has on origin, if it is there."""
        return self.origin.branches.get(self.branch.name)


async def find_destination(context: NodeContext, clone: Clone) -> Destination:
    """Ask origin what it has, and choose the branch that the clone's work goes to."""
    assert clone.branch
    recorded = clone.publication.origin_branch
    # With no record, an earlier release or the owner may have pushed it under any of its names.
    names = [recorded.name] if recorded else [clone.branch, *_earlier_names(clone)]
    origin = await forge.survey(Path(clone.repository.path), context.environ, names)
    name = next((each for each in names if each in origin.branches), names[0])
    present = Destination(origin, recorded or OriginBranch(name=name))
    if present.tip or clone.publication.published:
        await _fetch_base(context, clone, origin)
    merged = await _merged_commit(context, clone, present)
    if merged is None:
        return present
    if await origin.owner.present([merged]) and await origin.owner.holds(merged, clone.tip):
        raise Refusal(Code.INVALID, "All its work is merged already, so there is none to publish.")
    branch = OriginBranch(name=_next_name(name, origin), first_turn=present.branch.last_turn + 1)
    return Destination(origin, branch, follows_merge=True)


async def join_origin(context: NodeContext, clone: Clone, to: Destination) -> joining.Joined:
    """Return the work on top of its branch on origin, or raise `Refusal`. No file changes."""
    if to.tip is None:
        return joining.Joined(clone.tip)
    name = to.branch.name
    in_repository = f"git -C {shlex.quote(clone.repository.path)}"
    workspace = masked_workspace(context, clone)
    published = clone.publication.published
    owner_rewrote = clone.work.ledger.dropped[-1:] != to.branch.last_dropped
    await _note_commits_of_others(context, clone, to.tip)
    try:
        return await joining.join(workspace, to.tip, published, owner_rewrote=owner_rewrote)
    except joining.RewrittenHere:
        cause = (
            f"the owner took commits off {clone.branch} that origin has, and a push is never "
            f"forced. They run `{in_repository} push --force origin {clone.branch}:{name}`, or "
            f"delete {name} on origin"
        )
    except joining.RewrittenOnOrigin:
        cause = (
            f"{name} was rewritten on origin, and the push would bring back what was taken out. "
            f"To go on from origin's version, the owner runs `{in_repository} fetch origin "
            f"+{name}:{clone.branch}`. To keep the clone's, they delete {name} on origin"
        )
    except joining.BaseTakenOut:
        cause = (
            "the agent has taken out a published merge of its base, so the push would revert "
            "that. `send` it its `base` again"
        )
    except joining.NeedsMerge as error:
        if error.commit != clone.tip:  # or the merge would undo what the agent had rewritten
            await settle(context, clone.id, replacement=Replacement(clone.tip, error.commit))
        raise await _leave_to_agent(context, clone, to, error.conflicts) from None
    raise Refusal(Code.INVALID, f"Nothing was pushed, because {cause}. Then publish again.")


def masked_workspace(context: NodeContext, clone: Clone) -> workspaces.Workspace:
    """Return the workspace with a title that is fit to be a commit's message.

    The title may quote a secret that became known only after the clone's last turn.
    """
    workspace = context.workspace(clone)
    return attrs.evolve(workspace, title=context.masker(clone)(workspace.title))


async def _note_commits_of_others(context: NodeContext, clone: Clone, remote: str) -> None:
    """Remember what only origin's branch has, since once it is taken in it looks like our own."""
    if remote in (clone.tip, clone.publication.published):
        return
    workspace = context.workspace(clone)
    owner = workspace.owner()
    known = {clone.tip, clone.publication.published, *(clone.work.ledger.own or ())}
    known.update((await base_tips(workspace)).values())
    commits = await owner.history([remote], await owner.present(known))

    def note() -> None:
        with context.store.editing(clone.id) as current:
            taken_in = dict.fromkeys([*current.publication.taken_in, *commits])
            current.publication.taken_in = tuple(taken_in)[-MOST_OWN_COMMITS:]

    await trio.to_thread.run_sync(note)


def _earlier_names(clone: Clone) -> list[str]:
    """List the clone's former branches, but not the owner's own names for them."""
    stems = (workspaces.branch_of(clone.id), f"shadowclone-{clone.id}")
    return [name for name in clone.work.ledger.left_behind if name.startswith(stems)]


def _next_name(name: str, origin: forge.OriginSurvey) -> str:
    """Return the first name that has a higher number than this one, and is free on origin."""
    stem, _, number = name.rpartition("-")
    if stem == "shadowclone" or not number.isdecimal():  # what follows the dash is the id
        stem = name
        number = "1"
    names = (f"{stem}-{each}" for each in itertools.count(int(number) + 1))
    return next(each for each in names if each not in origin.branches)


async def _fetch_base(context: NodeContext, clone: Clone, origin: forge.OriginSurvey) -> None:
    """Fetch the base if it has moved, since it may have the work, or be merged into its branch."""
    local, tracking = twins_of(clone.work.base.ref)
    name = local.removeprefix(HEADS)
    if name in origin.branches and origin.branches[name] != await origin.owner.commit_of(tracking):
        with contextlib.suppress(Refusal):  # one that no clone could start on is fetched too
            await bases_of(context, clone.repository).default(name, prefers_origin=True)


async def _merged_commit(context: NodeContext, clone: Clone, to: Destination) -> str | None:
    """Return the commit at which the clone's branch on origin was merged, if it was."""
    publication = clone.publication
    if publication.merged_head:
        return publication.merged_head
    if publication.pull_request:
        # If GitHub is silent, git's view serves, and the pull request's update names the cause.
        with contextlib.suppress(OwnerError), context.github.noting_limits():
            pull = await forge.pull_state(publication.pull_request, context.environ)
            return pull.head if pull.merged else None
    last = to.tip or publication.published
    if last and await joining.is_merged(context.workspace(clone), last):
        return last
    return None


async def _leave_to_agent(
    context: NodeContext, clone: Clone, to: Destination, conflicts: list[str]
) -> Refusal:
    """Have the next turn begin with the merge, and return the refusal that says so."""
    assert to.tip
    await hold_foreign(to.origin.owner, clone.id, to.tip, fork=False)

    def note() -> None:
        with context.store.editing(clone.id) as current:
            current.publication.origin_branch = attrs.evolve(to.branch, conflicting=to.tip)

    await trio.to_thread.run_sync(note)
    message = (
        f"Nothing was pushed, because {to.branch.name} has gained commits on origin that only the "
        "agent can merge. The next `send` has it do that; then publish again."
    )
    if conflicts:
        message += f" They conflict in these files:\n{named_as_data(context, clone, conflicts)}"
    return Refusal(Code.INVALID, message)
