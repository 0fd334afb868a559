"""The records of a clone's turns. Whatever needs the past reads it here."""

import contextlib
from collections.abc import Iterator

import attrs

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.clones.records import Bookmark, Clone, Exchange, TurnRecord
from shadowclone_hub.model.findings import Finding
from shadowclone_hub.model.results import Check, State

_MOST_EXCHANGES = 200  # of one turn. The log has the earlier ones.


def bookmark_of(clone: Clone) -> Bookmark:
    """Note how a clone is now. Its conversation is marked only once no agent writes to it."""
    branch = clone.publication.origin_branch
    return Bookmark(
        state=clone.state,
        turn_failed=clone.life.turn_failed,
        kind=clone.kind,
        agent=clone.agent.name,
        model=clone.request.model,
        effort=clone.request.effort,
        base=clone.work.base,
        lasting=clone.work.lasting,
        retouched_tests=clone.work.retouched_tests,
        rewrites=clone.work.ledger.rewrites,
        first_turn=branch.first_turn if branch else 1,
        session=clone.conversation.session,
        recap_due=clone.conversation.recap_due,
    )


@attrs.frozen
class Turns:
    db: Database
    clock: Clock

    def of(self, id: str) -> list[TurnRecord]:
        """Return all of a clone's turns, the oldest first."""
        return self.db.all(TurnRecord, "SELECT * FROM turns WHERE clone_id = ? ORDER BY number", id)

    def standing(self, id: str) -> list[TurnRecord]:
        """Return those that were not undone, which are the clone's story."""
        return [turn for turn in self.of(id) if not turn.undone]

    def latest(self, id: str) -> TurnRecord | None:
        """Return the newest turn that stands."""
        return next(iter(self._newest(id, "NOT undone", most=1)), None)

    def has_one_to_undo(self, id: str) -> bool:
        """Say whether a turn stands whose start is known, as that of no earlier release is."""
        sql = "SELECT 1 FROM turns WHERE clone_id = ? AND at_start NOT NULL AND NOT undone"
        return bool(self.db.value(sql, id))

    def reports(self, id: str, most: int) -> list[str]:
        """Return the newest reports, the oldest of them first."""
        turns = self._newest(id, "report NOT NULL AND NOT undone", most=most)
        return [turn.report for turn in reversed(turns) if turn.report]

    def last_report(self, id: str) -> str | None:
        return next(iter(self.reports(id, most=1)), None)

    def last_findings(self, id: str) -> tuple[Finding, ...] | None:
        turns = self._newest(id, "findings NOT NULL AND NOT undone", most=1)
        return turns[0].findings if turns else None

    def last_check(self, clone: Clone) -> Check | None:
        """Return the check of its present commit, or else that command's newest result."""
        same_command = "NOT undone AND check_command = ?", clone.repository.check
        return self.check_of_tip(clone) or self._newest_check(clone, *same_command)

    def check_of_tip(self, clone: Clone) -> Check | None:
        """Return the newest result of the clone's present check on its present commit."""
        condition = "json_extract(last_check, '$.commit') = ? AND check_command = ?"
        return self._newest_check(clone, condition, clone.tip, clone.repository.check)

    def note_check(self, clone: Clone, check: Check) -> None:
        """Record in the latest turn a result of the clone's present check."""
        with self.editing(clone) as turn:
            earlier = turn.last_check
            if earlier and earlier.commit == turn.end_commit != check.commit:
                turn.end_check = earlier  # a publish or the owner has moved the branch since
            turn.last_check = check
            turn.check_command = clone.repository.check

    def begin(self, clone: Clone, mark: str | None = None) -> TurnRecord:
        """End the latest turn, and add one that starts at the clone's present commit."""
        with self.db.transaction():
            self.end(clone)
            latest = self.latest(clone.id)
            newest = self._newest_of_all(clone.id)
            turn = TurnRecord(
                clone_id=clone.id,
                number=newest.number + 1 if newest else 1,
                agent=clone.agent.name,
                began_at=self.clock(),
                start_commit=clone.tip,
                follows=latest.number if latest else 0,
                at_start=attrs.evolve(bookmark_of(clone), mark=mark),
            )
            self.db.insert("turns", turn)
            return turn

    def end(self, clone: Clone, state: State | None = None) -> None:
        """If a turn is under way, end it now, at the clone's present commit and in its state."""
        with self.db.transaction():
            for turn in self._newest(clone.id, "began_at NOT NULL AND ended_at IS NULL", most=1):
                turn.ended_at = self.clock()
                turn.end_commit = clone.tip
                turn.at_end = attrs.evolve(bookmark_of(clone), state=state or clone.state)
                self.db.insert("turns", turn, replace=True)

    def note_mark(self, clone: Clone, mark: str | None) -> None:
        """Record where the latest turn's conversation ends, unless that is known or has gone on."""
        with self.db.transaction():
            turn = self.latest(clone.id)
            if not (mark and turn and turn.at_end) or turn.at_end.mark:
                return
            if turn.at_end.session == clone.conversation.session:
                turn.at_end = attrs.evolve(turn.at_end, mark=mark)
                self.db.insert("turns", turn, replace=True)

    @contextlib.contextmanager
    def editing(self, clone: Clone) -> Iterator[TurnRecord]:
        """Give the latest turn, or else an undone or a first one, and store it at the end."""
        with self.db.transaction():
            turn = self.latest(clone.id) or self._newest_of_all(clone.id) or self.begin(clone)
            yield turn
            self.db.insert("turns", turn, replace=True)
            self._note_change(clone.id)

    def add_exchange(self, clone: Clone, exchange: Exchange) -> None:
        with self.editing(clone) as turn:
            turn.exchanges = (*turn.exchanges, exchange)[-_MOST_EXCHANGES:]

    def forget_checks(self, id: str) -> None:
        self.db.run("UPDATE turns SET last_check = NULL, end_check = NULL WHERE clone_id = ?", id)
        self._note_change(id)

    def forget_commits(self, id: str) -> None:
        """For work that is gone: no turn names a commit or a check of it any longer."""
        columns = "start_commit = NULL, end_commit = NULL, last_check = NULL, end_check = NULL"
        self.db.run(f"UPDATE turns SET {columns} WHERE clone_id = ?", id)

    def replace(self, id: str, turns: list[TurnRecord]) -> None:
        """Put these in place of all of a clone's turns."""
        with self.db.transaction():
            self.db.run("DELETE FROM turns WHERE clone_id = ?", id)
            for turn in turns:
                self.db.insert("turns", turn)

    def _note_change(self, id: str) -> None:
        """Have the clone's summary made again, since that shows its check and its outcome."""
        self.db.run("UPDATE clones SET revision = revision + 1 WHERE id = ?", id)

    def _newest_check(self, clone: Clone, condition: str, *parameters: object) -> Check | None:
        """No check counts if there is no work to check, or no consent to check it."""
        if clone.work.is_empty or clone.repository.lacks_consent:
            return None
        turns = self._newest(clone.id, f"last_check NOT NULL AND {condition}", *parameters, most=1)
        return turns[0].last_check if turns else None

    def _newest_of_all(self, id: str) -> TurnRecord | None:
        return next(iter(self._newest(id, "1", most=1)), None)

    def _newest(self, id: str, condition: str, *parameters: object, most: int) -> list[TurnRecord]:
        sql = f"SELECT * FROM turns WHERE clone_id = ? AND {condition} ORDER BY number DESC LIMIT ?"
        return self.db.all(TurnRecord, sql, id, *parameters, most)
