"""All that steers a clone: one pure function from a clone and an event to its next `Life`.

             ┌─────── Sent, ResumeDue, CheckAsked ───────┐
             ▼                                           │
SOURCED ─▶ QUEUED ── Launched ─▶ WORKING ── RunEnded ─▶ ENDED
             ▲                    │   ▲
      Answered, Sent QuestionOpened   Answered
             │                    ▼   │
           PARKED ◀─ RunEnded ── WAITING
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from enum import Enum, Flag, auto
from typing import Any

import attrs
from attrs import evolve

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.clones.jobs import EarlierEnd, Interact, Recheck, Rescue, TakeTurns
from shadowclone_hub.clones.records import Clone, Following, Hold, Life, OpenQuestion, Request
from shadowclone_hub.model.results import State

MOST_RESCUES = 5
MOST_RESUMES = 3
AFTER_FALSE_START = timedelta(seconds=3)
_AFTER_INTERRUPTION = timedelta(seconds=30)
_AFTER_RESET = timedelta(seconds=5)
_AFTER_ERRORS = tuple(timedelta(minutes=minutes) for minutes in (1, 5, 15))

_NO_RUNNER = "Its runner did not start (see state/logs/runners.log)."
_ANSWERED = "Read its report, or `send` it more. With `kind` change, it may edit."
_CHANGED_NOTHING = "Read its report, and `send` it an answer or more to do."
_NEXT_STEPS = {
    State.WAITING: "It needs the owner's `answer`.",
    State.DONE: "Read its report and its diff, or `send` it more to do.",
    State.FAILED: "Read its log; `send` makes it go on.",
    State.LIMITED: "Once the limit resets, `send` makes it go on.",
    State.STOPPED: "The owner stopped it; `send` makes it go on.",
    State.INTERRUPTED: "Its runner died (a reboot or a kill); `send` makes it go on.",
}


class Phase(Enum):
    """A row of the table. It says more than the state that the owner sees."""

    SOURCED = auto()  # shown as queued, but it waits for its source
    QUEUED = auto()
    WORKING = auto()
    WAITING = auto()
    PARKED = auto()  # shown as waiting, but it has no process
    ENDED = auto()


class Effect(Flag):
    """What the store does beside a step. The scheduler starts the runner."""

    NONE = 0
    CLOSE_QUESTIONS = auto()
    START_RUNNER = auto()
    BEGIN_RUN = auto()  # the last run's warnings and activity are cleared
    END_RUN = auto()  # its turn ends, and what the owner allowed once has lapsed
    TELL_OF_BREAK = auto()  # the agent hears that its last command may have half run
    KEEP_WORKSPACE = auto()  # nothing could save it


@attrs.frozen
class Ending:
    """How a run ended. `waiting` parks the clone."""

    state: State
    cause: str | None = None
    resets_at: datetime | None = None  # of a usage limit
    may_pass: bool = False  # a model error that waiting may cure
    question: OpenQuestion | None = None  # that opens as the clone parks
    by_check: bool = False  # the agent ended its turn, and only the check has failed
    check_due: bool = False  # it is not `done` until a runner has checked it


@attrs.frozen
class Launched:
    """The scheduler gave it a slot."""


@attrs.frozen
class Began:
    """A runner has imported its code, and holds its lock."""


@attrs.frozen
class QuestionOpened:
    """A question opened."""


@attrs.frozen
class Answered:
    """Its last open question was answered or closed."""


@attrs.frozen
class Sent:
    """A message was stored for it."""


@attrs.frozen
class Noticed:
    """Its runner has seen the messages, so they do not queue it again after a bad end."""


@attrs.frozen
class Stopped:
    """The owner stopped it, which also cancels all that it would do by itself."""


@attrs.frozen
class RunnerGone:
    """Nobody holds its lock."""

    resume: bool  # the setting


@attrs.frozen
class RunEnded:
    """Its runner has saved it."""

    ending: Ending
    unread: bool  # it has messages that no agent was given
    resume: bool  # the setting


@attrs.frozen
class ResumeDue:
    """Its time to resume has come, or resuming was turned off."""

    resume: bool  # the setting


@attrs.frozen
class CheckAsked:
    """Its present commit is to be checked, with no agent."""


@attrs.frozen
class SourceReady:
    """The clone that it starts from is done, or its work has arrived."""


@attrs.frozen
class SourceLost:
    """The work that it starts from will not come."""

    cause: str


@attrs.frozen
class Followed:
    """Its watch on its pull request begins, goes on, or with None ends."""

    following: Following | None


@attrs.frozen
class Archived:
    """The owner took it out of the list."""


@attrs.frozen
class OpenedInteractively:
    """The owner's terminal takes the place of a runner."""


