"""A schedule whose time has come starts its clone.

One transaction adds the clone and moves the schedule's next time past the present. So a kill loses
no firing and repeats none, and all that were missed count as one.
"""

import logging
import math
import time
from collections.abc import Sequence
from datetime import datetime, timedelta

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.budget import schedules_must_wait
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.passing import has_changed_nothing
from shadowclone_hub.clones.schedules import ScheduleRecord, Schedules
from shadowclone_hub.model.arguments import parse_call
from shadowclone_hub.model.calls import CLONE_TOOL, Start
from shadowclone_hub.model.quoting import without_data_tags
from shadowclone_hub.model.results import State
from shadowclone_hub.model.schedules import HoldUp
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.node.janitor import free_workspace
from shadowclone_hub.node.operations import starting, writes
from shadowclone_hub.node.operations.entrants import default_agent, entrants_of
from shadowclone_hub.node.operations.scheduling import count_from
from shadowclone_hub.node.upkeep import logged

log = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=5)
# A clock that steps back by more was wrong, and the schedule must not wait for it to catch up.
LONGEST_STEP_BACK = timedelta(days=1)
# A joined node that has just started or woken gives its hub this long to pause a schedule.
HUB_SECONDS = 40
_SLEPT = timedelta(minutes=1)

Obstacle = tuple[HoldUp, str]


@attrs.define
class Firing:
    context: NodeContext
    _looked_at: datetime | None = attrs.field(default=None, init=False)
    _waits_for_hub_until: float = attrs.field(default=0, init=False)

    @property
    def _schedules(self) -> Schedules:
        return Schedules(self.context.store.db, self.context.store.clock)

    def heard_from_hub(self) -> None:
        """Note that the pauses which the hub had for this node have arrived."""
        self._looked_at = self.context.store.clock()
        self._waits_for_hub_until = 0

    def note_dial(self, *, is_locked: bool) -> None:
        """Go on waiting for a hub that is locked, since it may have an order to pause all."""
        if is_locked and self._waits_for_hub():
            self._waits_for_hub_until = math.inf
        elif self._waits_for_hub_until == math.inf:
            self._waits_for_hub_until = time.monotonic() + HUB_SECONDS

    def watched(self) -> list[str]:
        if self._waits_for_hub() or self.context.store.settings().is_ending:
            return []
        return self._schedules.due_or_ahead_of(self.context.store.clock() + LONGEST_STEP_BACK)

    def _waits_for_hub(self) -> bool:
        now = self.context.store.clock()
        has_woken = self._looked_at is None or now - self._looked_at > _SLEPT
        self._looked_at = now
        if has_woken and self.context.home.link_file.exists():
            self._waits_for_hub_until = time.monotonic() + HUB_SECONDS
        return time.monotonic() < self._waits_for_hub_until

    async def act(self, id: str) -> None:
        schedule = self._schedules.get(id, even_ended=True)
        now = self.context.store.clock()
        if not schedule.is_active:
            return
        if schedule.next_at > now:
            await trio.to_thread.run_sync(self._count_from_now, id)
        elif not (schedule.failed_at and abs(now - schedule.failed_at) < RETRY_AFTER):
            try:
                await self._fire(schedule)
            except (OwnerError, OSError) as error:
                said = one_line(self.context.masker()(without_data_tags(str(error))), 300)
                failure = HoldUp.FAILED, f"Its clone could not start: {said}"
                await trio.to_thread.run_sync(self._hold_up, schedule, failure, now)

    async def _fire(self, schedule: ScheduleRecord) -> None:
        context = self.context
        call = parse_call(CLONE_TOOL, schedule.start)
        assert isinstance(call, Start)
        if obstacle := self._obstacle(schedule, self._likely_agents(call)):
            if obstacle != (schedule.held_up, schedule.reason):
                await trio.to_thread.run_sync(self._hold_up, schedule, obstacle)
            return
        new = await starting.plan_start(context, call)
        try:
            archived = await trio.to_thread.run_sync(self._start, schedule, new)
        finally:
            with logged("what a firing had prepared was not removed"):
                await starting.clean_up(context, new)
        for id in archived:
            with logged(f"the workspace of {id} was not removed"):
                await free_workspace(context, id)

    def _likely_agents(self, call: Start) -> list[str]:
        """Name its agents from the records alone, so that a firing which waits fetches nothing."""
        context = self.context
        repository = context.registry.repository(call.repository)
        source = context.store.find(call.from_) if call.from_ else None
        default = default_agent(context, call, repository, source, None, None)
        return [agent.name for agent, _ in entrants_of(context, call, default)]

    def _obstacle(self, schedule: ScheduleRecord, agents: Sequence[str]) -> Obstacle | None:
        store = self.context.store
        for last in filter(None, map(store.find, schedule.last_clones)):
            if not last.has_ended or last.life.resume_at:
                return HoldUp.UNFINISHED, f"Its last clone, {last.id}, is unfinished."
        return schedules_must_wait(store, agents)

    def _start(self, seen: ScheduleRecord, new: starting.NewClones) -> list[str]:
        """Add the clones, if the firing is still due. Return the earlier ones that it archived."""
        store = self.context.store
        with store.db.transaction():
            schedule = self._still_due(seen)
            if schedule is None:
                return []
            now = store.clock()
            if obstacle := self._obstacle(schedule, [clone.agent.name for clone in new.clones]):
                self._hold_up(schedule, obstacle, now)
                return []
            for clone in new.clones:
                clone.request.schedule = schedule.id
            starting.add(self.context, new)
            archived = list(filter(self._was_idle, schedule.last_clones))
            for id in archived:
                writes.archive(self.context, id)
            schedule.last_clones = tuple(clone.id for clone in new.clones)
            self._schedules.note_firing(schedule.id, schedule.next_at)
            if not count_from(self._schedules, schedule, max(now, schedule.next_at)):
                schedule.ended_at = now
            self._schedules.save(schedule)
        log.info("schedule %s: start %s", schedule.id, ", ".join(schedule.last_clones))
        return archived

    def _was_idle(self, id: str) -> bool:
        """Say whether a clone changed nothing, and the owner has not taken it up since."""
        store = self.context.store
        clone = store.find(id)
        if clone is None or clone.state != State.DONE or clone.life.archived:
            return False
        is_idle = clone.work.has_lasting(Warn.NO_CHANGE) and has_changed_nothing(clone, store.turns)
        return is_idle and not store.latest_messages(id, 1)

    def _still_due(self, seen: ScheduleRecord) -> ScheduleRecord | None:
        """Read a schedule again. A pause, a stop or another process may have come first."""
        schedule = self._schedules.get(seen.id, even_ended=True)
        return schedule if schedule.is_active and schedule.next_at == seen.next_at else None

    def _hold_up(
        self, seen: ScheduleRecord, obstacle: Obstacle, failed_at: datetime | None = None
    ) -> None:
        with self.context.store.db.transaction():
            if schedule := self._still_due(seen):
                schedule.held_up, schedule.reason = obstacle
                schedule.failed_at = failed_at
                self._schedules.save(schedule)

    def _count_from_now(self, id: str) -> None:
        store = self.context.store
        with store.db.transaction():
            schedule = self._schedules.get(id, even_ended=True)
            if schedule.counted_from > store.clock() + LONGEST_STEP_BACK:
                count_from(self._schedules, schedule, store.clock())
                self._schedules.save(schedule)
