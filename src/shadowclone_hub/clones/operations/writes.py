"""What each write does to the records, and why it may be refused."""

import re
import shlex
from datetime import timedelta
from pathlib import Path

import trio

from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.clones.environment import masker_for
from shadowclone_hub.clones.operations.repeats import Repeats
from shadowclone_hub.clones.store.clones import Store
from shadowclone_hub.clones.store.permissions import option_meant
from shadowclone_hub.clones.store.records import Clone, Delivery, Letter
from shadowclone_hub.clones.store.registry import Agent, Mode, Registry, Repository
from shadowclone_hub.clones.store.states import Change
from shadowclone_hub.github.publishing import Proposal
from shadowclone_hub.sandbox.commands import why_unavailable
from shadowclone_hub.tools.calls import MAX_TITLE, Answer, Publish, Send, Start, Stop
from shadowclone_hub.tools.refusal import Code, Refusal
from shadowclone_hub.tools.results import UNFINISHED, State
from shadowclone_hub.workspaces.source import inspect_repository

MOST_UNREAD_MESSAGES = 100
_MODEL = re.compile(r"\w[\w.:/@+\[\] -]*")


async def plan_start(store: Store, call: Start) -> Clone:
    """Everything about a `start` that can be slow or be refused for its arguments."""
    registry = Registry(store.db)
    repository = registry.repository(call.repository)
    agent = registry.agent(call.agent or repository.agent)
    if call.model and not _MODEL.fullmatch(call.model):
        raise Refusal(Code.INVALID, f"{one_line(call.model)} is not a model's name.")
    _check_daily_limit(store)
    await _check_sandbox(repository, agent)
    base = await inspect_repository(repository.path, call.base)
    mask, now = masker_for(agent, repository), store.clock()
    return Clone(
        repository=repository,
        agent=agent,
        model=call.model,
        title=one_line(mask(call.title or call.task.strip().partition("\n")[0]), MAX_TITLE),
        task=call.task,
        base=base,
        created_at=now,
        updated_at=now,
    )


def start(store: Store, clone: Clone) -> str:
    _check_daily_limit(store)
    store.add(clone)
    return clone.id


def send(store: Store, call: Send, by: str) -> str:
    clone = store.clone(call.id)
    if len(store.letters(clone.id, Delivery.PENDING)) >= MOST_UNREAD_MESSAGES:
        message = f"It has {MOST_UNREAD_MESSAGES} unread messages, the limit. Let it read them."
        raise Refusal(Code.LIMIT, message)
    if clone.state not in UNFINISHED:
        registry = Registry(store.db)
        # Its runner looks both up again. Here, a refusal can still reach the caller.
        registry.successor(clone.repository)
        registry.agent(clone.agent.name)
        store.move(clone.id, Change.SENT)
    store.post(Letter(clone_id=clone.id, text=call.text, caller=by))
    store.update(clone.id, wake=True)
    return clone.id


def answer(store: Store, call: Answer, by: str) -> str:
    clone = store.clone(call.id)
    questions = {question.id: question for question in store.unanswered(clone.id)}
    if call.question not in questions:
        raise Refusal(
            Code.NOT_FOUND,
            f"The clone is {clone.state} and has no open question {one_line(call.question)}. "
            f"Its open questions: {choices(questions)}. To tell it something, use `send`.",
        )
    question = questions[call.question]
    store.answer(question, option_meant(call.text, question.options), by)
    return clone.id


def stop(store: Store, call: Stop) -> str:
    clone = store.clone(call.id)
    Repeats(store.db, store.clock).note_stop(clone.id)
    store.update(clone.id, wake=False)
    if clone.state == State.QUEUED:
        store.move(clone.id, State.STOPPED)
    elif clone.state in UNFINISHED:
        store.call_off(clone.id, State.STOPPED)
    return clone.id


def propose(store: Store, call: Publish) -> Proposal:
    clone = store.clone(call.id)
    repository = Registry(store.db).successor(clone.repository)
    if not repository.publish:
        raise Refusal(
            Code.INVALID,
            f"Publishing is off for {repository.name}. The owner turns it on with "
            f"`shadowclone-hub repo add {shlex.quote(repository.path)} --publish` on its machine.",
        )
    if clone.state in UNFINISHED:
        raise Refusal(Code.INVALID, f"The clone is {clone.state}. Let it end, or `stop` it.")
    if clone.branch is None or clone.saved is None or clone.saved == clone.base.commit:
        raise Refusal(Code.INVALID, "The clone has saved no change, so there is none to publish.")
    return Proposal(
        repository=Path(repository.path),
        branch=clone.branch,
        commit=clone.saved,
        base_ref=clone.base.ref,
        title=clone.title,
        report=clone.report,
        check=clone.last_check,
    )


def _check_daily_limit(store: Store) -> None:
    limit = store.settings().daily_clones
    if store.started_within(timedelta(days=1)) >= limit:
        raise Refusal(
            Code.LIMIT,
            f"This node has started its {limit} clones in 24 hours. Wait, `send` to an ended one, "
            "or have the owner run `shadowclone-hub config set daily-clones N`.",
        )


async def _check_sandbox(repository: Repository, agent: Agent) -> None:
    confined = repository.mode == Mode.SANDBOXED
    if confined and (cause := await trio.to_thread.run_sync(why_unavailable, agent)):
        raise Refusal(Code.INVALID, f"{repository.name} is sandboxed, so nothing ran. {cause}")