Event = (
    Launched
    | Began
    | QuestionOpened
    | Answered
    | Sent
    | Noticed
    | Stopped
    | RunnerGone
    | RunEnded
    | ResumeDue
    | CheckAsked
    | SourceReady
    | SourceLost
    | Followed
    | Archived
    | OpenedInteractively
)
Next = tuple[Life, Effect]


def phase_of(clone: Clone) -> Phase:
    """Return the row of the table that applies to this clone."""
    if clone.life.hold == Hold.PARKED:
        return Phase.PARKED
    if clone.life.hold == Hold.SOURCE:
        return Phase.SOURCED
    return Phase.ENDED if clone.has_ended else Phase[clone.state.name]


def has_runner(clone: Clone) -> bool:
    return phase_of(clone) in (Phase.WORKING, Phase.WAITING)


def allows(clone: Clone, event: type[Event]) -> bool:
    """Say whether such an event can happen to this clone now."""
    return event in _TABLE[phase_of(clone)]


def step(clone: Clone, event: Event, now: datetime) -> Next:
    """Return the clone's life after an event. An event that the table lacks is a fault of ours."""
    if not allows(clone, type(event)):
        raise RuntimeError(f"{event} cannot happen to a clone that is {phase_of(clone).name}")
    transition = _TABLE[phase_of(clone)][type(event)]
    return transition(clone, event, now)


def first_life(request: Request) -> Life:
    """Return the life of a clone that has just been asked for."""
    return _held_for_source(Life(updated_at=request.created_at), request)


def reason_of(life: Life) -> str | None:
    """Return its reason, with the time at which it resumes, which a stop can take back."""
    if life.resume_at is None:
        return life.reason
    return f"{life.reason} It goes on by itself at {format_time(life.resume_at)}."


# What several transitions share


def _enter(life: Life, state: State, now: datetime, cause: str | None = None) -> Life:
    advice = _NEXT_STEPS.get(state)
    if state == State.STOPPED and cause:  # a stop with a cause was not the owner's
        advice = "`send` makes it go on."
    reason = " ".join(filter(None, (cause, advice))) or None
    return evolve(life, state=state, reason=reason, hold=None, updated_at=now)


def _queued(life: Life, now: datetime) -> Life:
    return _enter(evolve(life, resume_at=None, archived=False), State.QUEUED, now)


def _held_for_source(life: Life, request: Request) -> Life:
    if request.source is None or request.source.taken:
        return life
    reason = f"It waits until {request.source.id} is done, and its work is here."
    return evolve(life, hold=Hold.SOURCE, reason=reason)


def _without_plans(life: Life) -> Life:
    """Cancel all that would make it go on by itself."""
    return evolve(life, wake=False, resume_at=None, following=None)


def _without_check(life: Life) -> Life:
    return evolve(life, job=TakeTurns()) if isinstance(life.job, Recheck) else life


def _call_off(life: Life, ending: State, now: datetime) -> Next:
    """Tell its runner to save it, and to leave it in the state `ending`."""
    life = evolve(life, ending=ending)
    if ending == State.WAITING:
        return life, Effect.NONE
    if life.state == State.WAITING:
        life = _enter(life, State.WORKING, now)
    return life, Effect.CLOSE_QUESTIONS


def _back_to(life: Life, end: EarlierEnd, now: datetime) -> Life:
    return evolve(life, state=end.state, reason=end.reason, resume_at=end.resume_at, updated_at=now)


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


# The transitions


def _ignore(clone: Clone, _: Event, now: datetime) -> Next:
    return clone.life, Effect.NONE


def _queue(clone: Clone, _: Event, now: datetime) -> Next:
    return _queued(clone.life, now), Effect.NONE


