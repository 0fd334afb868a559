"""Clones, their messages and their questions in `clones.db`.

That is all that a runner and the rest of the product say to each other.
"""

import contextlib
from collections.abc import Container, Iterable, Iterator

import attrs

from shadowclone_hub.base.data import converter
from shadowclone_hub.base.settings import NodeSettings, Settings
from shadowclone_hub.base.wakeups import Notifier
from shadowclone_hub.clones import states
from shadowclone_hub.clones.jobs import Errand
from shadowclone_hub.clones.passing import has_passed
from shadowclone_hub.clones.races import ranks
from shadowclone_hub.clones.records import Clone, Delivery, Exchange, OpenQuestion, StoredMessage
from shadowclone_hub.clones.rows import CloneRows, row_of
from shadowclone_hub.clones.states import Effect, Ending, Event
from shadowclone_hub.clones.turns import Turns
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import QuestionKind, Quota, State
from shadowclone_hub.model.warnings import Warn

_RANKED_BY = ("ledger", "changes", "lasting")
_AFTER_A_BREAK = (
    "Your work was broken off by something outside it. Your last command may have half run, so "
    "look at what it left. Then go on with the task."
)
_NEVER_SAVED = "No runner lived to save it (see state/logs/runners.log), so its workspace is kept."


@attrs.frozen
class Store(CloneRows):
    """Changes clones, each time with all that the change entails, in one transaction."""

    @property
    def turns(self) -> Turns:
        return Turns(self.db, self.clock)

    def settings(self) -> NodeSettings:
        return Settings(self.db, NodeSettings).read()

    def notifier(self, id: str) -> Notifier:
        """Return the notifier of one clone's runner, which other clones' news does not wake."""
        return attrs.evolve(self.db.notifier, topic=f"clone-{id}")

    # Writing clones

    def add(self, clone: Clone, first_message: str) -> None:
        with self.db.transaction():
            self.db.insert("clones", row_of(clone) | {"revision": 0})
            self.post(StoredMessage(clone_id=clone.id, text=first_message))

    def forget(self, clone: Clone) -> bool:
        """Delete a clone's record, unless it has moved since it was read. Say whether it went."""
        sql = "DELETE FROM clones WHERE id = ? AND updated_at = ? RETURNING id"
        return bool(self.db.rows(sql, clone.id, clone.life.updated_at))

    @contextlib.contextmanager
    def editing(self, id: str) -> Iterator[Clone]:
        """Give a clone as it is now, and store the fields that the block changes.

        The block is one transaction, so it may not `await`. What steers the clone cannot be
        assigned to, and changes through `apply`.
        """
        with self.db.transaction():
            clone = self.clone(id)
            before = row_of(clone)
            yield clone
            if clone.work.merged != before["merged"]:
                clone.work.merged_at = self.clock() if clone.work.merged else None
            after = row_of(clone)
            self._write_changes(id, before, after)
            if clone.request.race and any(before[name] != after[name] for name in _RANKED_BY):
                self._rank(clone.request.race)  # the owner may change the work of an ended clone

    def overwrite(self, clone: Clone) -> None:
        """Store all of a clone but its life, in place of the record that has its id."""
        with self.db.transaction():
            stored = self.clone(clone.id)
            newer = attrs.evolve(clone, life=stored.life)
            self._write_changes(clone.id, row_of(stored), row_of(newer))

    def apply(self, id: str, event: Event) -> Effect:
        """Take one step in the state table. Starting a runner is left to the caller."""
        with self.db.transaction():
            before = self.clone(id)
            life, effect = states.step(before, event, self.clock())
            if life != before.life:
                self._write_changes(id, *map(converter.unstructure, (before.life, life)))
                self.db.notify_after_commit(self.notifier(id))
            self._carry_out(id, effect)
            if before.request.race and life.state != before.state:
                self._rank(before.request.race)
            return effect

    def begin_errand(self, id: str, job: Errand) -> None:
        """Queue an ended or parked clone for a job with no agent, or raise `Refusal`."""
        with self.db.transaction():
            clone = self.clone(id)
            if not states.allows(clone, states.JobAsked):
                raise Refusal(Code.INVALID, clone.why_busy)
            if clone.request.awaits_source:
                raise Refusal(Code.INVALID, "Its source's work never arrived, so it has no files.")
            self.apply(id, states.JobAsked(job, tuple(each.id for each in self.questions(id))))

    def finish(self, id: str, ending: Ending) -> None:
        """End a run, once its work is saved."""
        with self.db.transaction():
            if ending.state != State.WAITING or isinstance(self.clone(id).life.job, Errand):
                self.close_questions(id)  # first, since an answer may become a message
            if ending.question:
                self.ask(id, [ending.question])
            unread = bool(self.messages(id, Delivery.PENDING))
            self.apply(id, states.RunEnded(ending, unread, self.settings().resume))

    # Messages

    def post(self, message: StoredMessage) -> None:
        self.db.notify_after_commit(self.notifier(message.clone_id))
        self.db.insert("messages", message)

    def tell_agent(self, id: str, text: str) -> None:
        """Post the node's own words, which the agent reads with its next prompt."""
        self.post(StoredMessage(clone_id=id, text=text))

    def messages(self, id: str, delivery: Delivery) -> list[StoredMessage]:
        """Return the task and the node's own words first, since they set the scene for the rest."""
        sql = "SELECT * FROM messages WHERE clone_id = ? AND delivery = ?"
        return self.db.all(StoredMessage, f"{sql} ORDER BY caller NOT NULL, rowid", id, delivery)

    def latest_messages(self, id: str, most: int) -> list[StoredMessage]:
        """Return the newest that have a caller and were not undone, the oldest of them first."""
        sql = """SELECT * FROM messages WHERE clone_id = ?1 AND caller NOT NULL AND NOT EXISTS (
            SELECT 1 FROM turns WHERE clone_id = ?1 AND number = messages.turn AND undone
        ) ORDER BY rowid DESC LIMIT ?2"""
        return self.db.all(StoredMessage, sql, id, most)[::-1]

    def set_delivery(self, message_id: str, delivery: Delivery) -> None:
        self.db.run("UPDATE messages SET delivery = ? WHERE id = ?", delivery, message_id)

    def hand_over(self, id: str) -> list[StoredMessage]:
        """Return the pending messages, and note that an agent has them before it does.

        There are none while the agent is about to be ended or replaced.
        """
        with self.db.transaction():
            clone = self.clone(id)
            if clone.life.ending or clone.request.pending_settings:
                return []
            messages = self.messages(id, Delivery.PENDING)
            turn = self.turns.latest(id) or self.turns.begin(clone)
            sql = "UPDATE messages SET delivery = ?, turn = ? WHERE id = ?"
            for message in messages:
                self.db.run(sql, Delivery.HANDED, turn.number, message.id)
            self.apply(id, states.Noticed())
            return messages

    # Questions

    def questions(self, id: str) -> list[OpenQuestion]:
        sql = "SELECT * FROM questions WHERE clone_id = ? ORDER BY rowid"
        return self.db.all(OpenQuestion, sql, id)

    def unanswered(self, id: str) -> list[OpenQuestion]:
        return [question for question in self.questions(id) if question.answer is None]

    def ask(self, id: str, questions: Iterable[OpenQuestion]) -> None:
        """Put questions to the owner, unless the clone is being ended."""
        with self.db.transaction():
            if self.orders(id).ending is None:
                for question in questions:
                    self.db.insert("questions", question)
                self.apply(id, states.QuestionOpened())

    def answer(
        self, question: OpenQuestion, text: str, caller: str, note: str | None = None
    ) -> None:
        """Store the owner's answer, for the agent and in the turn's record."""
        with self.db.transaction():
            sql = "UPDATE questions SET answer = ?, note = ?, caller = ? WHERE clone_id = ?"
            self.db.run(f"{sql} AND id = ?", text, note, caller, question.clone_id, question.id)
            exchange = Exchange(question.kind, question.text, text, caller, note, question.id)
            self.turns.add_exchange(self.clone(question.clone_id), exchange)
            self._go_on_if_answered(question.clone_id)

    def keep_questions_after_turn(self, id: str) -> None:
        self.db.run("UPDATE questions SET after_turn = 1 WHERE clone_id = ?", id)

    def remove_question(self, question: OpenQuestion) -> None:
        """Delete a question. If it was the last without an answer, the clone goes on."""
        with self.db.transaction():
            sql = "DELETE FROM questions WHERE clone_id = ? AND id = ?"
            self.db.run(sql, question.clone_id, question.id)
            self._go_on_if_answered(question.clone_id)

    def close_questions(self, id: str, only: Container[str] | None = None) -> None:
        """Remove questions. An answer that the agent can no longer take becomes a message."""
        with self.db.transaction():
            for question in self._questions_of_job(id):
                if only is not None and question.id not in only:
                    continue
                if question.kind == QuestionKind.QUESTION and question.answer is not None:
                    text = f"You asked: {question.text}\nThe answer: {question.answer_in_full}"
                    self.post(StoredMessage(clone_id=id, text=text, caller=question.caller))
                self.remove_question(question)

    # The agents' quotas

    def quota(self) -> list[Quota]:
        return self.db.all(Quota, "SELECT * FROM quota ORDER BY agent")

    def note_quota(self, quota: Quota) -> None:
        self.db.insert("quota", quota, replace=True)

    def _carry_out(self, id: str, effect: Effect) -> None:
        if Effect.CLOSE_QUESTIONS in effect:
            self.close_questions(id)
        if Effect.TELL_OF_BREAK in effect:
            self.tell_agent(id, _AFTER_A_BREAK)
        if Effect.BEGIN_RUN in effect:
            # A turn comes between two `run`s even if it only goes on under its old number.
            sql = "UPDATE requests SET absorbs = 0 WHERE clone_id = ? AND after_turn NOT NULL"
            self.db.run(sql, id)
            was_parked = bool(self.questions(id))  # so the same turn goes on, with its warnings
            with self.editing(id) as clone:
                clone.work.warnings = clone.work.warnings if was_parked else ()
                clone.conversation.activity = None
        if Effect.END_RUN in effect:
            with self.editing(id) as clone:
                self.turns.end(clone)
                clone.conversation.once = ()
        if Effect.KEEP_WORKSPACE in effect:
            with self.editing(id) as clone:
                clone.work.unsaved = _NEVER_SAVED
        if Effect.BEGIN_ERRAND in effect:
            with self.editing(id) as clone:
                work = clone.work
                work.warnings = tuple(each for each in work.warnings if each.code != Warn.CUT_SHORT)
                clone.conversation.activity = None
        if Effect.GO_ON_IF_ANSWERED in effect:
            self._go_on_if_answered(id)

    def _questions_of_job(self, id: str) -> list[OpenQuestion]:
        """Return its questions, but for those that it was parked with before an errand."""
        questions = self.questions(id)
        job = self.clone(id).life.job if questions else None
        earlier = job.back_to.questions if isinstance(job, Errand) and job.back_to else ()
        return [question for question in questions if question.id not in earlier]

    def _rank(self, race: str) -> None:
        clones = self.race(race)
        passed = {clone.id for clone in clones if has_passed(clone, self.turns)}
        for id, rank in ranks(clones, passed).items():
            with self.editing(id) as clone:
                clone.work.rank = rank

    def _go_on_if_answered(self, id: str) -> None:
        self.db.notify_after_commit(self.notifier(id))
        self._write(id, {})  # its summary shows its questions
        is_answered = all(each.answer is not None for each in self._questions_of_job(id))
        if is_answered and states.allows(self.clone(id), states.Answered):
            self.apply(id, states.Answered())
