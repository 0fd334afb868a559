"""`publish` on a start: a clone is published once, when it is done and has passed.

The plan leaves the record only after the push, and a push can be repeated, so a kill loses nothing.
It is never made again, or each round of following would begin a new day of following.
"""

from collections.abc import Awaitable, Callable

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.passing import has_changed_nothing, why_not_published_unasked
from shadowclone_hub.clones.publish_plans import (
    RETRY_AFTER,
    cancel_publish,
    is_fulfilled,
    to_publish,
)
from shadowclone_hub.clones.records import Clone, PublishPlan
from shadowclone_hub.model.quoting import without_data_tags
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import State
from shadowclone_hub.node.operations.settling import settle

# Waiting cures none of these, unlike an origin that does not answer.
_FOR_THE_OWNER = (Code.INVALID, Code.NEEDS_CONFIRM)


@attrs.frozen
class PlannedPublishing:
    context: NodeContext
    publish: Callable[[str], Awaitable[str | None]]  # returns what the owner should know

    def watched(self) -> list[str]:
        return to_publish(self.context.store)

    async def act(self, id: str) -> None:
        store = self.context.store
        with store.db.snapshot():
            clone = store.clone(id)
            rivals = store.race(clone.request.race) if clone.request.race else []
        if clone.state != State.DONE:
            return  # the owner was first
        if any(not each.has_ended or each.life.resume_at for each in rivals):
            return
        if is_fulfilled(clone) or clone.work.rank not in (None, 1):
            await trio.to_thread.run_sync(cancel_publish, store, id)
            return
        try:
            obstacle = await self._publish(id)
            may_pass = obstacle is not None
        except (OwnerError, OSError) as error:
            obstacle = f"It was not published. {error}"
            may_pass = not (isinstance(error, Refusal) and error.code in _FOR_THE_OWNER)
        await trio.to_thread.run_sync(self._record, clone, obstacle, may_pass)

    async def _publish(self, id: str) -> str | None:
        """Push its work, if it has any. Return the cause if it still lacks its pull request."""
        clone = await settle(self.context, id)  # which may add the owner's edits to the work
        if has_changed_nothing(clone, self.context.store.turns) or clone.branch is None:
            return None  # a later turn may bring some
        cause = why_not_published_unasked(clone, self.context.store.turns)
        if clone.request.race and clone.work.rank != 1:
            cause = cause or "its race has no winner"
        if cause:
            advice = "Read its diff, and then `publish` it or `send` it more."
            raise Refusal(Code.INVALID, f"That needs the owner, since {cause}. {advice}")
        warning = await self.publish(id)
        return None if is_fulfilled(self.context.store.clone(id)) else warning

    def _record(self, tried: Clone, obstacle: str | None, may_pass: bool) -> None:
        store = self.context.store
        with store.editing(tried.id) as clone:
            plan = clone.publication.plan
            if plan is None or is_fulfilled(clone):
                clone.publication.plan = None
                return
            failures = plan.failures if plan.tried_for == tried.life.updated_at else 0
            goes_on = may_pass and failures < len(RETRY_AFTER)
            said = obstacle and self.context.masker(clone)(without_data_tags(obstacle))
            clone.publication.plan = PublishPlan(
                tried_for=tried.life.updated_at,
                obstacle=said and one_line(said, 600),
                failures=failures + 1,
                retry_at=store.clock() + RETRY_AFTER[failures] if goes_on else None,
            )
