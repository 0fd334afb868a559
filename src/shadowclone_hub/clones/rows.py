"""The table `clones`: the queries on it, and how a record becomes a row."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import attrs

from shadowclone_hub.base.clock import Clock, parse_time, utc_now
from shadowclone_hub.base.data import converter, structure
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.records import Clone, Hold
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import State

_PARTS = ("request", "life", "work", "conversation", "publication")
_UNFINISHED = "state IN ('queued', 'working', 'waiting')"
_ACTIVE = f"{_UNFINISHED} AND hold IS NULL"


@attrs.frozen
class Orders:
    """What a runner looks at each time it wakes."""

    state: State
    ending: State | None
    wake: bool


@attrs.frozen
class CloneRows:
    """Finds clones. They are changed only through `Store`, which builds on this."""

    db: Database
    clock: Clock = utc_now

    def find(self, id: str) -> Clone | None:
        return next(iter(self._where("id = ?", id)), None)

    def clone(self, id: str) -> Clone:
        """Return a clone as it is now, or raise `Refusal`."""
        clone = self.find(id)
        if clone is None:
            message = f"No clone has the id {one_line(id)}. `list` shows the clones."
            raise Refusal(Code.NOT_FOUND, message)
        return clone

    def orders(self, id: str) -> Orders:
        [orders] = self.db.all(Orders, "SELECT state, ending, wake FROM clones WHERE id = ?", id)
        return orders

    def active(self) -> list[tuple[str, State]]:
        """Return those that have a runner or need one, oldest first."""
        sql = f"SELECT id, state FROM clones WHERE {_ACTIVE} ORDER BY updated_at, rowid"
        return [(id, State(state)) for id, state in self.db.rows(sql)]

    def awaiting_source(self) -> list[Clone]:
        return self._where("hold = ?", Hold.SOURCE)

    def followed(self) -> list[str]:
        return self._ids("following NOT NULL")

    def of_repository(self, path: str) -> list[str]:
        return self._ids("json_extract(repository, '$.path') = ?", path)

    def race(self, race: str) -> list[Clone]:
        return self._where("race = ? ORDER BY rowid", race)

    def resuming(self) -> dict[str, datetime]:
        """Return the time at which each ended clone resumes by itself."""
        sql = f"SELECT id, resume_at FROM clones WHERE resume_at NOT NULL AND NOT {_UNFINISHED}"
        return {id: parse_time(at) for id, at in self.db.rows(sql)}

    def resuming_but_ended_after(self, time: datetime) -> list[str]:
        return self._ids(f"resume_at NOT NULL AND NOT {_UNFINISHED} AND updated_at > ?", time)

    def ended(self) -> list[str]:
        return self._ids(f"NOT {_UNFINISHED}")

    def ended_in_list(self) -> list[str]:
        """Return the ended clones that are not archived, however many others there are."""
        return self._ids(f"NOT archived AND NOT {_UNFINISHED}")

    def may_go_on(self) -> list[str]:
        """Return all that are unfinished, or would start again by themselves."""
        return self._ids(f"{_UNFINISHED} OR coalesce(resume_at, following, plan) NOT NULL")

    def revisions(self, most: int, *, with_archived: bool = True) -> dict[str, int]:
        """Return a number that grows with each change, for the unfinished and the newest clones."""
        order = f"{_UNFINISHED} DESC, archived, updated_at DESC"
        condition = "" if with_archived else "INDEXED BY listed_clones WHERE NOT archived"
        sql = f"SELECT id, revision FROM clones {condition} ORDER BY {order} LIMIT ?"
        return {row["id"]: row["revision"] for row in self.db.rows(sql, most)}

    def started_within(self, age: timedelta) -> int:
        """Count the clones that are this new. Those from a clock that was ahead count too."""
        sql = "SELECT count(*) FROM clones WHERE created_at > ? AND created_at < ?"
        return int(self.db.value(sql, self.clock() - age, self.clock() + age))

    def _write_changes(self, id: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
        if changes := {column: value for column, value in after.items() if value != before[column]}:
            self._write(id, changes)

    def _write(self, id: str, columns: Mapping[str, Any]) -> None:
        assignments = "".join(f"{column} = ?, " for column in columns)
        sql = f"UPDATE clones SET {assignments}revision = revision + 1 WHERE id = ?"
        self.db.run(sql, *columns.values(), id)

    def _ids(self, condition: str, *parameters: object) -> list[str]:
        rows = self.db.rows(f"SELECT id FROM clones WHERE {condition}", *parameters)
        return [id for (id,) in rows]

    def _where(self, condition: str, *parameters: object) -> list[Clone]:
        rows = self.db.rows(f"SELECT * FROM clones WHERE {condition}", *parameters)
        # `dict(row)` would search the many columns for each name.
        return [_clone_of(dict(zip(row.keys(), row, strict=True))) for row in rows]


def row_of(clone: Clone) -> dict[str, Any]:
    """Return a clone's row, in which each field of each part is a column of the same name."""
    data = converter.unstructure(clone)
    return {"id": clone.id} | {name: value for part in _PARTS for name, value in data[part].items()}


def _clone_of(row: dict[str, Any]) -> Clone:
    return structure({"id": row["id"]} | dict.fromkeys(_PARTS, row), Clone)
