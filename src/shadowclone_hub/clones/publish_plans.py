"""What `publish` on a start has left to do, as a clone's record tells it."""

from datetime import datetime, timedelta

from shadowclone_hub.base.clock import LEAST_STEP_BACK
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.results import CloneWarning, State
from shadowclone_hub.model.warnings import Warn

RETRY_AFTER = tuple(timedelta(minutes=minutes) for minutes in (1, 5, 15, 60, 240))


def is_fulfilled(clone: Clone) -> bool:
    """Say whether its work has left, by whoever's word. Later work then needs a `publish`."""
    branch = clone.publication.origin_branch
    is_half_done = branch is not None and branch.description_due
    return clone.work.merged or (clone.publication.published is not None and not is_half_done)


def is_publish_due(clone: Clone) -> bool:
    """Say whether it is done, and the first try at publishing that work is yet to end."""
    plan = clone.publication.plan
    if plan is None or clone.state != State.DONE or clone.request.race:
        return False
    return plan.tried_for != clone.life.updated_at and not clone.work.is_empty


def publish_warnings(clone: Clone) -> tuple[CloneWarning, ...]:
    """Return a warning if a done clone was to be published, and was not."""
    plan = clone.publication.plan
    if plan and plan.obstacle and clone.state == State.DONE and not is_fulfilled(clone):
        return (CloneWarning(Warn.NOT_PUBLISHED, plan.obstacle),)
    return ()


def to_publish(store: Store) -> list[str]:
    """Return the done clones that have not been tried as they are now, or are to be again."""
    sql = (
        "SELECT id FROM clones INDEXED BY clones_to_publish WHERE plan NOT NULL AND state = 'done'"
        " AND (json_extract(plan, '$.tried_for') IS NOT updated_at"
        " OR json_extract(plan, '$.retry_at') NOT NULL)"
    )
    clones = filter(None, (store.find(id) for (id,) in store.db.rows(sql)))
    return [clone.id for clone in clones if _is_due(clone, store.clock())]


def _is_due(clone: Clone, now: datetime) -> bool:
    plan = clone.publication.plan
    if plan is None or plan.tried_for != clone.life.updated_at:
        return plan is not None
    if plan.retry_at is None:
        return False
    tried_at = plan.retry_at - RETRY_AFTER[plan.failures - 1]
    has_clock_stepped_back = tried_at > now + LEAST_STEP_BACK
    return plan.retry_at <= now or has_clock_stepped_back


def cancel_publish(store: Store, id: str) -> None:
    """Keep a clone from being published by itself."""
    with store.editing(id) as clone:
        clone.publication.plan = None
