"""What `publish` on a start has left to do, as a clone's record tells it."""

from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.results import CloneWarning, State
from shadowclone_hub.model.warnings import Warn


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
        " OR json_extract(plan, '$.retry_at') <= ?)"
    )
    return [id for (id,) in store.db.rows(sql, store.clock())]


def cancel_publish(store: Store, id: str) -> None:
    """Keep a clone from being published by itself."""
    with store.editing(id) as clone:
        clone.publication.plan = None
