"""Makes the commit that `publish` pushes: joined to origin, read, confirmed and checked."""

import attrs
import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.schema import confirm_key
from shadowclone_hub.base.text import counted
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.jobs import Recheck
from shadowclone_hub.clones.passing import needs_check
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.model.calls import Publish
from shadowclone_hub.model.confirming import require_confirmation
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.node.operations.origin_branch import (
    Destination,
    join_origin,
    masked_workspace,
)
from shadowclone_hub.node.operations.outgoing import (
    Doubts,
    own_among,
    published_below,
    read_outgoing,
    with_own,
)
from shadowclone_hub.node.operations.requirements import require_seen
from shadowclone_hub.node.operations.settling import Replacement, settle
from shadowclone_hub.node.writer import Writer
from shadowclone_hub.workspaces.joining import Joined

# Leaves the push time to end within the call, too.
CHECK_SECONDS = 35
_CHECK_FAILED = "The check fails on the work, which now holds commits that origin had gained."


@attrs.frozen
class Cleared:
    """A commit that may leave, and what the caller should know of it."""

    commit: str
    news: str | None = None


async def cleared_to_leave(
    writer: Writer, clone: Clone, to: Destination, call: Publish, by: str
) -> Cleared:
    """Return the commit to push, which is then the clone's work.

    No branch moves before all is read and confirmed.
    """
    context = writer.context
    joined = await join_origin(context, clone, to)
    tip, doubts = await _read(context, clone, to, joined, squash=call.squash)
    # Whether this call took them in or an earlier one did, so that a repeat passes no failure.
    has_gains = to.tip not in (None, clone.publication.published, clone.tip)
    check = context.store.turns.check_of_tip(clone)
    has_failed = has_gains and not joined.gained and check is not None and not check.passed
    if not (has_failed and call.confirm):  # that token names the commit which its first try made
        require_seen(clone, call.commit)
    _confirm(context, call, by, _with_failed_check(doubts, tip) if has_failed else doubts)
    if tip != clone.tip:
        await settle(context, clone.id, replacement=Replacement(clone.tip, tip))
    if has_gains and not has_failed and not await _passes_check(writer, clone.id, tip):
        _confirm(context, call, by, _with_failed_check(doubts, tip))
    _require_tip(context.store.clone(clone.id), tip)
    return Cleared(tip, _news(clone, to, joined))


async def _read(
    context: NodeContext, clone: Clone, to: Destination, joined: Joined, *, squash: bool
) -> tuple[str, Doubts | None]:
    """Return the commit to push, with what in it needs the owner's word."""
    workspace = context.workspace(clone)
    tip = joined.commit
    commits = await to.origin.unpublished(tip)
    clone = with_own(clone, joined.made)
    if squash and (own := own_among(clone, commits)):
        tip = await workspaces.squashed(masked_workspace(context, clone), tip, own)
        commits = await workspace.owner().history([tip], published_below(commits))
        clone = with_own(clone, [tip])
    return tip, await read_outgoing(context, clone, tip, commits)


def _with_failed_check(doubts: Doubts | None, tip: str) -> Doubts:
    if doubts is None:
        return Doubts(_CHECK_FAILED, [tip, _CHECK_FAILED])
    return Doubts(f"{_CHECK_FAILED} {doubts.risk}", [*doubts.facts, _CHECK_FAILED])


def _confirm(context: NodeContext, call: Publish, by: str, doubts: Doubts | None) -> None:
    if doubts:
        key = confirm_key(context.store.db)
        require_confirmation(key, call, by, doubts.risk, call.id, doubts.facts)


async def _passes_check(writer: Writer, id: str, tip: str) -> bool:
    """Have `tip` checked unless it has been, and tell whether it passed or there is no check."""
    store = writer.context.store

    def ask() -> None:
        with store.db.transaction():
            clone = store.clone(id)
            if clone.has_ended and clone.tip == tip and not store.turns.check_of_tip(clone):
                store.begin_errand(id, Recheck())

    def is_being_checked() -> bool:
        return isinstance(store.clone(id).life.job, Recheck)

    clone = store.clone(id)
    clone.request.repository = writer.context.registry.successor(clone.repository)  # in this copy
    if not needs_check(clone):
        return True
    await trio.to_thread.run_sync(ask)
    await writer.upkeep.wait_while(is_being_checked, CHECK_SECONDS)
    if is_being_checked():
        raise Refusal(
            Code.LIMIT,
            "Nothing was pushed yet. The commits that origin had gained are taken in, and the "
            "check is still to end. Wait for it with `get`, and then publish again.",
        )
    clone = store.clone(id)
    _require_tip(clone, tip)
    check = store.turns.check_of_tip(clone)
    if check is None:
        raise Refusal(
            Code.FAILED,
            "Nothing was pushed. The commits that origin had gained are taken in, but the check "
            "gave no result on them. `get` says why; then publish again.",
        )
    return check.passed


def _require_tip(clone: Clone, tip: str) -> None:
    """Refuse unless the commit that was read is still the clone's work."""
    if clone.tip != tip:
        message = "Nothing was pushed, because the work changed meanwhile. Publish again."
        raise Refusal(Code.INVALID, message)


def _news(clone: Clone, to: Destination, joined: Joined) -> str | None:
    name = to.branch.name
    sentences = {
        f"Its earlier work is merged, so this went to a new branch, {name}.": to.follows_merge,
        "The agent had rewritten published commits, so its changes went on top of those.": (
            joined.was_rewritten
        ),
        f"It took in {counted(joined.gained, 'commit')} from {name} on origin.": joined.gained,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies) or None
