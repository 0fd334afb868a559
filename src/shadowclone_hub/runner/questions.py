"""A turn's open questions and permissions: to the owner through the database, and back."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractAsyncContextManager

import attrs
import trio

from shadowclone_hub.agents.driver import (
    Allow,
    Asked,
    Deny,
    Driver,
    Event,
    Events,
    Prompt,
    Requested,
    Scope,
)
from shadowclone_hub.clones import answers, remembering
from shadowclone_hub.clones.records import OpenQuestion
from shadowclone_hub.model.results import QuestionKind
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner import permissions
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.late_answers import (
    NOT,
    note_answer,
    pass_on_parked_answers,
    take_verdict,
    tell_late,
    use_up,
)
from shadowclone_hub.runner.reach import host_question, leads_to_public_addresses
from shadowclone_hub.sandbox import Policy, Sandbox, open_sandbox

MOST_OPEN_QUESTIONS = 20
_OPTION_LENGTH = 200
_TOO_MANY = Deny(f"The owner has {MOST_OPEN_QUESTIONS} open questions, the limit. Wait for them.")
_DENIED = Deny("The owner denied this.")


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
    owner_answers: bool = True  # in a self-test nobody does
    _open: list[_Open] = attrs.field(factory=list, init=False)
    _to_look_up: list[Requested] = attrs.field(factory=list, init=False)
    _denied: set[str] = attrs.field(factory=set, init=False)

    def open_sandbox(self) -> AbstractAsyncContextManager[Sandbox]:
        """Open the agent's sandbox, whose proxy asks here about each new host."""
        return open_sandbox(self.policy, self.may_reach, for_agent=True)

    def begin_turn(self) -> None:
        """Take up the hosts that were denied just before this turn, so as not to ask again."""
        once = self.journal.clone.conversation.once
        self._denied.update(entry for entry in once if entry.startswith(NOT))
        if self._denied:
            with self.journal.editing() as clone:
                clone.conversation.once = tuple(each for each in once if each not in self._denied)

    def ask(self, asked: Asked, driver: Driver) -> Events:
        """Put the agent's questions to the owner, or refuse them if too many are open."""
        if self._has_room_for(len(asked.prompts)):
            self._put(asked, [self._question(prompt) for prompt in asked.prompts])
        elif asked.key is None:
            self.journal.warn(
                Warn.DROPPED, f"Questions past the limit of {MOST_OPEN_QUESTIONS} were dropped."
            )
        else:
            self.journal.note("denied", _TOO_MANY.why)
            yield from driver.reply(asked.key, _TOO_MANY)

    def request(self, request: Requested, driver: Driver) -> Events:
        """Answer a request for permission at once, or put it to the owner."""
        is_remembered = self._is_remembered(request)
        if is_remembered and request.scope == Scope.HOST:
            self._to_look_up.append(request)
        elif decision := self._decide_or_put(request, is_remembered=is_remembered):
            yield from driver.reply(request.key, decision)

    async def look_up_hosts(self, driver: Driver) -> list[Event]:
        """Decide on remembered hosts that the agent reaches itself, and not through the proxy."""
        events: list[Event] = []
        for request in list(self._to_look_up):
            is_public = await leads_to_public_addresses(request.subject)
            if request in self._to_look_up:  # it was not withdrawn meanwhile
                self._to_look_up.remove(request)
                if decision := self._decide_or_put(request, is_remembered=is_public):
                    events += driver.reply(request.key, decision)
        return events

    async def may_reach(self, host: str) -> bool:
        """Say whether the sandbox may connect to a host, asking the owner if need be."""
        waiting = _HostRequest()
        request = Requested(waiting, Scope.HOST, host, host_question(self.journal.clone, host))
        if NOT + permissions.fingerprint(request) in self._denied:
            return False
        if decision := self._decide_or_put(request, is_remembered=self._is_remembered(request)):
            return isinstance(decision, Allow)
        await waiting.decided.wait()
        return waiting.allowed

    @property
    def awaits_a_host(self) -> bool:
        return any(isinstance(each.cause.key, _HostRequest) for each in self._open)

    async def keep_for_next_launch(self) -> None:
        """Wait for every answer, although the agent that asked has given up."""
        store = self.journal.store
        with store.notifier(self.journal.id).listening() as listener:
            while not all(question.answer for question in store.questions(self.journal.id)):
                await listener.wait()
        self._open.clear()
        pass_on_parked_answers(self.journal)

    def withdraw(self, key: Hashable) -> None:
        """Close the questions that the agent has taken back."""
        self._to_look_up[:] = [each for each in self._to_look_up if each.key != key]
        self._close([each for each in self._open if each.cause.key == key])

    def end_turn(self) -> bool:
        """Close what only the agent's process could take, and say whether a question is left."""
        self._close([each for each in self._open if not each.outlasts_the_turn])
        return bool(self._open)

    def replies(self, driver: Driver, command_sandbox: Sandbox) -> Events:
        """Pass on whatever the owner has answered in full."""
        if not self._open:
            return
        stored = self.journal.store.questions(self.journal.id)
        answered = {question.id: question for question in stored if question.answer}
        for each in [each for each in self._open if answered.keys() >= set(each.ids)]:
            questions = [answered[id] for id in each.ids]
            yield from self._reply(each, questions, driver, command_sandbox)

    def _reply(
        self, open: _Open, questions: list[OpenQuestion], driver: Driver, command_sandbox: Sandbox
    ) -> Events:
        cause = open.cause
        for question in questions:
            note_answer(self.journal, question)
        if cause.key is None:  # the agent does not wait for it, so it becomes a message
            self._close([open])
            return
        self._open.remove(open)
        # Removed first, so that a kill cannot make one answer count twice.
        with self.journal.store.db.transaction():
            allowed = isinstance(cause, Requested) and take_verdict(self.journal, questions[0])
            for question in questions:
                self.journal.store.remove_question(question)
        if isinstance(cause, Asked):
            yield from driver.reply(cause.key, [question.answer_in_full for question in questions])
        elif isinstance(cause.key, _HostRequest):
            if allowed and command_sandbox.gave_up_on(cause.subject):  # a denial is no news
                tell_late(self.journal, questions[0], allowed=True)
            cause.key.allowed = allowed
            cause.key.decided.set()
        else:
            yield from driver.reply(cause.key, Allow() if allowed else _DENIED)

    def _decide_or_put(self, request: Requested, *, is_remembered: bool) -> Allow | Deny | None:
        """Return the node's own decision, or None after putting the request to the owner."""
        journal = self.journal
        clone = journal.clone
        decision = permissions.decide(request, journal.clean(request.text), clone, self.policy)
        if decision is None and is_remembered:
            journal.note("node", f"Allowed, since the owner had it remembered:\n{request.text}")
            return Allow()
        if decision is None and not self.owner_answers:
            return Allow() if request.scope == Scope.COMMAND else _DENIED
        if decision is None and self._has_room_for(1):
            self._put(request, [with_fitting_options(journal, self._permission(request))])
            return None
        decision = decision or _TOO_MANY
        if isinstance(decision, Deny):
            journal.note("denied", f"{decision.why}\n{request.text}", 2000)
        else:
            use_up(journal, permissions.fingerprint(request))
        return decision

    def _has_room_for(self, more: int) -> bool:
        return sum(len(each.ids) for each in self._open) + more <= MOST_OPEN_QUESTIONS

    def _is_remembered(self, request: Requested) -> bool:
        journal = self.journal
        return remembering.covers(journal.context, journal.clone, self._permission(request))

    def _question(self, prompt: Prompt) -> OpenQuestion:
        return OpenQuestion(
            clone_id=self.journal.id,
            kind=QuestionKind.QUESTION,
            text=self.journal.clean(prompt.text),
            options=tuple(self.journal.clean(option, _OPTION_LENGTH) for option in prompt.options),
            multiple=prompt.multiple,
        )

    def _permission(self, request: Requested) -> OpenQuestion:
        """Describe a request. What holds a secret or runs in another folder is never remembered."""
        text = self.journal.clean(request.text)
        is_plain = text == request.text and request.folder in (None, ".", str(self.policy.start))
        return OpenQuestion(
            clone_id=self.journal.id,
            kind=QuestionKind.PERMISSION,
            text=text,
            options=answers.PERMISSION_OPTIONS,
            fingerprint=permissions.fingerprint(request),
            host=request.subject.lower() if is_plain and request.scope == Scope.HOST else None,
            command=request.command if is_plain else None,
            by_proxy=isinstance(request.key, _HostRequest),
        )

    def _put(self, cause: Asked | Requested, questions: Sequence[OpenQuestion]) -> None:
        for question in questions:
            note_question(self.journal, question)
        self.journal.flush()  # so that the owner sees what led up to them
        self.journal.store.ask(self.journal.id, questions)
        self._open.append(_Open(cause, [question.id for question in questions]))

    def _close(self, closing: Sequence[_Open]) -> None:
        for each in closing:
            self._open.remove(each)
            self.journal.store.close_questions(self.journal.id, only=each.ids)


def with_fitting_options(journal: Journal, permission: OpenQuestion) -> OpenQuestion:
    """Take the option `remember` from a permission that cannot be remembered."""
    if remembering.why_not(journal.context, journal.clone, permission):
        return attrs.evolve(permission, options=(answers.ALLOW, answers.ALWAYS, answers.DENY))
    return permission


def note_question(journal: Journal, question: OpenQuestion) -> None:
    journal.note(f"{question.kind} {question.id}", question.text)
