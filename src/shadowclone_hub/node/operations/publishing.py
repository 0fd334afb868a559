"""`publish`, on the owner's word or for `--follow`."""

import shlex
from pathlib import Path

import attrs
import trio

from shadowclone_hub import forge, workspaces
from shadowclone_hub.base.schema import confirm_key
from shadowclone_hub.clones import states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone, Following
from shadowclone_hub.clones.secrets import learn_secrets
from shadowclone_hub.model.calls import Publish
from shadowclone_hub.model.confirming import require_confirmation
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import UNFINISHED
from shadowclone_hub.node.following import FOLLOW_FOR
from shadowclone_hub.node.operations.outgoing import own_among, read_outgoing
from shadowclone_hub.node.operations.settling import settle


@attrs.frozen
class Pushed:
    commit: str
    published: forge.Published


async def push(context: NodeContext, call: Publish, by: str, *, may_open: bool = True) -> Pushed:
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
        base_ref=clone.base.ref,
        title=clone.title,
        report=clone.report,
        check=clone.last_check,
        topic=clone.topic,
        mask=context.masker(clone),
        may_open=may_open,
    )
    with context.github.noting_limits():
        return Pushed(commit, await forge.publish(proposal))


async def _with_present_work(context: NodeContext, id: str) -> Clone:
    clone = await settle(context, id)
    if clone.state in UNFINISHED:
        raise Refusal(Code.INVALID, f"The clone is {clone.state}. Let it end, or `stop` it.")
    if clone.branch is None or clone.saved is None or clone.saved == clone.base.commit:
        raise Refusal(Code.INVALID, "The clone has saved no change, so there is none to publish.")
    workspace = context.workspace(clone)
    if await workspaces.branch_is_gone(workspace):
        raise Refusal(
            Code.INVALID,
            f"Nothing was pushed, because the owner has deleted or renamed {clone.branch}. They "
            "push it under its new name themselves, or a `send` makes it again.",
        )
    # The owner may have given the repository more secrets since its last turn.
    if fields := await learn_secrets(context, clone):
        await trio.to_thread.run_sync(lambda: context.store.update(id, **fields))
    return attrs.evolve(clone, **fields)  # type: ignore[arg-type]


async def _cleared_to_leave(context: NodeContext, clone: Clone, call: Publish, by: str) -> str:
    """The commit to push. Nothing changes before all is read and confirmed."""
    workspace, tip = context.workspace(clone), clone.tip
    commits = await forge.unpublished(workspace.repository, context.environ, tip)
    if call.squash and (own := own_among(clone, commits)):
        # The title may quote a secret that became known only after the clone's last turn.
        titled = attrs.evolve(workspace, title=context.masker(clone)(workspace.title))
        tip = await workspaces.squashed(titled, tip, own)
        published = {parent for parents in commits.values() for parent in parents} - commits.keys()
        commits = await workspace.owner().history([tip], published)
        clone = attrs.evolve(clone, own=(*own, tip))
    if doubts := await read_outgoing(context, clone, tip, commits):
        key = confirm_key(context.store.db)
        require_confirmation(key, call, by, doubts.risk, clone.id, doubts.facts)
    if tip != clone.tip:
        await workspaces.replace_tip(workspace, clone.tip, tip)
        await settle(context, clone.id)
    return tip


def note_push(context: NodeContext, id: str, pushed: Pushed) -> str | None:
    with context.store.db.transaction():
        clone, url = context.store.clone(id), pushed.published.pull_request
        if url:
            merged_head = clone.merged_head if url == clone.pull_request else None
            context.store.update(
                id, pull_request=url, published=pushed.commit, merged_head=merged_head
            )
    return pushed.published.warning


async def push_and_follow(context: NodeContext, call: Publish, by: str) -> Pushed:
    """Following begins before the push, so that a stop in any process meanwhile cancels it."""
    id = call.id
    clone, now = context.store.clone(id), context.store.clock()
    if not context.registry.successor(clone.repository).follow:
        return await push(context, call, by)
    following, pushed = Following(until=now + FOLLOW_FOR, looked_at=now), None

    def take_back() -> None:
        with context.store.db.transaction():
            if context.store.clone(id).following == following:
                context.store.apply(id, states.Followed(clone.following))

    await trio.to_thread.run_sync(context.store.apply, id, states.Followed(following))
    try:
        pushed = await push(context, call, by)
        return pushed
    finally:
        if not (pushed and (pushed.published.pull_request or clone.pull_request)):
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(take_back)
