"""Clones, their messages and their questions in `clones.db`: all that a runner and the rest of
the product say to each other."""

from collections.abc import Container, Iterable
from datetime import timedelta

import attrs

from shadowclone_hub.base.clock import Clock, utc_now
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.settings import NodeSettings, Settings
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.store.records import Clone, Delivery, Letter, OpenQuestion
from shadowclone_hub.clones.store.states import Change, Ending, next_state, reason
from shadowclone_hub.tools.refusal import Code, Refusal
from shadowclone_hub.tools.results import QuestionKind, State

# How often a runner looks for what the owner has said.
POLL_SECONDS = 0.1
_UNFINISHED = "state IN ('queued', 'working', 'waiting')"


@attrs.frozen
class Store:
    db: Database
    clock: Clock = utc_now

    def settings(self) -> NodeSettings:
        return Settings(self.db, NodeSettings).read()

    def clone(self, id: str) -> Clone:
        clone = self.db.one(Clone, "SELECT * FROM clones WHERE id = ?", id)
        if clone is None:
            raise _unknown(id)
        return clone

    def orders(self, id: str) -> tuple[State, State | None]:
        """Its state and its `ending`, cheaply enough to poll."""
        for state, ending in self.db.rows("SELECT state, ending FROM clones WHERE id = ?", id):
            return State(state), ending and State(ending)
        raise _unknown(id)

    def unfinished(self) -> list[tuple[str, State]]:
        """Oldest first."""
        sql = f"SELECT id, state FROM clones WHERE {_UNFINISHED} ORDER BY updated_at, rowid"
        return [(id, State(state)) for id, state in self.db.rows(sql)]

    def ended_before(self, age: timedelta) -> list[str]:
        sql = f"SELECT id FROM clones WHERE NOT {_UNFINISHED} AND updated_at <= ?"
        return [id for (id,) in self.db.rows(sql, self.clock() - age)]

    def revisions(self, most: int) -> dict[str, int]:
        """Those of the unfinished clones and the newest others."""
        sql = (
            f"SELECT id, revision FROM clones ORDER BY {_UNFINISHED} DESC, updated_at DESC LIMIT ?"
        )
        return {row["id"]: row["revision"] for row in self.db.rows(sql, most)}

    def started_within(self, age: timedelta) -> int:
        sql = "SELECT count(*) FROM clones WHERE created_at > ?"
        return int(self.db.value(sql, self.clock() - age))

    def add(self, clone: Clone) -> None:
        with self.db.transaction():
            self.db.insert("clones", attrs.evolve(clone, reason=reason(clone.state, None)))
            self.post(Letter(clone_id=clone.id, text=clone.task))

    def forget(self, clone: Clone) -> bool:
        """False if it has been given more to do since it was read."""
        sql = "DELETE FROM clones WHERE id = ? AND updated_at = ? RETURNING id"
        return bool(self.db.rows(sql, clone.id, clone.updated_at))

    def update(self, id: str, **fields: object) -> None:
        changes = "".join(f"{name} = ?, " for name in fields) + "revision = revision + 1"
        self.db.run(f"UPDATE clones SET {changes} WHERE id = ?", *fields.values(), id)

    def move(self, id: str, change: Change | State, cause: str | None = None) -> None:
        """The only way that a state changes."""
        with self.db.transaction():
            state = next_state(self.clone(id).state, change)
            self.update(id, state=state, reason=reason(state, cause), updated_at=self.clock())

    def launch(self, id: str) -> None:
        with self.db.transaction():
            if self.clone(id).state == State.QUEUED:
                self.move(id, Change.LAUNCHED)
                self.update(id, wake=False, activity="Starting")

    def call_off(self, id: str, state: State) -> None:
        """Tell a clone's runner to save it and end it in `state`."""
        with self.db.transaction():
            self.close_questions(id)
            self.update(id, ending=state, activity="Saving its work")

    def finish(self, id: str, ending: Ending) -> None:
        """End a saved clone, or queue it again if a message came too late for its agent."""
        with self.db.transaction():
            self.close_questions(id)
            clone = self.clone(id)
            unread = ending.state == State.DONE and self.letters(id, Delivery.PENDING)
            if clone.wake or unread:
                self.move(id, Change.SENT)
            else:
                self.move(id, ending.state, ending.cause)
            self.update(id, ending=None, rescues=0, activity=None)

    def post(self, letter: Letter) -> None:
        self.db.insert("messages", letter)

    def letters(self, id: str, delivery: Delivery) -> list[Letter]:
        sql = "SELECT * FROM messages WHERE clone_id = ? AND delivery = ? ORDER BY rowid"
        return self.db.all(Letter, sql, id, delivery)

    def latest_messages(self, id: str, most: int) -> list[Letter]:
        sql = "SELECT * FROM messages WHERE clone_id = ? AND caller NOT NULL ORDER BY rowid DESC"
        return self.db.all(Letter, f"{sql} LIMIT ?", id, most)[::-1]

    def mark(self, letter_id: str, delivery: Delivery) -> None:
        self.db.run("UPDATE messages SET delivery = ? WHERE id = ?", delivery, letter_id)

    def notice_messages(self, id: str) -> None:
        """One that a working runner has noticed does not queue the clone again after a bad end."""
        waking = "id = ? AND wake AND ending IS NULL"
        if self.db.value(f"SELECT 1 FROM clones WHERE {waking}", id):  # spares the write lock
            self.db.run(f"UPDATE clones SET wake = 0 WHERE {waking}", id)

    def hand_over(self, id: str) -> list[Letter]:
        """The pending messages, marked before an agent sees them. One that is ending gets none."""
        with self.db.transaction():
            if self.orders(id)[1]:
                return []
            letters = self.letters(id, Delivery.PENDING)
            for letter in letters:
                self.mark(letter.id, Delivery.HANDED)
            self.update(id, wake=False)
            return letters

    def questions(self, id: str) -> list[OpenQuestion]:
        sql = "SELECT * FROM questions WHERE clone_id = ? ORDER BY rowid"
        return self.db.all(OpenQuestion, sql, id)

    def unanswered(self, id: str) -> list[OpenQuestion]:
        return [question for question in self.questions(id) if question.answer is None]

    def ask(self, id: str, questions: Iterable[OpenQuestion]) -> None:
        with self.db.transaction():
            if self.clone(id).ending is None:
                for question in questions:
                    self.db.insert("questions", question)
                self.move(id, Change.ASKED)

    def answer(self, question: OpenQuestion, text: str, caller: str) -> None:
        with self.db.transaction():
            sql = "UPDATE questions SET answer = ?, caller = ? WHERE clone_id = ? AND id = ?"
            self.db.run(sql, text, caller, question.clone_id, question.id)
            self._resume_if_answered(question.clone_id)

    def settle(self, question: OpenQuestion) -> None:
        with self.db.transaction():
            sql = "DELETE FROM questions WHERE clone_id = ? AND id = ?"
            self.db.run(sql, question.clone_id, question.id)
            self._resume_if_answered(question.clone_id)

    def close_questions(self, id: str, only: Container[str] | None = None) -> None:
        """An answer that the agent can no longer take as one becomes a message."""
        with self.db.transaction():
            for question in self.questions(id):
                if only is not None and question.id not in only:
                    continue
                if question.kind == QuestionKind.QUESTION and question.answer is not None:
                    text = f"You asked: {question.text}\nThe answer: {question.answer}"
                    self.post(Letter(clone_id=id, text=text, caller=question.caller))
                self.settle(question)

    def _resume_if_answered(self, id: str) -> None:
        if self.clone(id).state == State.WAITING and not self.unanswered(id):
            self.move(id, Change.ANSWERED)
        else:
            self.update(id)


def _unknown(id: str) -> Refusal:
    return Refusal(Code.NOT_FOUND, f"No clone has the id {one_line(id)}. `list` shows the clones.")
