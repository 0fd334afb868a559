"""A turn's open questions and permissions: to the owner through the database, and back."""

from collections.abc import Hashable, Sequence

import attrs
import trio

from shadowclone_hub.agents.driver import Allow, Asked, Deny, Driver, Events, Requested, Scope
from shadowclone_hub.clones import answers
from shadowclone_hub.clones.records import OpenQuestion, StoredMessage
from shadowclone_hub.model.results import QuestionKind
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner import permissions
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.reach import host_question
from shadowclone_hub.sandbox import Policy, Sandbox

MOST_OPEN_QUESTIONS = 20
_TOO_MANY = Deny(f"The owner has {MOST_OPEN_QUESTIONS} open questions, the limit. Wait for them.")
_DENIED = Deny("The owner denied this.")
# In `Clone.once`, before the fingerprint of what the owner denied while no agent ran.
_NOT = "not "


@attrs.define(eq=False)
class _HostRequest:
    """The key of a permission that the sandbox's proxy waits for, and not the agent."""

    decided: trio.Event = attrs.Factory(trio.Event)
    allowed: bool = False


@attrs.frozen
class _Open:
    cause: Asked | Requested
    ids: Sequence[str]

    @property
    def outlasts_the_turn(self) -> bool:
        return self.cause.key is None or isinstance(self.cause.key, _HostRequest)


@attrs.frozen
class Questions:
    journal: Journal
    policy: Policy
    owner_answers: bool = True  # in a rehearsal nobody does
    _open: list[_Open] = attrs.field(factory=list, init=False)
    _denied: set[str] = attrs.field(factory=set, init=False)

    def begin_turn(self) -> None:
        """A host that was denied just before this turn is not asked about again in it."""
        once = self.journal.clone.once
        self._denied.update(entry for entry in once if entry.startswith(_NOT))
        if self._denied:
            self.journal.record(once=[entry for entry in once if entry not in self._denied])

    def ask(self, asked: Asked, driver: Driver) -> Events:
        if self._has_room_for(len(asked.prompts)):
            clean = self.journal.clean
            self._put(asked, [
                self._question(QuestionKind.QUESTION, p.text, [clean(o, 200) for o in p.options])
                for p in asked.prompts
            ])  # fmt: skip
        elif asked.key is None:
            self.journal.warn(
                Warn.DROPPED, f"Questions past the limit of {MOST_OPEN_QUESTIONS} were dropped."
            )
        else:
            self.journal.note("denied", _TOO_MANY.why)
            yield from driver.reply(asked.key, _TOO_MANY)

    def request(self, request: Requested, driver: Driver) -> Events:
        if decision := self._decide_or_put(request):
            yield from driver.reply(request.key, decision)

    async def may_reach(self, host: str) -> bool:
        waiting = _HostRequest()
        request = Requested(waiting, Scope.HOST, host, host_question(self.journal.clone, host))
        if _NOT + permissions.fingerprint(request) in self._denied:
            return False
        if decision := self._decide_or_put(request):
            return isinstance(decision, Allow)
        await waiting.decided.wait()
        return waiting.allowed

    @property
    def awaits_a_host(self) -> bool:
        return any(isinstance(each.cause.key, _HostRequest) for each in self._open)

    async def keep_for_next_launch(self) -> None:
        """Wait for every answer, although the agent that asked has given up."""
        store, id = self.journal.store, self.journal.id
        with store.notifier(id).listening() as listener:
            while not all(question.answer for question in store.questions(id)):
                await listener.wait()
        self._open.clear()
        pass_on_parked_answers(self.journal)

    def withdraw(self, key: Hashable) -> None:
        self._close([each for each in self._open if each.cause.key == key])

    def end_turn(self) -> bool:
        """Close what only the agent's process could take. True if the owner still has to answer."""
        self._close([each for each in self._open if not each.outlasts_the_turn])
        return bool(self._open)

    def replies(self, driver: Driver, command_sandbox: Sandbox) -> Events:
        """Pass on whatever the owner has answered in full."""
        store, id = self.journal.store, self.journal.id
        answered = {q.id: q for q in store.questions(id) if q.answer} if self._open else {}
        for each in [each for each in self._open if answered.keys() >= set(each.ids)]:
            cause, questions = each.cause, [answered[question_id] for question_id in each.ids]
            for question in questions:
                _note_answer(self.journal, question)
            if cause.key is None:
                self._close([each])
                continue
            self._open.remove(each)
            # Settled first, so that a kill cannot make one answer count twice.
            with store.db.transaction():
                allowed = isinstance(cause, Requested) and _allows(self.journal, questions[0])
                for question in questions:
                    store.settle(question)
            if isinstance(cause, Asked):
                yield from driver.reply(cause.key, [str(q.answer) for q in questions])
            elif isinstance(cause.key, _HostRequest):
                if command_sandbox.gave_up_on(cause.subject):
                    _tell_late(self.journal, questions[0], allowed=allowed)
                cause.key.allowed = allowed
                cause.key.decided.set()
            else:
                yield from driver.reply(cause.key, Allow() if allowed else _DENIED)

    def _decide_or_put(self, request: Requested) -> Allow | Deny | None:
        journal, clone = self.journal, self.journal.clone
        decision = permissions.decide(request, journal.clean(request.text), clone, self.policy)
        fingerprint = permissions.fingerprint(request)
        if decision is None and not self.owner_answers:
            return Allow() if request.scope == Scope.COMMAND else _DENIED
        if decision is None and self._has_room_for(1):
            question = self._question(
                QuestionKind.PERMISSION, request.text, answers.PERMISSION_OPTIONS
            )
            self._put(request, [attrs.evolve(question, fingerprint=fingerprint)])
            return None
        decision = decision or _TOO_MANY
        if isinstance(decision, Deny):
            journal.note("denied", f"{decision.why}\n{request.text}", 2000)
        elif fingerprint in (once := list(clone.once)):
            once.remove(fingerprint)
            journal.record(once=once)
        return decision

    def _has_room_for(self, more: int) -> bool:
        return sum(len(each.ids) for each in self._open) + more <= MOST_OPEN_QUESTIONS

    def _question(self, kind: QuestionKind, text: str, options: Sequence[str]) -> OpenQuestion:
        text = self.journal.clean(text)
        return OpenQuestion(clone_id=self.journal.id, kind=kind, text=text, options=tuple(options))

    def _put(self, cause: Asked | Requested, questions: Sequence[OpenQuestion]) -> None:
        put_to_owner(self.journal, questions)
        self._open.append(_Open(cause, [question.id for question in questions]))

    def _close(self, closing: Sequence[_Open]) -> None:
        for each in closing:
            self._open.remove(each)
            self.journal.store.close_questions(self.journal.id, only=each.ids)


