"""The transitions of an errand: a job with no agent, after which the clone is as it was."""

from datetime import datetime
from typing import cast

from attrs import evolve

from shadowclone_hub.clones.jobs import EarlierEnd, Errand, Job, Recheck, TakeTurns
from shadowclone_hub.clones.records import Clone, Hold, Life
from shadowclone_hub.clones.states.events import Effect, Ending, JobAsked, Next
from shadowclone_hub.clones.states.steps import (
    MOST_RESCUES,
    call_off,
    enter,
    queued,
    with_advice_if_done,
)
from shadowclone_hub.model.results import State


def begin(clone: Clone, event: JobAsked, now: datetime) -> Next:
    """Queue the clone for an errand, which remembers how the clone was."""
    life = clone.life
    has_work = clone.kind.traits.writes or clone.branch is not None
    agent_failed = life.turn_failed or life.answer_failed
    failed_by_check = life.state == State.FAILED and has_work and not agent_failed
    back_to = EarlierEnd(
        state=life.state,
        reason=life.reason,
        resume_at=life.resume_at,
        ended_normally=life.state == State.DONE or failed_by_check,
        archived=life.archived,
        questions=event.questions,
    )
    job = cast(Job, evolve(event.job, back_to=None if event.job.is_one_way else back_to))
    return queued(evolve(life, job=job), now), Effect.NONE


def rescue(clone: Clone, errand: Errand, now: datetime) -> Next:
    """Start a runner that saves the clone or does the errand again, unless too many have died."""
    life = clone.life
    if errand.tries > MOST_RESCUES:
        given_up = evolve(clone, life=evolve(life, wake=False))
        life, effect = end(given_up, errand, Ending(State.INTERRUPTED), now)
        return life, effect | Effect.KEEP_WORKSPACE
    life = evolve(life, began=False)
    if errand.is_redone and life.ending is None:
        return enter(life, State.WORKING, now), Effect.CLOSE_QUESTIONS | Effect.START_RUNNER
    life, effect = call_off(life, life.ending or State.INTERRUPTED, now)
    return life, effect | Effect.START_RUNNER


def end(clone: Clone, errand: Errand, ending: Ending, now: datetime) -> Next:
    """Put the clone back as it was, unless the errand has decided otherwise or a message waits."""
    was_stopped = State.STOPPED in (clone.life.ending, ending.state)
    if ending.state == State.QUEUED and not was_stopped:  # it is done again when its node is back
        return queued(evolve(clone.life, ending=None), now), Effect.CLOSE_QUESTIONS
    life = evolve(clone.life, ending=None, job=TakeTurns())
    if ending.replaces:
        has_failed = ending.state == State.FAILED and not ending.by_check
        life = evolve(life, turn_failed=has_failed, answer_failed=False)
    elif was_stopped:
        ending = Ending(State.STOPPED)
    if life.wake:
        return queued(life, now), Effect.CLOSE_QUESTIONS
    earlier = errand.back_to
    if earlier and not (ending.replaces or _is_verdict(errand, earlier, ending)):
        return _back_to(life, earlier, now, was_stopped=was_stopped)
    if ending.question and life.state == State.WAITING:  # it has opened that question
        return evolve(life, hold=Hold.PARKED), Effect.NONE
    unparked = State.STOPPED if was_stopped else State.INTERRUPTED
    state = unparked if ending.state == State.WAITING else ending.state
    life = enter(life, state, now, ending.cause)
    return with_advice_if_done(life, clone), Effect.CLOSE_QUESTIONS | Effect.END_RUN


def _is_verdict(errand: Errand, earlier: EarlierEnd, ending: Ending) -> bool:
    may_decide = isinstance(errand, Recheck) and earlier.ended_normally
    return may_decide and ending.state in (State.DONE, State.FAILED)


def _back_to(life: Life, earlier: EarlierEnd, now: datetime, *, was_stopped: bool) -> Next:
    """A stop does what it would have done with no errand under way."""
    is_parked = earlier.state == State.WAITING
    if is_parked and was_stopped:
        return enter(life, State.STOPPED, now), Effect.CLOSE_QUESTIONS
    life = evolve(
        life,
        state=earlier.state,
        reason=earlier.reason,
        hold=Hold.PARKED if is_parked else None,
        resume_at=None if was_stopped else earlier.resume_at,
        archived=earlier.archived,
        updated_at=now,
    )
    return life, Effect.GO_ON_IF_ANSWERED if is_parked else Effect.CLOSE_QUESTIONS
