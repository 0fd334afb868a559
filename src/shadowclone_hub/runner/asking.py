"""Permissions that the runner asks for itself, while no agent runs.

They are for a service, for the setup's second run, and for the hosts that this run needs.
"""

import contextlib
from collections.abc import Iterator

import attrs

from shadowclone_hub.agents.driver import Allow, Requested, Scope
from shadowclone_hub.clones import answers, remembering
from shadowclone_hub.clones.jobs import Interact
from shadowclone_hub.clones.records import OpenQuestion
from shadowclone_hub.model.results import QuestionKind
from shadowclone_hub.runner import permissions
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.late_answers import OURS, note_answer, take_verdict, use_up
from shadowclone_hub.runner.questions import (
    MOST_OPEN_QUESTIONS,
    note_question,
    with_fitting_options,
)
from shadowclone_hub.runner.reach import host_question


@contextlib.contextmanager
def asking(journal: Journal, *, after_turn: bool) -> Iterator["Asker"]:
    """Yield an `Asker`, and close what is unanswered when the block ends by itself.

    A cancel leaves the questions, since parking has to keep them. `after_turn` says that no agent
    is due, so an answer to a parked clone launches none.
    """
    asker = Asker(journal, after_turn)
    yield asker
    asker.close()


@attrs.frozen
class Asker:
    _worker: Journal  # of the clone or throwaway whose commands these are
    _after_turn: bool
    _open: set[str] = attrs.field(factory=set, init=False)

    async def may_run(self, command: str, text: str, *, for_the_turn: bool = False) -> bool:
        """Say whether a command of the owner's may run on a clone's files. Only `ask` asks."""
        if self._worker.is_owners_trial:
            return True
        request = Requested(None, Scope.COMMAND, command, text)
        return await self._allows(request, for_the_turn=for_the_turn)

    async def may_reach(self, host: str) -> bool:
        """Say whether the sandbox may connect to a host, asking the owner if need be."""
        request = Requested(None, Scope.HOST, host, f"Connect to the host {host}")
        return await self._allows(request, for_the_turn=True)

    def close(self) -> None:
        if journal := self._worker.asks_in:
            journal.store.close_questions(journal.id, only=self._open)

    async def _allows(self, request: Requested, *, for_the_turn: bool) -> bool:
        journal = self._worker.asks_in or self._worker
        clone = journal.clone
        permission = self._permission(journal, request)
        policy = journal.context.policy(clone)
        if decision := permissions.decide(request, permission.text, clone, policy):
            use_up(journal, permissions.fingerprint(request))
            return isinstance(decision, Allow)
        if self._worker.asks_in is None:
            return False
        if remembering.covers(journal.context, clone, permission):
            return True
        if isinstance(clone.life.job, Interact):  # the owner is at the agent's terminal
            return request.scope == Scope.COMMAND
        texts = {permission.text}
        if request.scope == Scope.HOST:  # the agent's question about it may go on with advice
            texts.add(journal.clean(host_question(clone, request.subject)))
        earlier = _verdict_in_this_turn(journal, texts)
        if earlier is False or (earlier and for_the_turn):
            return earlier
        return len(self._open) < MOST_OPEN_QUESTIONS and await self._put(journal, permission)

    def _permission(self, journal: Journal, request: Requested) -> OpenQuestion:
        text = journal.clean(request.text)
        is_host = request.scope == Scope.HOST
        subject = request.subject if text == request.text else None  # no secret is remembered
        permission = OpenQuestion(
            clone_id=journal.id,
            kind=QuestionKind.PERMISSION,
            text=text,
            options=answers.PERMISSION_OPTIONS,
            fingerprint=OURS + permissions.fingerprint(request),
            host=subject if is_host else None,
            command=None if is_host else subject,
            by_proxy=is_host,
            after_turn=self._after_turn,
        )
        return with_fitting_options(journal, permission)

    async def _put(self, journal: Journal, permission: OpenQuestion) -> bool:
        """Ask the owner and wait. A question that is closed without an answer is denied."""
        store = journal.store
        note_question(journal, permission)
        journal.flush()  # so that the owner sees what led up to it
        self._open.add(permission.id)
        store.ask(journal.id, [permission])
        with store.notifier(journal.id).listening() as listener:
            while (stored := _stored(journal, permission)) and stored.answer is None:
                await listener.wait()
        self._open.remove(permission.id)
        if stored is None:
            return False
        note_answer(journal, stored)
        with store.db.transaction():
            store.remove_question(stored)
            return take_verdict(journal, stored)


def _stored(journal: Journal, question: OpenQuestion) -> OpenQuestion | None:
    return next((q for q in journal.store.questions(journal.id) if q.id == question.id), None)


def _verdict_in_this_turn(journal: Journal, texts: set[str]) -> bool | None:
    """Return what the owner last said to a permission so worded, if a turn is under way."""
    turn = journal.store.turns.latest(journal.id)
    if turn is None or turn.ended_at:
        return None
    for exchange in reversed(turn.exchanges):
        if exchange.kind == QuestionKind.PERMISSION and exchange.text in texts:
            return exchange.answer in answers.ALLOWING
    return None