def put_to_owner(journal: Journal, questions: Sequence[OpenQuestion]) -> None:
    for question in questions:
        journal.note(f"{question.kind} {question.id}", question.text)
    journal.record()
    journal.store.ask(journal.id, questions)


def pass_on_parked_answers(journal: Journal) -> None:
    """The process that asked is gone, so its successor gets the answers as messages."""
    store = journal.store
    with store.db.transaction():
        for question in store.questions(journal.id):
            _note_answer(journal, question)
            if question.kind == QuestionKind.PERMISSION and question.answer:
                allowed = _allows(journal, question)
                _tell_late(journal, question, allowed=allowed)
                if question.answer == answers.ALLOW and question.fingerprint:
                    journal.record(once=(*journal.clone.once, question.fingerprint))
                elif not allowed and question.fingerprint:
                    journal.record(once=(*journal.clone.once, _NOT + question.fingerprint))
        store.close_questions(journal.id)


def _note_answer(journal: Journal, question: OpenQuestion) -> None:
    journal.note("answer", f"{question.answer} ({question.id}, {question.caller})")


def _allows(journal: Journal, permission: OpenQuestion) -> bool:
    """Act on the answer to a permission."""
    if permission.answer == answers.ALWAYS and permission.fingerprint:
        journal.record(always=(*journal.clone.always, permission.fingerprint))
    if permission.answer not in answers.PERMISSION_OPTIONS:
        # As a message, since only Claude Code's refusals have room for words.
        text = f"I denied that, and say: {permission.answer}"
        journal.store.post(StoredMessage(clone_id=journal.id, text=text, caller=permission.caller))
    return permission.answer in (answers.ALLOW, answers.ALWAYS)


def _tell_late(journal: Journal, permission: OpenQuestion, *, allowed: bool) -> None:
    verdict = "allowed it. It has not happened yet, so try it again" if allowed else "denied it"
    text = f"You needed permission for this:\n\n{permission.text}\n\nThe owner has now {verdict}."
    journal.store.post(StoredMessage(clone_id=journal.id, text=text))
