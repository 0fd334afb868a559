"""`publish`, on the owner's word, as a start has planned, or for `--follow`."""

import weakref

import attrs
import trio

from shadowclone_hub import workspaces
from shadowclone_hub.clones import states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.jobs import Recheck
from shadowclone_hub.clones.passing import why_not_published_unasked
from shadowclone_hub.clones.pushing import push_and_describe
from shadowclone_hub.clones.records import PULL_REQUEST, Clone, Following
from shadowclone_hub.clones.secrets import learn_secrets
from shadowclone_hub.model.calls import Publish
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Written
from shadowclone_hub.node.operations.clearing import cleared_to_leave
from shadowclone_hub.node.operations.origin_branch import find_destination
from shadowclone_hub.node.operations.requirements import require_publishing
from shadowclone_hub.node.operations.settling import settle
from shadowclone_hub.node.triggers.following import FOLLOW_FOR
from shadowclone_hub.node.writer import Writer

_ITS_START = "its start"


@attrs.frozen
class Publisher:
    """Runs one publish of a clone at a time, so that two cannot open two pull requests."""

    writer: Writer
    _locks: weakref.WeakValueDictionary[str, trio.Lock] = attrs.field(
        factory=weakref.WeakValueDictionary, init=False
    )

    def lock_of(self, id: str) -> trio.Lock:
        """Return the lock that a publish of this clone holds."""
        return self._locks.setdefault(id, trio.Lock())

    async def publish(self, call: Publish, by: str) -> Written:
        """Push a clone's work, and open or update its pull request."""
        async with self.lock_of(call.id):
            if self.writer.is_repeat(call):
                return await self.writer.repeat(call, by)
            warning = await _push_and_follow(self.writer, call, by)
            return await self.writer.write(call, by, lambda: warning)

    async def publish_as_planned(self, id: str) -> str | None:
        """Publish a clone whose start asked for that. What needs confirming is refused."""
        async with self.lock_of(id):
            return await _push_and_follow(self.writer, Publish(id=id), _ITS_START)

    async def publish_again(self, id: str) -> None:
        """Push a followed clone's fixes to the pull request that it has."""
        async with self.lock_of(id):
            await _push(self.writer, Publish(id=id), PULL_REQUEST, may_open=False)


async def _push_and_follow(writer: Writer, call: Publish, by: str) -> str | None:
    """Begin to follow before the push, so that a stop in any process meanwhile cancels that."""
    context = writer.context
    store = context.store
    clone = store.clone(call.id)
    if not context.registry.successor(clone.repository).follow:
        return await _push(writer, call, by)
    now = store.clock()
    following = Following(until=now + FOLLOW_FOR, looked_at=now)
    has_pull_request = False

    def take_back() -> None:
        with store.db.transaction():
            if store.clone(call.id).life.following == following:
                store.apply(call.id, states.Followed(clone.life.following))

    await trio.to_thread.run_sync(store.apply, call.id, states.Followed(following))
    try:
        warning = await _push(writer, call, by)
        has_pull_request = bool(store.clone(call.id).publication.pull_request)
        return warning
    finally:
        if not has_pull_request:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(take_back)


async def _push(writer: Writer, call: Publish, by: str, *, may_open: bool = True) -> str | None:
    """Push the work and describe it, and return what the caller should be warned of."""
    context = writer.context
    require_publishing(context.registry.successor(context.store.clone(call.id).repository))
    clone = await _with_present_work(context, call.id)
    to = await find_destination(context, clone)
    if to.follows_merge and not may_open:
        raise Refusal(Code.INVALID, "Its pull request is merged, so it needs a new `publish`.")
    cleared = await cleared_to_leave(writer, clone, to, call, by)
    clone = context.store.clone(call.id)
    if by == _ITS_START and clone.publication.plan is None:
        raise Refusal(Code.INVALID, "It was stopped meanwhile.")
    is_unasked = by in (PULL_REQUEST, _ITS_START)
    if is_unasked and (obstacle := why_not_published_unasked(clone, context.store.turns)):
        raise Refusal(Code.INVALID, f"With what origin had gained, {obstacle}.")
    published = await push_and_describe(
        context, clone, to.branch, cleared.commit, follows_merge=to.follows_merge, may_open=may_open
    )
    return " ".join(filter(None, (cleared.news, published.warning))) or None


async def _with_present_work(context: NodeContext, id: str) -> Clone:
    """Return the clone with all its work saved and all its secrets known, or raise `Refusal`."""
    clone = await settle(context, id)
    if isinstance(clone.life.job, Recheck):
        message = "Nothing was pushed yet. Wait for its check with `get`, and then publish again."
        raise Refusal(Code.LIMIT, message)
    if not clone.has_ended:
        raise Refusal(Code.INVALID, clone.why_busy)
    if clone.branch is None or clone.tip == clone.work.base.commit:
        raise Refusal(Code.INVALID, "The clone has saved no change, so there is none to publish.")
    if await workspaces.branch_is_gone(context.workspace(clone)):
        raise Refusal(
            Code.INVALID,
            f"Nothing was pushed, because the owner has deleted or renamed {clone.branch}. They "
            "push it under its new name themselves, or a `send` makes it again.",
        )
    await learn_secrets(context, clone)  # the owner may have added some since its last turn
    learned = context.store.clone(id).work
    clone.work.not_secret = learned.not_secret
    clone.work.private_files = learned.private_files
    return clone
