"""`publish`, on the owner's word or for `--follow`."""

import shlex
import weakref
from pathlib import Path

import attrs
import trio

from shadowclone_hub import forge, workspaces
from shadowclone_hub.base.schema import confirm_key
from shadowclone_hub.clones import states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import PULL_REQUEST, Clone, Following
from shadowclone_hub.clones.secrets import learn_secrets
from shadowclone_hub.model.calls import Publish
from shadowclone_hub.model.confirming import require_confirmation
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Written
from shadowclone_hub.node.operations.outgoing import own_among, published_below, read_outgoing
from shadowclone_hub.node.operations.settling import settle
from shadowclone_hub.node.triggers.following import FOLLOW_FOR
from shadowclone_hub.node.writer import Writer


@attrs.frozen
class _Pushed:
    commit: str
    published: forge.Published


@attrs.frozen
class Publisher:
    """Runs one publish of a clone at a time, so that two cannot open two pull requests."""

    writer: Writer
    _locks: weakref.WeakValueDictionary[str, trio.Lock] = attrs.field(
        factory=weakref.WeakValueDictionary, init=False
    )

    async def publish(self, call: Publish, by: str) -> Written:
        """Push a clone's work, and open or update its pull request."""
        context = self.writer.context
        async with self._locks.setdefault(call.id, trio.Lock()):
            if self.writer.is_repeat(call):
                return await self.writer.repeat(call, by)
            pushed = await _push_and_follow(context, call, by)
            return await self.writer.write(call, by, lambda: _note_push(context, call.id, pushed))

    async def publish_again(self, id: str) -> None:
        """Push a followed clone's fixes to the pull request that it has."""
        context = self.writer.context
        async with self._locks.setdefault(id, trio.Lock()):
            pushed = await _push(context, Publish(id=id), PULL_REQUEST, may_open=False)
            await trio.to_thread.run_sync(_note_push, context, id, pushed)


async def _push_and_follow(context: NodeContext, call: Publish, by: str) -> _Pushed:
    """Begin to follow before the push, so that a stop in any process meanwhile cancels that."""
    store = context.store
    clone = store.clone(call.id)
    if not context.registry.successor(clone.repository).follow:
        return await _push(context, call, by)
    now = store.clock()
    following = Following(until=now + FOLLOW_FOR, looked_at=now)
    has_pull_request = False

    def take_back() -> None:
        with store.db.transaction():
            if store.clone(call.id).life.following == following:
                store.apply(call.id, states.Followed(clone.life.following))

    await trio.to_thread.run_sync(store.apply, call.id, states.Followed(following))
    try:
        pushed = await _push(context, call, by)
        has_pull_request = bool(pushed.published.pull_request or clone.publication.pull_request)
        return pushed
    finally:
        if not has_pull_request:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(take_back)


async def _push(context: NodeContext, call: Publish, by: str, *, may_open: bool = True) -> _Pushed:
    repository = context.registry.successor(context.store.clone(call.id).repository)
    if not repository.publish:
        raise Refusal(
            Code.INVALID,
            f"Publishing is off for {repository.name}. The owner turns it on with "
            f"`shadowclone-hub repo add {shlex.quote(repository.path)} --publish` on its machine.",
        )
    clone = await _with_present_work(context, call.id)
    commit = await _cleared_to_leave(context, clone, call, by)
    assert clone.branch
    proposal = forge.Proposal(
        repository=Path(repository.path),
        environ=context.environ,
        branch=clone.branch,
        commit=commit,
        base_ref=clone.work.base.ref,
        title=clone.request.title,
        report=context.store.turns.last_report(clone.id),
        check=context.store.turns.last_check(clone),
        topic=clone.request.topic,
        mask=context.masker(clone),
        may_open=may_open,
    )
    with context.github.noting_limits():
        return _Pushed(commit, await forge.publish(proposal))


async def _with_present_work(context: NodeContext, id: str) -> Clone:
    """Return the clone with all its work saved and all its secrets known, or raise `Refusal`."""
    clone = await settle(context, id)
    if not clone.has_ended:
        raise Refusal(Code.INVALID, f"The clone is {clone.state}. Let it end, or `stop` it.")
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


async def _cleared_to_leave(context: NodeContext, clone: Clone, call: Publish, by: str) -> str:
    """Return the commit to push. Nothing changes before all is read and confirmed."""
    workspace = context.workspace(clone)
    tip = clone.tip
    commits = await forge.unpublished(workspace.repository, context.environ, tip)
    if call.squash and (own := own_among(clone, commits)):
        # The title may quote a secret that became known only after the clone's last turn.
        titled = attrs.evolve(workspace, title=context.masker(clone)(workspace.title))
        tip = await workspaces.squashed(titled, tip, own)
        commits = await workspace.owner().history([tip], published_below(commits))
        clone.work.ledger = attrs.evolve(clone.work.ledger, own=(*own, tip))  # in this copy alone
    if doubts := await read_outgoing(context, clone, tip, commits):
        key = confirm_key(context.store.db)
        require_confirmation(key, call, by, doubts.risk, clone.id, doubts.facts)
    if tip != clone.tip:
        await workspaces.replace_tip(workspace, clone.tip, tip)
        await settle(context, clone.id)
    return tip


def _note_push(context: NodeContext, id: str, pushed: _Pushed) -> str | None:
    """Record the pull request, and return what the caller should be warned of."""
    if url := pushed.published.pull_request:
        with context.store.editing(id) as clone:
            publication = clone.publication
            if url != publication.pull_request:
                publication.merged_head = None
            publication.pull_request = url
            publication.published = pushed.commit
    return pushed.published.warning
