"""Clones, their messages and their questions in `clones.db`: all that a runner and the rest of
the product say to each other."""

from collections.abc import Container, Iterable
from datetime import datetime, timedelta

import attrs

from shadowclone_hub.base.clock import Clock, parse_time, utc_now
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.settings import NodeSettings, Settings
from shadowclone_hub.base.text import one_line
from shadowclone_hub.base.wakeups import Notifier
from shadowclone_hub.clones import states
from shadowclone_hub.clones.races import ranks
from shadowclone_hub.clones.records import Clone, Delivery, Hold, OpenQuestion, StoredMessage
from shadowclone_hub.clones.states import Effect, Ending, Event
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import QuestionKind, Quota, State

_UNFINISHED = "state IN ('queued', 'working', 'waiting')"
_ACTIVE = f"{_UNFINISHED} AND hold IS NULL"
_AFTER_A_BREAK = (
    "Your work was broken off by something outside it. Your last command may have half run, so "
    "look at what it left. Then go on with the task."
)


@attrs.frozen
class Orders:
    """What a runner looks at each time it wakes."""

    state: State
    ending: State | None
    wake: bool


@attrs.frozen
class Store:
    db: Database
    clock: Clock = utc_now

    def settings(self) -> NodeSettings:
        return Settings(self.db, NodeSettings).read()

    def notifier(self, id: str) -> Notifier:
        """Rung for this clone's runner alone, so that other clones' news does not wake it."""
        return attrs.evolve(self.db.notifier, topic=f"clone-{id}")

    def find(self, id: str) -> Clone | None:
        return next(iter(self._where("id = ?", id)), None)

    def clone(self, id: str) -> Clone:
        if (clone := self.find(id)) is None:
            message = f"No clone has the id {one_line(id)}. `list` shows the clones."
            raise Refusal(Code.NOT_FOUND, message)
        return clone

    def orders(self, id: str) -> Orders:
        [orders] = self.db.all(Orders, "SELECT state, ending, wake FROM clones WHERE id = ?", id)
        return orders

    def active(self) -> list[tuple[str, State]]:
        """Those that have a runner or need one, oldest first."""
        sql = f"SELECT id, state FROM clones WHERE {_ACTIVE} ORDER BY updated_at, rowid"
        return [(id, State(state)) for id, state in self.db.rows(sql)]

    def awaiting_source(self) -> list[Clone]:
        return self._where("hold = ?", Hold.SOURCE)

    def followed(self) -> list[Clone]:
        return self._where("following NOT NULL")

    def of_repository(self, path: str) -> list[str]:
        sql = "SELECT id FROM clones WHERE json_extract(repository, '$.path') = ?"
        return [id for (id,) in self.db.rows(sql, path)]

    def race(self, race: str) -> list[Clone]:
        return self._where("race = ? ORDER BY rowid", race)

    def resuming(self) -> dict[str, datetime]:
        sql = f"SELECT id, resume_at FROM clones WHERE resume_at NOT NULL AND NOT {_UNFINISHED}"
        return {id: parse_time(at) for id, at in self.db.rows(sql)}

    def ended(self) -> list[str]:
        return [id for (id,) in self.db.rows(f"SELECT id FROM clones WHERE NOT {_UNFINISHED}")]

    def may_go_on(self) -> list[str]:
        """All that are unfinished, or would start again by themselves."""
        sql = f"SELECT id FROM clones WHERE {_UNFINISHED} OR resume_at NOT NULL"
        return [id for (id,) in self.db.rows(f"{sql} OR following NOT NULL")]

    def revisions(self, most: int) -> dict[str, int]:
        """Those of the unfinished clones and the newest others."""
        order = f"{_UNFINISHED} DESC, archived, updated_at DESC"
        sql = f"SELECT id, revision FROM clones ORDER BY {order} LIMIT ?"
        return {row["id"]: row["revision"] for row in self.db.rows(sql, most)}

    def started_within(self, age: timedelta) -> int:
        sql = "SELECT count(*) FROM clones WHERE created_at > ? AND created_at < ?"
        return int(self.db.value(sql, self.clock() - age, self.clock() + age))

    def add(self, clone: Clone, first_message: str) -> None:
        with self.db.transaction():
            self.db.insert("clones", states.created(clone))
            self.post(StoredMessage(clone_id=clone.id, text=first_message))

    def forget(self, clone: Clone) -> bool:
        """False if it has changed since it was read."""
        sql = "DELETE FROM clones WHERE id = ? AND updated_at = ? RETURNING id"
        return bool(self.db.rows(sql, clone.id, clone.updated_at))

    def update(self, id: str, **fields: object) -> None:
        """For facts about a clone. What steers it changes through `apply`."""
        changes = "".join(f"{name} = ?, " for name in fields) + "revision = revision + 1"
        self.db.run(f"UPDATE clones SET {changes} WHERE id = ?", *fields.values(), id)

    def apply(self, id: str, event: Event) -> Effect:
        """Take one step in the state table. Starting a runner is left to the caller."""
        with self.db.transaction():
            before = self.clone(id)
            after, effect = states.step(before, event, self.clock())
            if after != before:
                old, new = (attrs.asdict(c, recurse=False) for c in (before, after))
                changed = {name: value for name, value in new.items() if value != old[name]}
                self.update(id, **changed)
                self.db.notify_after_commit(self.notifier(id))
            if Effect.CLOSE_QUESTIONS in effect:
                self.close_questions(id)
            if Effect.TELL_OF_BREAK in effect:
                self.post(StoredMessage(clone_id=id, text=_AFTER_A_BREAK))
            if after.race and after.state != before.state:
                for member, rank in ranks(self.race(after.race)).items():
                    self.update(member, rank=rank)
            return effect

    def finish(self, id: str, ending: Ending) -> None:
        with self.db.transaction():
            if ending.state != State.WAITING:
                self.close_questions(id)  # first, since an answer may become a message
            unread = bool(self.messages(id, Delivery.PENDING))
            self.apply(id, states.RunEnded(ending, unread, self.settings().resume))

    def post(self, message: StoredMessage) -> None:
        self.db.notify_after_commit(self.notifier(message.clone_id))
        self.db.insert("messages", message)

    def messages(self, id: str, delivery: Delivery) -> list[StoredMessage]:
        """The task and the node's own words first, since they set the scene for the owner's."""
        sql = "SELECT * FROM messages WHERE clone_id = ? AND delivery = ?"
        return self.db.all(StoredMessage, f"{sql} ORDER BY caller NOT NULL, rowid", id, delivery)

    def latest_messages(self, id: str, most: int) -> list[StoredMessage]:
        sql = "SELECT * FROM messages WHERE clone_id = ? AND caller NOT NULL ORDER BY rowid DESC"
        return self.db.all(StoredMessage, f"{sql} LIMIT ?", id, most)[::-1]

    def mark(self, message_id: str, delivery: Delivery) -> None:
        self.db.run("UPDATE messages SET delivery = ? WHERE id = ?", delivery, message_id)

    def hand_over(self, id: str) -> list[StoredMessage]:
        """The pending messages, marked before an agent sees them. None while the agent is about
        to be ended or replaced."""
        with self.db.transaction():
            clone = self.clone(id)
            if clone.ending or clone.pending_settings:
                return []
            messages = self.messages(id, Delivery.PENDING)
            for message in messages:
                self.mark(message.id, Delivery.HANDED)
            self.apply(id, states.Noticed())
            return messages

    def questions(self, id: str) -> list[OpenQuestion]:
        sql = "SELECT * FROM questions WHERE clone_id = ? ORDER BY rowid"
        return self.db.all(OpenQuestion, sql, id)

    def unanswered(self, id: str) -> list[OpenQuestion]:
        return [question for question in self.questions(id) if question.answer is None]

    def ask(self, id: str, questions: Iterable[OpenQuestion]) -> None:
        with self.db.transaction():
            if self.orders(id).ending is None:
                for question in questions:
                    self.db.insert("questions", question)
                self.apply(id, states.QuestionOpened())

    def answer(self, question: OpenQuestion, text: str, caller: str) -> None:
        with self.db.transaction():
            sql = "UPDATE questions SET answer = ?, caller = ? WHERE clone_id = ? AND id = ?"
            self.db.run(sql, text, caller, question.clone_id, question.id)
            self._go_on_if_answered(question.clone_id)

    def settle(self, question: OpenQuestion) -> None:
        with self.db.transaction():
            sql = "DELETE FROM questions WHERE clone_id = ? AND id = ?"
            self.db.run(sql, question.clone_id, question.id)
            self._go_on_if_answered(question.clone_id)

    def close_questions(self, id: str, only: Container[str] | None = None) -> None:
        """An answer that the agent can no longer take as one becomes a message."""
        with self.db.transaction():
            for question in self.questions(id):
                if only is not None and question.id not in only:
                    continue
                if question.kind == QuestionKind.QUESTION and question.answer is not None:
                    text = f"You asked: {question.text}\nThe answer: {question.answer}"
                    self.post(StoredMessage(clone_id=id, text=text, caller=question.caller))
                self.settle(question)

    def quota(self) -> list[Quota]:
        return self.db.all(Quota, "SELECT * FROM quota ORDER BY agent")

    def note_quota(self, quota: Quota) -> None:
        self.db.insert("quota", quota, replace=True)

    def _go_on_if_answered(self, id: str) -> None:
        self.db.notify_after_commit(self.notifier(id))
        self.update(id)
        if not self.unanswered(id) and states.allows(self.clone(id), states.Answered):
            self.apply(id, states.Answered())

    def _where(self, condition: str, *parameters: object) -> list[Clone]:
        return self.db.all(Clone, f"SELECT * FROM clones WHERE {condition}", *parameters)
