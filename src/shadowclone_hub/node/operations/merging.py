"""`merge`: refuses what it must, has the rest confirmed, and waits for the job that does it."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path

import attrs
import trio

from shadowclone_hub import forge, workspaces
from shadowclone_hub.base.schema import confirm_key
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.jobs import Merging
from shadowclone_hub.clones.merges import is_being_merged, merge_sentence, merge_status
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.clones.secrets import learn_secrets
from shadowclone_hub.clones.standing import look_again
from shadowclone_hub.clones.trials import NotMerged, branch_of_base, find_target, try_merge
from shadowclone_hub.model.calls import Merge
from shadowclone_hub.model.confirming import require_confirmation
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.merges import MergeAttempt, MergeState
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import BUSY, State, Written
from shadowclone_hub.node.operations.merge_doubts import is_unchecked, merge_doubts
from shadowclone_hub.node.operations.origin_branch import (
    Destination,
    find_destination,
    join_origin,
)
from shadowclone_hub.node.operations.outgoing import read_outgoing, with_own
from shadowclone_hub.node.operations.repeats import Repeats
from shadowclone_hub.node.operations.requirements import require_merging, require_seen
from shadowclone_hub.node.operations.settling import Replacement, settle
from shadowclone_hub.node.triggers.following import FOLLOW_FOR
from shadowclone_hub.node.writer import Writer
from shadowclone_hub.workspaces.joining import Joined

# For the whole call, which leaves the hub time to pass the answer on.
WAIT_SECONDS = 45


@attrs.frozen
class _Plan:
    """A job that is read and confirmed."""

    job: Merging
    to: Destination | None  # the clone's branch on origin, if it goes by a pull request


async def merge(
    writer: Writer, call: Merge, by: str, no_publish: AbstractAsyncContextManager[None]
) -> Written:
    """Have a clone's work merged, and say whether it is by now. `no_publish` holds those off."""
    store = writer.context.store
    deadline = trio.current_time() + WAIT_SECONDS
    async with no_publish:
        written = await _begin(writer, call, by)
    seconds = max(deadline - trio.current_time(), 0)
    await writer.upkeep.wait_while(lambda: _goes_on(store.clone(call.id)), seconds)
    with store.db.snapshot():
        clone = store.clone(call.id)
        written = writer.refreshed(written)
    if refusal := _refusal_of(clone):
        # Like any write that was refused, it may be tried again under the same id.
        await trio.to_thread.run_sync(Repeats(store.db, store.clock).forget, call)
        raise refusal
    return written if clone.work.merged else attrs.evolve(written, warning=merge_sentence(clone))


def _goes_on(clone: Clone) -> bool:
    """A merge that has a question for the owner is not waited for."""
    return is_being_merged(clone) and clone.state in BUSY


def _refusal_of(clone: Clone) -> Refusal | None:
    status = merge_status(clone)
    attempt = clone.publication.merge
    if status is None or attempt is None:
        return None
    if status.state == MergeState.CUT_SHORT:
        return Refusal(Code.FAILED, f"{merge_sentence(clone)} `get` says what ended it.")
    if attempt.error and status.state == attempt.state:
        output = attempt.output and f"The end of its output:\n{quote_data(attempt.output)}"
        return Refusal(attempt.error, " ".join(filter(None, (attempt.remark, output))))
    return None


async def _begin(writer: Writer, call: Merge, by: str) -> Written:
    """Queue the job, unless this work has one or has had one that merged it."""
    context = writer.context
    if writer.is_repeat(call):
        return await writer.repeat(call, by)
    repository = context.registry.successor(context.store.clone(call.id).repository)
    require_merging(repository)
    clone = await settle(context, call.id)
    if clone.has_ended:
        await look_again(context, clone, ask_github=True)
        clone = context.store.clone(call.id)
    if is_being_merged(clone) or (clone.work.merged and merge_status(clone)):
        require_seen(clone, call.commit)  # or the caller would take this for the merge of its own
        return attrs.evolve(await writer.write(call, by, lambda: None), repeated=True)
    await _require_work(context, clone)
    await learn_secrets(context, clone)  # the owner may have added some since its last turn
    try:
        plan = await _plan(context, context.store.clone(call.id), repository, call, by)
    except NotMerged:
        await trio.to_thread.run_sync(_forget_failure, context, call.id)
        raise
    return await writer.write(call, by, lambda: _queue(context, call.id, plan))