def _launch(clone: Clone, _: Event, now: datetime) -> Next:
    life = evolve(clone.life, wake=False, began=False, resume_at=None)
    # The warnings of its last turn are still the news after a mere check.
    begin = Effect.NONE if isinstance(life.job, Recheck) else Effect.BEGIN_RUN
    return _enter(life, State.WORKING, now), Effect.START_RUNNER | begin


def _begin(clone: Clone, _: Event, now: datetime) -> Next:
    job = clone.life.job
    if isinstance(job, Rescue):
        job = evolve(job, tries=job.tries + 1)
    return evolve(clone.life, began=True, job=job), Effect.NONE


def _ask(clone: Clone, _: Event, now: datetime) -> Next:
    return _enter(clone.life, State.WAITING, now), Effect.NONE


def _work_on(clone: Clone, _: Event, now: datetime) -> Next:
    return _enter(clone.life, State.WORKING, now), Effect.NONE


def _keep_message(clone: Clone, _: Event, now: datetime) -> Next:
    return evolve(clone.life, wake=True, resumes=0), Effect.NONE


def _keep_message_for_turn(clone: Clone, event: Event, now: datetime) -> Next:
    """A turn takes the place of a check that has not begun, since it ends in one."""
    life, effect = _keep_message(clone, event, now)
    return _without_check(life), effect


def _queue_for_check(clone: Clone, _: Event, now: datetime) -> Next:
    life = clone.life
    failed_by_check = life.state == State.FAILED and not life.turn_failed
    check_decides = life.state == State.DONE or failed_by_check
    back_to = None if check_decides else EarlierEnd(life.state, life.reason, life.resume_at)
    return _queued(evolve(life, job=Recheck(back_to)), now), Effect.NONE


def _queue_for_message(clone: Clone, _: Event, now: datetime) -> Next:
    """Queue it. One that never got its source's work waits for that again."""
    life = _queued(evolve(clone.life, resumes=0), now)
    if clone.has_ended:
        life = _held_for_source(life, clone.request)
    return life, Effect.CLOSE_QUESTIONS


def _notice(clone: Clone, _: Event, now: datetime) -> Next:
    """A runner that is leaving or only checks reads no message, so that still wakes the clone."""
    life = clone.life
    reads_messages = life.ending is None and not isinstance(life.job, Recheck)
    return evolve(life, wake=life.wake and not reads_messages), Effect.NONE


def _cancel_plans(clone: Clone, _: Event, now: datetime) -> Next:
    return _without_plans(clone.life), Effect.NONE


def _stop_at_once(clone: Clone, _: Event, now: datetime) -> Next:
    life = _without_check(_without_plans(clone.life))
    return _enter(life, State.STOPPED, now), Effect.CLOSE_QUESTIONS


def _order_stop(clone: Clone, _: Event, now: datetime) -> Next:
    return _call_off(_without_plans(clone.life), State.STOPPED, now)


def _rescue(clone: Clone, _: RunnerGone, now: datetime) -> Next:
    """Start a runner that only saves it, or give up once too many have died at that."""
    life = clone.life
    if not life.began and life.ending is None:
        # Nothing ran, as when the package is being reinstalled.
        life = evolve(life, resume_at=now + AFTER_FALSE_START)
        return _enter(life, State.QUEUED, life.updated_at, _NO_RUNNER), Effect.NONE
    rescue = life.job if isinstance(life.job, Rescue) else Rescue(life.job.is_unattended)
    if rescue.tries >= MOST_RESCUES:
        given_up = evolve(clone, life=evolve(life, wake=False))
        lost = RunEnded(Ending(State.INTERRUPTED), unread=False, resume=False)
        life, effect = _end_run(given_up, lost, now)
        return life, effect | Effect.KEEP_WORKSPACE
    unordered = State.WAITING if life.state == State.WAITING else State.INTERRUPTED
    life, effect = _call_off(evolve(life, job=rescue, began=False), life.ending or unordered, now)
    return life, effect | Effect.START_RUNNER


