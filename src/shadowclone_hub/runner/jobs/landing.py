"""The three ways in which a base takes work that has passed: here, on origin, and by GitHub."""

import contextlib
from pathlib import Path

import attrs

from shadowclone_hub import forge
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones import states
from shadowclone_hub.clones.jobs import Merging
from shadowclone_hub.clones.pushing import push_and_describe
from shadowclone_hub.clones.records import Following
from shadowclone_hub.clones.trials import NotMerged, Trial, find_target
from shadowclone_hub.git.advancing import InTheWay, advance
from shadowclone_hub.model.merges import MergeState
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.runner.journal import Journal

_STATES = {
    forge.Obstacle.CI_FAILED: MergeState.CI_FAILED,
    forge.Obstacle.CI_UNFINISHED: MergeState.CI_UNFINISHED,
    forge.Obstacle.CONFLICTS: MergeState.CONFLICT,
}
_NOT_AS_CHECKED = (
    "The base moved just before GitHub merged, so our check has not run on the result."
)


class _CalledOff(Exception):
    """The base moved, or the owner stopped the clone, while GitHub's CI was waited for."""


@attrs.frozen
class Landed:
    """The base has the work, or GitHub's queue has."""

    state: MergeState
    commit: str | None = None
    remark: str | None = None


async def land(journal: Journal, job: Merging, trial: Trial) -> Landed | None:
    """Have the base take the trial, or return None if it has moved since that was made."""
    journal.doing("node", f"Merging into {trial.target.branch}")
    if job.by_github:
        return await _by_github(journal, job, trial)
    has_landed = await (_on_origin(journal, job, trial) if job.remote else _here(journal, trial))
    return Landed(MergeState.MERGED, trial.commit) if has_landed else None


async def bring_fork_along(journal: Journal, job: Merging) -> str | None:
    """Fast-forward a fork's base to its parent's, since the next clone starts on the fork's.

    Returns what the owner must know if that could not be done.
    """
    if job.remote in (None, "origin"):
        return None
    context = journal.context
    clone = journal.clone
    with contextlib.suppress(OwnerError):
        old = (await find_target(context, clone, "origin")).onto.commit
        parent = await find_target(context, clone, job.remote)
        owner = context.workspace(clone).owner()
        if await owner.holds(old, parent.onto.commit):
            return None
        if clone.repository.publish and await owner.holds(parent.onto.commit, old):
            path = Path(clone.repository.path)
            await forge.advance_base(path, context.environ, parent.branch, old, parent.onto.commit)
            return None
    return "It is merged upstream, but new clones lack it until the owner syncs their fork."


async def _here(journal: Journal, trial: Trial) -> bool:
    owner = journal.context.workspace(journal.clone).owner()
    try:
        return await advance(owner, trial.target.branch, trial.target.at, trial.commit)
    except InTheWay as error:
        raise NotMerged(
            "something of the owner's is in the way, and stays as it is. Once they have committed, "
            f"moved or finished it, merge again.\n{quote_data(str(error))}"
        ) from None


async def _on_origin(journal: Journal, job: Merging, trial: Trial) -> bool:
    context = journal.context
    clone = journal.clone
    target = trial.target
    path = Path(clone.repository.path)
    try:
        await forge.advance_base(
            path, context.environ, target.branch, target.onto.commit, trial.commit
        )
    except Refusal:
        # The base may have moved, or have taken the push and only its answer was lost.
        now = await find_target(context, clone, job.remote)
        if now == target:
            raise
        return await context.workspace(clone).owner().holds(now.onto.commit, trial.commit)
    with contextlib.suppress(OwnerError):  # the next clone's start fetches it too
        await find_target(context, clone, job.remote)
    return True


async def _by_github(journal: Journal, job: Merging, trial: Trial) -> Landed | None:
    """Only the clone's own commit is pushed, so CI that has run on it stands."""
    context = journal.context
    url = await _published(journal, job)

    async def last_look() -> None:
        has_moved = await find_target(context, journal.clone, job.remote) != trial.target
        if has_moved or journal.clone.life.ending:
            raise _CalledOff

    branch = trial.target.branch
    try:
        with context.github.noting_limits():
            outcome = await forge.merge_pull(
                url, context.environ, job.work, branch, last_look=last_look
            )
    except _CalledOff:
        return None
    if isinstance(outcome, forge.PullQueued):
        return Landed(MergeState.QUEUED)
    if isinstance(outcome, forge.PullNotMerged):
        state = _STATES.get(outcome.why, MergeState.REFUSED)
        # A clone may have named the jobs of CI.
        why = quote_data(outcome.message) if outcome.checks else outcome.message
        raise NotMerged(f"{url} cannot be merged now. {why}", state)
    with journal.editing() as clone:
        clone.publication.merged_head = job.work
    tree = None
    with contextlib.suppress(OwnerError):  # the next clone's start fetches it too
        await find_target(context, clone, job.remote)
        [tree] = await context.workspace(clone).owner().resolve([f"{outcome.commit}^{{tree}}"])
    remark = None if tree in (None, trial.tree) else _NOT_AS_CHECKED
    return Landed(MergeState.MERGED, outcome.commit, remark)


async def _published(journal: Journal, job: Merging) -> str:
    """Return the pull request that has the work. One that had it before gets no successor."""
    clone = journal.clone
    publication = clone.publication
    has_work = publication.published == job.work or not clone.repository.publish
    if publication.pull_request and has_work:
        return publication.pull_request
    if not clone.repository.publish:
        raise NotMerged("the owner has turned publishing off meanwhile.")
    assert publication.origin_branch
    published = await push_and_describe(journal.context, clone, publication.origin_branch, job.work)
    if published.pull_request is None:
        raise NotMerged(f"it has no pull request. {published.warning}", code=Code.FAILED)
    store = journal.store
    with store.db.transaction():
        if job.follow_until and not journal.clone.life.ending:
            following = Following(until=job.follow_until, looked_at=store.clock())
            store.apply(journal.id, states.Followed(following))
    return published.pull_request
