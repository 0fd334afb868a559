"""Remembers each write with its caller, so that a repeat does nothing more."""

import hashlib
import json
from datetime import datetime, timedelta

import attrs

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.model.arguments import to_params
from shadowclone_hub.model.calls import AUTO_PREFIX, Run, Schedule, Send, Start, Undo, Write
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.schedules import is_schedule_id

MEMORY = timedelta(hours=24)
# A model whose answer was lost calls again, with no id of its own to show that it is a repeat.
AUTO_WINDOW = timedelta(minutes=2)
# The writes that absorb such a call, and those that do so only until the clone's next turn.
_ABSORBING = (Start, Schedule, Send)
_ABSORBING_BETWEEN_TURNS = (Run, Undo)
_LAST_TURN = "SELECT coalesce(max(number), 0) FROM turns WHERE clone_id = ?"


@attrs.frozen
class _Request:
    id: str
    fingerprint: str
    clone_id: str | None
    schedule_id: str | None
    caller: str
    at: datetime
    absorbs: bool  # whether an identical write with an automatic id counts as its repeat
    warning: str | None = None  # of its result, which the caller may never have seen
    attached: str | None = None
    base_commit: str | None = None  # what its `base`, or the default one, meant then
    after_turn: int | None = None  # the clone's last, if a later one makes the same words new


@attrs.frozen
class Repeats:
    db: Database
    clock: Clock
    attached: str | None = None  # the digest of the files that would go with this write

    def earlier(self, call: Write) -> str | None:
        """Return the clone or schedule that this very write has acted on, if it is a repeat."""
        request = self._request_for(call)
        return None if request is None else request.clone_id or request.schedule_id

    def earlier_warning(self, call: Write) -> str | None:
        request = self._request_for(call)
        return None if request is None else request.warning

    def has_same_files(self, call: Write) -> bool:
        """Say whether the files that wait are copies of those that went with the earlier write."""
        request = self._request_for(call)
        return bool(request and self.attached and request.attached == self.attached)

    def remember(
        self,
        call: Write,
        id: str,
        caller: str,
        *,
        repeated: bool,
        warning: str | None = None,
        base_commit: str | None = None,
    ) -> None:
        """Store a write. A repeat's own id is kept too, for a retry after the two minutes."""
        now = self.clock()
        # The clock has stepped back, and would pass through these requests' windows again.
        self.db.run("UPDATE requests SET absorbs = 0 WHERE absorbs AND at >= ?", now + AUTO_WINDOW)
        self.db.run("DELETE FROM requests WHERE id = ? AND at <= ?", call.request_id, now - MEMORY)
        if not self.db.value("SELECT 1 FROM requests WHERE id = ?", call.request_id):
            is_between_turns = isinstance(call, _ABSORBING_BETWEEN_TURNS)
            absorbs = (isinstance(call, _ABSORBING) or is_between_turns) and not repeated
            if isinstance(call, Send) and call.only_renames:  # an earlier title may be wanted back
                absorbs = False
            if isinstance(call, Schedule) and call.id:  # it may have been paused again
                absorbs = False
            request = _Request(
                call.request_id,
                _fingerprint(call),
                None if is_schedule_id(id) else id,
                id if is_schedule_id(id) else None,
                caller,
                now,
                absorbs,
                warning,
                self.attached,
                base_commit,
                self.db.value(_LAST_TURN, id) if is_between_turns else None,
            )
            self.db.insert("requests", request)

    def forget(self, call: Write) -> None:
        """Let a write run again under its id, since it has ended in a refusal after all."""
        self.db.run("DELETE FROM requests WHERE id = ?", call.request_id)

    def earlier_base(self, call: Write) -> tuple[str, str] | None:
        """Return the clone and base commit of a write that this one repeats by its words alone."""
        request = self._request_for(call)
        if request is None or request.id == call.request_id or request.base_commit is None:
            return None
        assert request.clone_id
        return request.clone_id, request.base_commit

    def note_base_moved(self, call: Write, old_commit: str) -> None:
        """Let the same words do their work again, now that they mean another commit."""
        sql = "UPDATE requests SET absorbs = 0 WHERE fingerprint = ? AND base_commit = ?"
        self.db.run(sql, _fingerprint(call), old_commit)

    def let_act_again(self, call: Write) -> None:
        """Make the next write with these words a new one."""
        self.db.run("UPDATE requests SET absorbs = 0 WHERE fingerprint = ?", _fingerprint(call))

    def note_stop(self, id: str) -> None:
        """Let the same words act on this clone or schedule again at once, as after a stop."""
        column = "schedule_id" if is_schedule_id(id) else "clone_id"
        self.db.run(f"UPDATE requests SET absorbs = 0 WHERE {column} = ?", id)

    def _request_for(self, call: Write) -> _Request | None:
        fingerprint = _fingerprint(call)
        now = self.clock()
        sql = "SELECT * FROM requests WHERE id = ? AND at > ?"
        if request := self.db.one(_Request, sql, call.request_id, now - MEMORY):
            if request.fingerprint != fingerprint:
                message = "This request_id was used with other arguments. Pass a new one."
                raise Refusal(Code.INVALID, message, call.request_id)
            return request
        if not call.request_id.startswith(AUTO_PREFIX):
            return None
        sql = "SELECT * FROM requests WHERE fingerprint = ? AND absorbs AND at > ? AND at < ?"
        window = now - AUTO_WINDOW, now + AUTO_WINDOW
        requests = self.db.all(_Request, f"{sql} ORDER BY at DESC", fingerprint, *window)
        return next(filter(self._still_absorbs, requests), None)

    def _still_absorbs(self, request: _Request) -> bool:
        # With no files, it may be the retry of one that took them along.
        if self.attached not in (None, request.attached):
            return False
        return request.after_turn in (None, self.db.value(_LAST_TURN, request.clone_id))


def _fingerprint(call: Write) -> str:
    params = to_params(call, without=("node", "request_id", "confirm"))
    return hashlib.sha256(json.dumps(params, sort_keys=True).encode()).hexdigest()
