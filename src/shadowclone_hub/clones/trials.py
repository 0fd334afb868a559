"""A trial merge: a clone's work merged with its base as that is now. No branch moves for it."""

import attrs

from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.clones.by_hand import obeyed_among
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.git.command import DIFF
from shadowclone_hub.git.fetching import NO_SUCH_REF, fetch
from shadowclone_hub.git.repository import FETCH_SECONDS, HEADS, ON_ORIGIN, not_fetched
from shadowclone_hub.git.trial_merge import merged_tree
from shadowclone_hub.model.merges import MergeState
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Base
from shadowclone_hub.workspaces.comparing import twins_of
from shadowclone_hub.workspaces.stacks import is_install_file

_UPSTREAM = "refs/shadowclone-hub/upstream/"
_NAMES_LENGTH = 500


class NotMerged(Refusal):
    """The base stays as it is. `cause` goes on from "because"."""

    def __init__(
        self, cause: str, state: MergeState = MergeState.REFUSED, code: Code = Code.INVALID
    ) -> None:
        super().__init__(code, f"Nothing was merged, because {cause}")
        self.state = state


@attrs.frozen
class Target:
    """The branch that is merged into, as it is now."""

    branch: str
    at: str | None  # None if the owner's repository has it only as origin's
    onto: Base  # that commit, or the later one of origin's on which the work builds
    is_upstream: bool = False  # origin is a fork, and this is its parent's branch

    @property
    def helping_send(self) -> str:
        """The start of a sentence on the `send` that brings this branch into the work."""
        send = f"`send` with `base` {self.onto.ref}"
        return (
            f"Once the owner has synced their fork, a {send}" if self.is_upstream else f"A {send}"
        )


@attrs.frozen
class Trial:
    """The commit that the branch would get."""

    target: Target
    commit: str
    tree: str
    paths: list[str]  # that it changes
    instructions: list[str]  # those of them that the owner's agents follow

    @property
    def install_files(self) -> list[str]:
        return list(filter(is_install_file, self.paths))

    @property
    def to_confirm(self) -> list[str]:
        """The files that it may change only on the owner's word."""
        return [*self.install_files, *self.instructions]


def branch_of_base(clone: Clone) -> str:
    return twins_of(clone.work.base.ref)[0].removeprefix(HEADS)


def named_as_data(context: NodeContext, clone: Clone, names: list[str]) -> str:
    """Quote a list of names that a clone may have chosen."""
    return quote_data(one_line(context.masker(clone)(choices(names)), _NAMES_LENGTH))


async def find_target(context: NodeContext, clone: Clone, remote: str | None) -> Target:
    """Look at the clone's base on a remote, or with None in the owner's repository."""
    owner = context.workspace(clone).owner()
    branch = branch_of_base(clone)
    refs = await owner.refs(HEADS + branch, ON_ORIGIN + branch)
    local, tracking = refs.get(HEADS + branch), refs.get(ON_ORIGIN + branch)
    if branch == "HEAD" or not (local or tracking):
        raise NotMerged(
            f"its base, {one_line(clone.work.base.ref)}, is no branch. "
            "A `send` with a branch as `base` gives it one.",
        )
    if remote:
        commit = await _fetched(context, clone, remote, branch)
        onto = Base(ref=f"origin/{branch}", commit=commit)
        return Target(branch, commit, onto, is_upstream=remote != "origin")
    if local is None:
        assert tracking
        return Target(branch, None, Base(ref=f"origin/{branch}", commit=tracking.object))
    # A clone starts on origin's branch where the local one is only behind.
    shared = tracking and await owner.ask("merge-base", tracking.object, clone.tip)
    if shared and shared != local.object and await owner.holds(shared, local.object):
        return Target(branch, local.object, Base(ref=f"origin/{branch}", commit=shared))
    return Target(branch, local.object, Base(ref=branch, commit=local.object))


async def try_merge(context: NodeContext, clone: Clone, work: str, target: Target) -> Trial:
    """Merge a commit of the clone's with the target, or raise a `Refusal` that says why not."""
    owner = context.workspace(clone).owner()
    onto = target.onto.commit
    if await owner.holds(onto, work):
        commit = onto
    elif await owner.holds(work, onto):
        commit = work
    else:
        commit = await _merge_commit(context, clone, work, target)
    paths = await owner.paths(*DIFF, "--name-only", onto, commit)
    obeyed = await obeyed_among(owner, commit, paths)
    if obeyed.settings:
        raise NotMerged(
            "the work changes an agent's settings, git hooks or "
            f".worktreeinclude. The owner reads {clone.branch} and merges it by hand, or a `send` "
            "has the clone leave these files alone:\n"
            f"{named_as_data(context, clone, obeyed.settings)}",
        )
    tree = await owner("rev-parse", f"{commit}^{{tree}}")
    return Trial(target, commit, tree, paths, obeyed.instructions)


async def _fetched(context: NodeContext, clone: Clone, remote: str, branch: str) -> str:
    owner = context.workspace(clone).owner()
    ref = (ON_ORIGIN if remote == "origin" else _UPSTREAM) + branch
    cause = await fetch(owner, remote, f"+{HEADS}{branch}:{ref}", FETCH_SECONDS)
    if cause and NO_SUCH_REF in cause:
        raise NotMerged(
            f"origin has no branch {one_line(branch)}. The owner "
            "pushes it, or a `send` with another `base` gives the clone that one.",
        )
    if cause:
        raise not_fetched(f"Nothing was merged, because {one_line(branch)}", cause, "Merge again.")
    return await owner("rev-parse", "--verify", ref)


async def _merge_commit(context: NodeContext, clone: Clone, work: str, target: Target) -> str:
    workspace = context.workspace(clone)
    owner = workspace.owner()
    onto = target.onto
    tree, conflicts = await merged_tree(owner, onto.commit, work) or (None, [])
    advice = f"{target.helping_send} has the agent resolve that; then merge again."
    if tree is None:
        cause = f"git cannot merge the work with {onto.ref} outside a workspace"
        raise NotMerged(f"{cause}. {advice}", MergeState.CONFLICT)
    if conflicts:
        raise NotMerged(
            f"the work conflicts with {onto.ref}. {advice} It is in "
            f"these files:\n{named_as_data(context, clone, conflicts)}",
            MergeState.CONFLICT,
        )
    subject = one_line(f"Merge {clone.branch}: {context.masker(clone)(workspace.title)}")
    author = await owner.with_identity()
    return await author.commit_tree(tree, [onto.commit, work], f"{subject}\n")