def _forget_failure(context: NodeContext, id: str) -> None:
    """Drop what stopped an earlier merge, since something else is in the way now."""
    with context.store.editing(id) as clone:
        if _refusal_of(clone):
            clone.publication.merge = None


async def _require_work(context: NodeContext, clone: Clone) -> None:
    if clone.kind == Kind.REVIEW:
        source = clone.request.source
        reviewed = source.id if source else "the pull request"
        cause = f"A review has no work of its own. To merge what it read, merge {reviewed}."
    elif not clone.has_ended:
        cause = f"Only a clone that is done can be merged. {clone.why_busy}"
    elif clone.state != State.DONE:
        advice = "A `send` makes it go on."
        cause = f"The clone is {clone.state}, and only one that is done can be merged. {advice}"
    elif clone.work.merged:
        cause = "Its work is merged already."
    elif clone.branch is None or clone.work.is_empty:
        cause = "The clone has saved no change, so there is none to merge."
    elif await workspaces.branch_is_gone(context.workspace(clone)):
        cause = f"The owner has deleted or renamed {clone.branch}. A `send` makes it again."
    else:
        return
    raise Refusal(Code.INVALID, cause)


async def _plan(
    context: NodeContext, clone: Clone, repository: Repository, call: Merge, by: str
) -> _Plan:
    """Choose the way, and read the work. No branch moves before that is confirmed."""
    require_seen(clone, call.commit)
    path = Path(repository.path)
    pull_request = clone.publication.pull_request
    on_github = None
    if repository.publish or pull_request:
        with context.github.noting_limits():
            on_github = await forge.remote_of_pulls(path, context.environ, pull_request)
    remote = on_github or ("origin" if repository.publish else None)
    target = await find_target(context, clone, remote)
    to = await find_destination(context, clone) if on_github else None
    joined = await join_origin(context, clone, to) if to else Joined(clone.tip)
    work = joined.commit
    if to and to.tip != work and not repository.publish:
        raise Refusal(
            Code.INVALID,
            "Nothing was merged, because its pull request lacks some of the work, and publishing "
            "is off. The owner turns it on with `repo add --publish`.",
        )
    trial = await try_merge(context, clone, work, target)
    doubts = [await merge_doubts(context, clone, work, trial, joined.made)]
    if remote:
        origin = to.origin if to else await forge.survey(path, context.environ, [target.branch])
        outgoing = await origin.unpublished(work)
        doubts.append(await read_outgoing(context, with_own(clone, joined.made), work, outgoing))
    if found := list(filter(None, doubts)):
        risk = "\n".join(each.risk for each in found)
        facts = call.id, work, remote, target.branch, [each.facts for each in found]
        require_confirmation(confirm_key(context.store.db), call, by, risk, *facts)
    job = Merging(
        work=work,
        read_on=target.onto.commit,
        remote=remote,
        by_github=to is not None,
        confirmed_files=tuple(trial.to_confirm),
        may_be_unchecked=is_unchecked(context, clone),
        follow_until=context.store.clock() + FOLLOW_FOR if repository.follow else None,
    )
    if work != clone.tip:
        await settle(context, clone.id, replacement=Replacement(clone.tip, work))
    return _Plan(job, to)


def _queue(context: NodeContext, id: str, plan: _Plan) -> None:
    with context.store.editing(id) as clone:
        if is_being_merged(clone):  # by another program's call
            return
        if clone.state != State.DONE or clone.tip != plan.job.work:
            message = "Nothing was merged, because the work changed meanwhile. Merge again."
            raise Refusal(Code.INVALID, message)
        publication = clone.publication
        publication.merge = MergeAttempt(
            work=plan.job.work,
            branch=branch_of_base(clone),
            passed=publication.merge.passed if publication.merge else None,
        )
        if plan.to:
            publication.origin_branch = plan.to.branch
        if plan.to and plan.to.follows_merge:
            publication.pull_request = None
            publication.published = None
            publication.merged_head = None
    context.store.begin_errand(id, plan.job)
