"""`schedule`, which makes or resumes one, and `stop` with a schedule's id."""

from collections.abc import Callable
from datetime import datetime

import attrs
import trio

from shadowclone_hub.clones.schedules import ScheduleRecord, Schedules
from shadowclone_hub.model.arguments import to_params
from shadowclone_hub.model.calls import Schedule, Start, Stop
from shadowclone_hub.model.refusal import Code, Refusal, invalid
from shadowclone_hub.model.results import Scheduled
from shadowclone_hub.model.schedules import MOST_SCHEDULES
from shadowclone_hub.node.operations import starting
from shadowclone_hub.node.operations.repeats import Repeats
from shadowclone_hub.node.timing import Timing, read_timing
from shadowclone_hub.node.upkeep import Upkeep, logged

_NOT_OF_A_FIRING = ("node", "request_id", "confirm", "id", "when", "timezone")
_NOT_SERVED = "It fires only while `shadowclone-hub serve` or `link` runs there, and none does."


def timing_of(schedule: ScheduleRecord) -> Timing:
    return Timing(schedule.expression, schedule.timezone)


def count_from(schedules: Schedules, schedule: ScheduleRecord, moment: datetime) -> bool:
    """Set its next time: the first after `moment` that has not fired. False if there is none."""
    schedule.counted_from = moment
    schedule.clear_hold_up()
    for time in timing_of(schedule).after(moment):
        if not schedules.has_fired(schedule.id, time):
            schedule.next_at = time
            return True
    return False


@attrs.frozen
class Scheduling:
    upkeep: Upkeep

    @property
    def _schedules(self) -> Schedules:
        store = self.upkeep.context.store
        return Schedules(store.db, store.clock)

    @property
    def _repeats(self) -> Repeats:
        store = self.upkeep.context.store
        return Repeats(store.db, store.clock)

    async def schedule(self, call: Schedule, by: str) -> Scheduled:
        """Make a schedule, or end the pause of the one that the call names."""
        if id := call.id:
            return await self._write(call, by, id, lambda: self._resume(id, by))
        if earlier := self._repeats.earlier(call):
            return await self._write(call, by, earlier, lambda: None)
        record = await self._plan(call, by)
        return await self._write(call, by, record.id, lambda: self._add(record))

    async def remove(self, call: Stop, by: str) -> Scheduled:
        """End a schedule. The clones that it has started go on."""

        def end() -> None:
            schedule = self._schedules.get(call.id)
            schedule.ended_at = self._schedules.clock()
            schedule.paused = None
            schedule.clear_hold_up()
            self._schedules.save(schedule)
            self._repeats.note_stop(call.id)

        return await self._write(call, by, call.id, end)

    async def _plan(self, call: Schedule, by: str) -> ScheduleRecord:
        """Prepare its start once and throw that away, so a mistake shows now and not at night."""
        context = self.upkeep.context
        now = context.store.clock()
        assert call.when
        timing = await trio.to_thread.run_sync(
            read_timing, call.when, call.timezone, context.environ, now
        )
        self._require_room()
        trial = await starting.plan_start(context, call)
        with logged("what a schedule had prepared was not removed"):
            await starting.clean_up(context, trial)
        request = trial.clones[0].request
        name = request.repository.name
        arguments = to_params(call, _NOT_OF_A_FIRING)["arguments"]
        return ScheduleRecord(
            start=arguments | {"operation": Start.operation, "repository": name},
            repository=name,
            title=request.title,
            expression=timing.when,
            timezone=timing.timezone,
            maker=by,
            counted_from=now,
            next_at=next(timing.after(now)),
        )

    def _require_room(self) -> None:
        if len(self._schedules.standing()) >= MOST_SCHEDULES:
            message = f"This node has {MOST_SCHEDULES} schedules, the limit. `stop` one first."
            raise Refusal(Code.LIMIT, message)

    def _add(self, schedule: ScheduleRecord) -> None:
        self._require_room()
        self._schedules.add(schedule)

    def _resume(self, id: str, by: str) -> None:
        """What a pause has skipped is not made up for, unless it was the schedule's only time."""
        schedule = self._schedules.get(id)
        if not schedule.paused:
            raise invalid(f"{id} is not paused. To change it, `stop` it and make another.")
        schedule.paused = None
        schedule.maker = by
        count_from(self._schedules, schedule, max(self._schedules.clock(), schedule.counted_from))
        self._schedules.save(schedule)

    async def _write(
        self, call: Schedule | Stop, by: str, id: str, change: Callable[[], None]
    ) -> Scheduled:
        """Make a change and remember its call in one transaction, unless that call is a repeat."""
        store = self.upkeep.context.store

        def write() -> Scheduled:
            with store.db.transaction():
                earlier = self._repeats.earlier(call)
                if earlier is None:
                    change()
                self._repeats.remember(call, earlier or id, by, repeated=bool(earlier))
                schedule = self._schedules.get(earlier or id, even_ended=True)
            info = schedule.info(store.settings().name)
            return Scheduled(schedule=info, repeated=bool(earlier), warning=self._news(schedule))

        return await trio.to_thread.run_sync(write)

    def _news(self, schedule: ScheduleRecord) -> str | None:
        if schedule.ended_at:
            return "The schedule is removed. Any clone that it has started goes on."
        if schedule.paused:
            return None
        words = timing_of(schedule).in_words(schedule.next_at)
        return words if self.upkeep.is_served else f"{words} {_NOT_SERVED}"
