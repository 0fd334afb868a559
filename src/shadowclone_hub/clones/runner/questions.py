"""A turn's open questions and permissions: to the owner through the database, and back."""

from collections.abc import Hashable, Sequence
from pathlib import Path

import attrs

from shadowclone_hub.agents.driver import Allow, Asked, Deny, Driver, Events, Requested
from shadowclone_hub.clones.runner.journal import Journal
from shadowclone_hub.clones.store import permissions
from shadowclone_hub.clones.store.records import Letter, OpenQuestion
from shadowclone_hub.tools.results import QuestionKind


@attrs.frozen
class _Inquiry:
    cause: Asked | Requested
    ids: Sequence[str]


@attrs.frozen
class Inquiries:
    journal: Journal
    workspace: Path
    _open: list[_Inquiry] = attrs.field(factory=list, init=False)

    @property
    def outlast_the_turn(self) -> bool:
        return any(inquiry.cause.key is None for inquiry in self._open)

    def ask(self, asked: Asked) -> None:
        clean, kind = self.journal.clean, QuestionKind.QUESTION
        shown = [(clean(p.text), tuple(clean(o, 200) for o in p.options)) for p in asked.prompts]
        self._put(asked, kind, shown)

    def request(self, request: Requested, driver: Driver) -> Events:
        shown, clone = self.journal.clean(request.text), self.journal.store.clone(self.journal.id)
        decision = permissions.decide(request, shown, clone, self.workspace)
        if decision is None:
            self._put(request, QuestionKind.PERMISSION, [(shown, permissions.OPTIONS)])
            return
        if isinstance(decision, Deny):
            self.journal.note("denied", f"{decision.why}\n{request.text}", 2000)
        yield from driver.reply(request.key, decision)

    def withdraw(self, key: Hashable) -> None:
        for inquiry in [each for each in self._open if each.cause.key == key]:
            self._open.remove(inquiry)
            self.journal.store.close_questions(self.journal.id, only=inquiry.ids)

    def replies(self, driver: Driver) -> Events:
        """Pass on each inquiry that the owner has answered in full."""
        store, id = self.journal.store, self.journal.id
        answered = {q.id: q for q in store.questions(id) if q.answer} if self._open else {}
        for inquiry in [each for each in self._open if answered.keys() >= set(each.ids)]:
            self._open.remove(inquiry)
            questions = [answered[question_id] for question_id in inquiry.ids]
            for question in questions:
                self.journal.note("answer", f"{question.answer} ({question.id}, {question.caller})")
            if inquiry.cause.key is None:
                store.close_questions(id, only=inquiry.ids)
                continue
            if isinstance(inquiry.cause, Requested):
                yield from driver.reply(
                    inquiry.cause.key, self._decided(inquiry.cause, questions[0])
                )
            else:
                yield from driver.reply(inquiry.cause.key, [str(q.answer) for q in questions])
            for question in questions:
                store.settle(question)

    def _decided(self, request: Requested, question: OpenQuestion) -> Allow | Deny:
        store, id = self.journal.store, self.journal.id
        if question.answer == permissions.ALWAYS:
            store.update(id, always=(*store.clone(id).always, permissions.fingerprint(request)))
        if question.answer in (permissions.ALLOW, permissions.ALWAYS):
            return Allow()
        if question.answer != permissions.DENY:
            # As a message, since only Claude Code's refusals have room for words.
            text = f"I denied that, and say: {question.answer}"
            store.post(Letter(clone_id=id, text=text, caller=question.caller))
        return Deny("The owner denied this.")

    def _put(
        self,
        cause: Asked | Requested,
        kind: QuestionKind,
        shown: Sequence[tuple[str, tuple[str, ...]]],
    ) -> None:
        id = self.journal.id
        questions = [OpenQuestion(clone_id=id, kind=kind, text=t, options=o) for t, o in shown]
        for question in questions:
            self.journal.note(f"{kind} {question.id}", question.text)
        self.journal.store.ask(id, questions)
        self._open.append(_Inquiry(cause, [question.id for question in questions]))
