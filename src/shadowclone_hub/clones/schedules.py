"""This node's schedules in `clones.db`."""

from datetime import datetime, timedelta
from typing import Any

import attrs

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.data import converter
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.records import random_id
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.schedules import HoldUp, Pause, ScheduleInfo

# An ended schedule stays this long, so that a repeat of a write to it is still known.
_KEPT_FOR = timedelta(days=2)
_MOST_FIRINGS = 1000
_WHY_PAUSED = {
    Pause.REVOKED: "It is paused, since its maker has lost its access.",
    Pause.LOCKED: "It is paused by `lock --stop-clones`.",
    Pause.RESTORED: "It is paused, since a backup was restored.",
}


@attrs.define(kw_only=True)
class ScheduleRecord:
    """One row."""

    id: str = attrs.Factory(lambda: "s" + random_id(8))
    start: dict[str, Any]  # the arguments of the `start` that each firing makes
    repository: str
    title: str
    expression: str  # its `when`
    timezone: str
    maker: str  # or whoever last resumed it
    counted_from: datetime  # `next_at` is its first time after this
    next_at: datetime
    last_clones: tuple[str, ...] = ()  # several, if it starts a race
    paused: Pause | None = None
    held_up: HoldUp | None = None
    reason: str | None = None  # of `held_up`
    failed_at: datetime | None = None  # its last try at a start
    ended_at: datetime | None = None

    @property
    def is_active(self) -> bool:
        return not (self.paused or self.ended_at)

    def clear_hold_up(self) -> None:
        self.held_up = None
        self.reason = None
        self.failed_at = None

    def info(self, node: str) -> ScheduleInfo:
        """Describe it as results do."""
        return ScheduleInfo(
            id=self.id,
            node=node,
            repository=self.repository,
            title=self.title,
            when=self.expression,
            timezone=self.timezone,
            next_at=self.next_at if self.is_active else None,
            by=self.maker,
            paused=self.paused,
            held_up=self.held_up if self.is_active else None,
            reason=_WHY_PAUSED[self.paused] if self.paused else self.reason,
            last_clone=next(iter(self.last_clones), None),
        )


@attrs.frozen
class Schedules:
    db: Database
    clock: Clock

    def standing(self) -> list[ScheduleRecord]:
        """Return those that have not ended, the oldest first."""
        sql = "SELECT * FROM schedules WHERE ended_at IS NULL ORDER BY rowid"
        return self.db.all(ScheduleRecord, sql)

    def get(self, id: str, *, even_ended: bool = False) -> ScheduleRecord:
        """Return a schedule as it is now, or raise `Refusal`."""
        found = self.db.one(ScheduleRecord, "SELECT * FROM schedules WHERE id = ?", id)
        if found is None or (found.ended_at and not even_ended):
            message = f"No schedule has the id {one_line(id)}. `list` shows the schedules."
            raise Refusal(Code.NOT_FOUND, message)
        return found

    def due_or_ahead_of(self, limit: datetime) -> list[str]:
        """Return the active ones that are due, the latest last, and those counted from later."""
        sql = (
            "SELECT id FROM schedules WHERE paused IS NULL AND ended_at IS NULL"
            " AND (next_at <= ? OR counted_from > ?) ORDER BY next_at, rowid"
        )
        return [id for (id,) in self.db.rows(sql, self.clock(), limit)]

    def add(self, schedule: ScheduleRecord) -> None:
        self.db.run("DELETE FROM schedules WHERE ended_at < ?", self.clock() - _KEPT_FOR)
        self.db.insert("schedules", schedule)

    def save(self, schedule: ScheduleRecord) -> None:
        """Store a schedule that was read in the same transaction."""
        row = converter.unstructure(schedule)
        del row["id"]
        assignments = ", ".join(f"{column} = ?" for column in row)
        self.db.run(f"UPDATE schedules SET {assignments} WHERE id = ?", *row.values(), schedule.id)

    def pause(self, why: Pause, only: str | None = None) -> list[str]:
        """Pause all that are active, or only the one with this id, and return their ids."""
        sql = (
            "UPDATE schedules SET paused = ? WHERE paused IS NULL AND ended_at IS NULL"
            " AND id = coalesce(?, id) RETURNING id"
        )
        with self.db.transaction():
            return [id for (id,) in self.db.rows(sql, why, only)]

    def has_fired(self, id: str, due_at: datetime) -> bool:
        sql = "SELECT 1 FROM firings WHERE schedule_id = ? AND due_at = ?"
        return bool(self.db.value(sql, id, due_at))

    def note_firing(self, id: str, due_at: datetime) -> None:
        """Remember a time that has had its clone, in case the clock passes it again."""
        self.db.run("REPLACE INTO firings VALUES (?, ?)", id, due_at)
        newest = "SELECT rowid FROM firings WHERE schedule_id = ? ORDER BY rowid DESC LIMIT ?"
        sql = f"DELETE FROM firings WHERE schedule_id = ? AND rowid NOT IN ({newest})"
        self.db.run(sql, id, id, _MOST_FIRINGS)