def _end_run(clone: Clone, event: RunEnded, now: datetime) -> Next:
    """Queue it again if a message waits. Otherwise park it, or end it."""
    ending = event.ending
    if clone.life.ending == State.STOPPED and ending.state != State.STOPPED:
        ending = Ending(State.STOPPED)
    job = clone.life.job
    was_unattended = job.is_unattended
    life = evolve(clone.life, ending=None, job=TakeTurns())
    if life.wake or (event.unread and ending.state == State.DONE and was_unattended):
        return _queued(life, now), Effect.CLOSE_QUESTIONS
    if ending.state == State.WAITING and life.state == State.WAITING:
        return evolve(life, hold=Hold.PARKED), Effect.NONE
    if ending.state == State.WAITING:  # it was answered while it was being parked
        return _queued(life, now), Effect.NONE
    if isinstance(job, Recheck):
        if job.back_to and ending.state != State.STOPPED:
            return _back_to(life, job.back_to, now), Effect.NONE
    elif clone.kind.traits.writes:
        life = evolve(life, turn_failed=ending.state == State.FAILED and not ending.by_check)
    if ending.check_due:
        return _queued(evolve(life, job=Recheck()), now), Effect.CLOSE_QUESTIONS | Effect.END_RUN
    if ending.state == State.DONE:
        life = evolve(life, resumes=0)
    if event.resume and was_unattended:
        life = evolve(life, resume_at=_resume_time(ending, life.resumes, now))
    life = _enter(life, ending.state, now, ending.cause)
    if ending.state == State.DONE and not clone.kind.traits.writes:
        life = evolve(life, reason=_ANSWERED)
    elif ending.state == State.DONE and clone.work.is_empty:
        life = evolve(life, reason=_CHANGED_NOTHING)
    return life, Effect.CLOSE_QUESTIONS | Effect.END_RUN


def _resume(clone: Clone, event: ResumeDue, now: datetime) -> Next:
    life = clone.life
    if not event.resume:
        return evolve(life, resume_at=None), Effect.NONE
    if life.resume_at is None or life.resume_at > now:
        return life, Effect.NONE
    return _queued(evolve(life, resumes=life.resumes + 1), now), Effect.TELL_OF_BREAK


def _lose_source(clone: Clone, event: SourceLost, now: datetime) -> Next:
    return _enter(evolve(clone.life, wake=False), State.FAILED, now, event.cause), Effect.NONE


def _follow(clone: Clone, event: Followed, now: datetime) -> Next:
    return evolve(clone.life, following=event.following), Effect.NONE


def _archive(clone: Clone, _: Event, now: datetime) -> Next:
    return evolve(_without_plans(clone.life), archived=True), Effect.NONE


def _open_interactively(clone: Clone, _: Event, now: datetime) -> Next:
    job = Interact(was_done=clone.state == State.DONE)
    life = evolve(clone.life, job=job, began=True, resume_at=None, archived=False, wake=False)
    return _enter(life, State.WORKING, now), Effect.CLOSE_QUESTIONS | Effect.BEGIN_RUN


_Row = dict[type, Callable[[Clone, Any, datetime], Next]]
_WITHOUT_RUNNER: _Row = {Began: _ignore, RunnerGone: _ignore, Followed: _follow}
_WITH_RUNNER: _Row = {
    Began: _begin,
    QuestionOpened: _ask,
    Sent: _keep_message,
    Noticed: _notice,
    Stopped: _order_stop,
    RunnerGone: _rescue,
    RunEnded: _end_run,
    Followed: _follow,
}
_TABLE: dict[Phase, _Row] = {
    Phase.SOURCED: {
        **_WITHOUT_RUNNER,
        Sent: _ignore,
        Stopped: _stop_at_once,
        SourceReady: _queue,
        SourceLost: _lose_source,
    },
    Phase.QUEUED: {
        **_WITHOUT_RUNNER,
        Launched: _launch,
        Sent: _keep_message_for_turn,
        Stopped: _stop_at_once,
    },
    Phase.WORKING: _WITH_RUNNER,
    Phase.WAITING: {**_WITH_RUNNER, Answered: _work_on},
    Phase.PARKED: {
        **_WITHOUT_RUNNER,
        Answered: _queue,
        Sent: _queue_for_message,
        Stopped: _stop_at_once,
        OpenedInteractively: _open_interactively,
    },
    Phase.ENDED: {
        **_WITHOUT_RUNNER,
        Sent: _queue_for_message,
        Stopped: _cancel_plans,
        ResumeDue: _resume,
        CheckAsked: _queue_for_check,
        Archived: _archive,
        OpenedInteractively: _open_interactively,
    },
}
