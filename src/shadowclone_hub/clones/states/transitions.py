"""What each event does to a clone's life."""

from datetime import datetime, timedelta

from attrs import evolve

from shadowclone_hub.base.clock import LEAST_STEP_BACK
from shadowclone_hub.clones.jobs import Errand, Interact, Recheck, Rescue, RunCommand, TakeTurns
from shadowclone_hub.clones.records import Clone, Hold
from shadowclone_hub.clones.states import errands
from shadowclone_hub.clones.states.events import (
    Archived,
    Effect,
    Ending,
    Event,
    Followed,
    Next,
    ResumeDue,
    RunEnded,
    RunnerGone,
    SourceLost,
)
from shadowclone_hub.clones.states.steps import (
    AFTER_FALSE_START,
    MOST_RESCUES,
    call_off,
    enter,
    held_for_source,
    queued,
    with_advice_if_done,
    without_plans,
)
from shadowclone_hub.model.results import State

MOST_RESUMES = 3
_AFTER_INTERRUPTION = timedelta(seconds=30)
_AFTER_RESET = timedelta(seconds=5)
_AFTER_ERRORS = tuple(timedelta(minutes=minutes) for minutes in (1, 5, 15))

_NO_RUNNER = "Its runner did not start (see state/logs/runners.log)."


def ignore(clone: Clone, _: Event, now: datetime) -> Next:
    return clone.life, Effect.NONE


def queue(clone: Clone, _: Event, now: datetime) -> Next:
    return queued(clone.life, now), Effect.NONE


def launch(clone: Clone, _: Event, now: datetime) -> Next:
    life = enter(evolve(clone.life, began=False, resume_at=None), State.WORKING, now)
    if isinstance(life.job, Errand):  # the last turn's warnings stay, and a message waits
        return life, Effect.START_RUNNER | Effect.BEGIN_ERRAND
    return evolve(life, wake=False), Effect.START_RUNNER | Effect.BEGIN_RUN


def begin(clone: Clone, _: Event, now: datetime) -> Next:
    job = clone.life.job
    if isinstance(job, Rescue | Errand):
        job = evolve(job, tries=job.tries + 1)
    return evolve(clone.life, began=True, job=job), Effect.NONE


def ask(clone: Clone, _: Event, now: datetime) -> Next:
    return enter(clone.life, State.WAITING, now), Effect.NONE


def work_on(clone: Clone, _: Event, now: datetime) -> Next:
    return enter(clone.life, State.WORKING, now), Effect.NONE


def keep_message(clone: Clone, _: Event, now: datetime) -> Next:
    return evolve(clone.life, wake=True, resumes=0), Effect.NONE


def keep_message_for_turn(clone: Clone, event: Event, now: datetime) -> Next:
    """A turn takes the place of a check that has not begun, since it ends in one."""
    life, effect = keep_message(clone, event, now)
    if isinstance(life.job, Recheck):
        return evolve(life, job=TakeTurns()), Effect.CLOSE_QUESTIONS
    return life, effect


def queue_for_message(clone: Clone, _: Event, now: datetime) -> Next:
    """Queue it. One that never got its source's work waits for that again."""
    life = queued(evolve(clone.life, resumes=0), now)
    if clone.has_ended:
        life = held_for_source(life, clone.request)
    return life, Effect.CLOSE_QUESTIONS


def notice(clone: Clone, _: Event, now: datetime) -> Next:
    """A runner that is leaving or on an errand reads no message, so that still wakes the clone."""
    life = clone.life
    reads_messages = life.ending is None and not isinstance(life.job, Errand)
    return evolve(life, wake=life.wake and not reads_messages), Effect.NONE


def cancel_plans(clone: Clone, _: Event, now: datetime) -> Next:
    return without_plans(clone.life), Effect.NONE


def stop_at_once(clone: Clone, _: Event, now: datetime) -> Next:
    life = without_plans(clone.life)
    if isinstance(life.job, Errand):
        return errands.end(evolve(clone, life=life), life.job, Ending(State.STOPPED), now)
    return enter(life, State.STOPPED, now), Effect.CLOSE_QUESTIONS


def order_stop(clone: Clone, _: Event, now: datetime) -> Next:
    return call_off(without_plans(clone.life), State.STOPPED, now)


def suspend(clone: Clone, _: Event, now: datetime) -> Next:
    """Have it saved and queued again, or parked. An earlier order to leave stands."""
    life = clone.life
    if life.ending:
        return life, Effect.NONE
    if isinstance(life.job, RunCommand | Interact):  # neither may happen again unasked
        return call_off(life, State.INTERRUPTED, now)
    may_park = life.state == State.WAITING and not isinstance(life.job, Errand)
    return call_off(life, State.WAITING if may_park else State.QUEUED, now)


def rescue(clone: Clone, _: RunnerGone, now: datetime) -> Next:
    """Start a runner that only saves it, or give up once too many have died at that."""
    life = clone.life
    if not life.began and life.ending is None:
        # Nothing ran, as when the package is being reinstalled.
        life = evolve(life, resume_at=now + AFTER_FALSE_START)
        return enter(life, State.QUEUED, life.updated_at, _NO_RUNNER), Effect.NONE
    if isinstance(life.job, Errand):
        return errands.rescue(clone, life.job, now)
    rescue = life.job if isinstance(life.job, Rescue) else Rescue(life.job.is_unattended)
    if rescue.tries >= MOST_RESCUES:
        given_up = evolve(clone, life=evolve(life, wake=False))
        lost = RunEnded(Ending(State.INTERRUPTED), unread=False, resume=False)
        life, effect = end_run(given_up, lost, now)
        return life, effect | Effect.KEEP_WORKSPACE
    unordered = State.WAITING if life.state == State.WAITING else State.INTERRUPTED
    life, effect = call_off(evolve(life, job=rescue, began=False), life.ending or unordered, now)
    return life, effect | Effect.START_RUNNER


def end_run(clone: Clone, event: RunEnded, now: datetime) -> Next:
    """Queue it again if a message waits. Otherwise park it, or end it."""
    ending = event.ending
    job = clone.life.job
    if isinstance(job, Errand):
        return errands.end(clone, job, ending, now)
    if clone.life.ending == State.STOPPED and ending.state != State.STOPPED:
        ending = Ending(State.STOPPED)
    was_unattended = job.is_unattended
    life = evolve(clone.life, ending=None, job=TakeTurns())
    if ending.state == State.QUEUED:
        return queued(life, now), Effect.CLOSE_QUESTIONS | Effect.TELL_OF_BREAK
    if life.wake or (event.unread and ending.state == State.DONE and was_unattended):
        return queued(life, now), Effect.CLOSE_QUESTIONS
    if ending.state == State.WAITING and life.state == State.WAITING:
        return evolve(life, hold=Hold.PARKED), Effect.NONE
    if ending.state == State.WAITING:  # it was answered while it was being parked
        return queued(life, now), Effect.NONE
    has_failed = ending.state == State.FAILED and not ending.by_check
    if clone.kind.traits.writes:
        life = evolve(life, turn_failed=has_failed, answer_failed=False)
    else:
        life = evolve(life, answer_failed=has_failed)
    if ending.check_due:
        return queued(evolve(life, job=Recheck()), now), Effect.CLOSE_QUESTIONS | Effect.END_RUN
    if ending.state == State.DONE:
        life = evolve(life, resumes=0)
    if event.resume and was_unattended:
        life = evolve(life, resume_at=_resume_time(ending, life.resumes, now))
    life = enter(life, ending.state, now, ending.cause)
    return with_advice_if_done(life, clone), Effect.CLOSE_QUESTIONS | Effect.END_RUN


def resume(clone: Clone, event: ResumeDue, now: datetime) -> Next:
    life = clone.life
    if not event.resume:
        return evolve(life, resume_at=None), Effect.NONE
    if life.resume_at is None:
        return life, Effect.NONE
    if life.resume_at <= now:
        return queued(evolve(life, resumes=life.resumes + 1), now), Effect.TELL_OF_BREAK
    if life.updated_at <= now + LEAST_STEP_BACK:
        return life, Effect.NONE
    # The clock has stepped back. A pause of ours begins anew; a longer one ends at a limit's reset.
    pause = life.resume_at - life.updated_at
    resume_at = now + pause if pause <= max(_AFTER_ERRORS) else life.resume_at
    return evolve(life, updated_at=now, resume_at=resume_at), Effect.NONE


def lose_source(clone: Clone, event: SourceLost, now: datetime) -> Next:
    return enter(evolve(clone.life, wake=False), State.FAILED, now, event.cause), Effect.NONE


def follow(clone: Clone, event: Followed, now: datetime) -> Next:
    return evolve(clone.life, following=event.following), Effect.NONE


def archive(clone: Clone, event: Archived, now: datetime) -> Next:
    life = evolve(without_plans(clone.life), archived=True)
    if event.discarded:  # its reason was about the work that is gone
        life = evolve(life, reason=None)
    return life, Effect.NONE


def open_interactively(clone: Clone, _: Event, now: datetime) -> Next:
    job = Interact(was_done=clone.state == State.DONE)
    life = evolve(clone.life, job=job, began=True, resume_at=None, archived=False, wake=False)
    return enter(life, State.WORKING, now), Effect.CLOSE_QUESTIONS | Effect.BEGIN_RUN


def _resume_time(ending: Ending, resumes: int, now: datetime) -> datetime | None:
    if resumes >= MOST_RESUMES:
        return None
    if ending.state == State.INTERRUPTED:
        return now + _AFTER_INTERRUPTION
    if ending.resets_at and ending.resets_at > now:
        return ending.resets_at + _AFTER_RESET
    # A reset that is past already was wrong, or this machine's clock is.
    if ending.may_pass or ending.resets_at:
        return now + _AFTER_ERRORS[resumes]
    return None
