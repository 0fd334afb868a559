"""All that steers a clone: one pure function from a clone and an event to the next clone.

             ┌───────────── Sent, ResumeDue ─────────────┐
             ▼                                           │
SOURCED ─▶ QUEUED ── Launched ─▶ WORKING ── Finished ─▶ ENDED
             ▲                    │   ▲
      Answered, Sent          Asked   Answered
             │                    ▼   │
           PARKED ◀─ Finished ── WAITING
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from enum import Enum, Flag, auto
from typing import Any

import attrs
from attrs import evolve

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.clones.records import Clone, Following, Hold
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.results import UNFINISHED, State

MOST_RESCUES = 5
MOST_RESUMES = 3
AFTER_FALSE_START = timedelta(seconds=3)
_AFTER_INTERRUPTION = timedelta(seconds=30)
_AFTER_RESET = timedelta(seconds=5)
_AFTER_ERRORS = tuple(timedelta(minutes=minutes) for minutes in (1, 5, 15))

_NO_RUNNER = "Its runner did not start (see state/logs/runners.log)."
_NEVER_SAVED = "No runner lived to save it (see state/logs/runners.log), so its workspace is kept."
_NEXT_STEPS = {
    State.QUEUED: "It waits for a free slot (the setting max-clones), and 100 MB of free disk.",
    State.WAITING: "It needs the owner's `answer`.",
    State.DONE: "Read its report and its diff, or `send` it more to do.",
    State.FAILED: "Read its log; `send` makes it go on.",
    State.LIMITED: "Once the limit resets, `send` makes it go on.",
    State.STOPPED: "The owner stopped it; `send` makes it go on.",
    State.INTERRUPTED: "Its runner died (a reboot or a kill); `send` makes it go on.",
}


class Phase(Enum):
    SOURCED = auto()  # shown as queued, but it waits for its source
    QUEUED = auto()
    WORKING = auto()
    WAITING = auto()
    PARKED = auto()  # shown as waiting, but it has no process
    ENDED = auto()


class Effect(Flag):
    NONE = 0
    CLOSE_QUESTIONS = auto()
    START_RUNNER = auto()
    TELL_OF_BREAK = auto()  # the agent hears that its last command may have half run


@attrs.frozen
class Ending:
    """How a run ended. `waiting` parks the clone."""

    state: State
    cause: str | None = None
    resets_at: datetime | None = None  # of a usage limit
    may_pass: bool = False  # a model error that waiting may cure
    interactive: bool = False  # so older unread messages go on waiting for a `send`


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
    pass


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
    resume: bool  # the setting


@attrs.frozen
class SourceReady:
    pass


@attrs.frozen
class SourceLost:
    cause: str


@attrs.frozen
class Followed:
    """Its watch on its pull request begins, goes on, or with None ends."""

    following: Following | None


@attrs.frozen
class Archived:
    pass


@attrs.frozen
class OpenedInteractively:
    """The owner's terminal takes the place of a runner."""


Event = (
    Launched | Began | QuestionOpened | Answered | Sent | Noticed | Stopped | RunnerGone | RunEnded
) | (ResumeDue | SourceReady | SourceLost | Followed | Archived | OpenedInteractively)
Next = tuple[Clone, Effect]


def phase_of(clone: Clone) -> Phase:
    if clone.hold:
        return Phase.PARKED if clone.hold == Hold.PARKED else Phase.SOURCED
    return Phase[clone.state.name] if clone.state in UNFINISHED else Phase.ENDED


def allows(clone: Clone, event: type[Event]) -> bool:
    return event in _TABLE[phase_of(clone)]


def step(clone: Clone, event: Event, now: datetime) -> Next:
    """An event that the table lacks is a fault of ours."""
    if not allows(clone, type(event)):
        raise RuntimeError(f"{event} cannot happen to a clone that is {phase_of(clone).name}")
    return _TABLE[phase_of(clone)][type(event)](clone, event, now)


def created(clone: Clone) -> Clone:
    if clone.source and not clone.source.taken:
        waits = f"It waits until {clone.source.id} is done, and its work is here."
        return evolve(clone, hold=Hold.SOURCE, reason=waits)
    return _enter(clone, State.QUEUED, clone.updated_at)


def reason_of(clone: Clone) -> str | None:
    """With the time at which it resumes, which a stop can take back."""
    if clone.resume_at is None:
        return clone.reason
    return f"{clone.reason} It goes on by itself at {format_time(clone.resume_at)}."


def _enter(clone: Clone, state: State, now: datetime, cause: str | None = None) -> Clone:
    # A stop with a cause was not the owner's.
    advice = "`send` makes it go on." if cause and state == State.STOPPED else None
    if state == State.DONE and clone.kind == Kind.QUESTION:
        advice = "Read its report, or `send` it more. With `kind` change, it may edit."
    reason = " ".join(filter(None, (cause, advice or _NEXT_STEPS.get(state)))) or None
    return evolve(clone, state=state, reason=reason, hold=None, updated_at=now)


def _ignore(clone: Clone, _: Event, now: datetime) -> Next:
    return clone, Effect.NONE


def _queue(clone: Clone, _: Event, now: datetime) -> Next:
    clone = evolve(clone, resume_at=None, archived=False)
    return _enter(clone, State.QUEUED, now), Effect.NONE


def _launch(clone: Clone, _: Event, now: datetime) -> Next:
    clone = evolve(clone, wake=False, began=False, activity="Starting")
    clone = evolve(clone, warnings=(), resume_at=None)
    return _enter(clone, State.WORKING, now), Effect.START_RUNNER


def _begin(clone: Clone, _: Event, now: datetime) -> Next:
    rescues = clone.rescues + (clone.ending is not None)
    return evolve(clone, began=True, rescues=rescues), Effect.NONE


def _ask(clone: Clone, _: Event, now: datetime) -> Next:
    return _enter(clone, State.WAITING, now), Effect.NONE


def _work_on(clone: Clone, _: Event, now: datetime) -> Next:
    return _enter(clone, State.WORKING, now), Effect.NONE


def _keep_message(clone: Clone, _: Event, now: datetime) -> Next:
    return evolve(clone, wake=True, resumes=0), Effect.NONE


def _queue_for_message(clone: Clone, event: Event, now: datetime) -> Next:
    return _queue(evolve(clone, resumes=0), event, now)[0], Effect.CLOSE_QUESTIONS


def _notice(clone: Clone, _: Event, now: datetime) -> Next:
    return evolve(clone, wake=clone.wake and clone.ending is not None), Effect.NONE


def _cancel_plans(clone: Clone, _: Event, now: datetime) -> Next:
    return evolve(clone, wake=False, resume_at=None, following=None), Effect.NONE


def _stop_at_once(clone: Clone, event: Event, now: datetime) -> Next:
    return _enter(_cancel_plans(clone, event, now)[0], State.STOPPED, now), Effect.CLOSE_QUESTIONS


def _order_stop(clone: Clone, event: Event, now: datetime) -> Next:
    return _call_off(_cancel_plans(clone, event, now)[0], State.STOPPED, now)


def _call_off(clone: Clone, ending: State, now: datetime) -> Next:
    clone = evolve(clone, ending=ending, activity="Saving its work")
    if ending == State.WAITING:
        return clone, Effect.NONE
    if clone.state == State.WAITING:
        clone = _enter(clone, State.WORKING, now)
    return clone, Effect.CLOSE_QUESTIONS


def _rescue(clone: Clone, event: RunnerGone, now: datetime) -> Next:
    if not clone.began and clone.ending is None:
        # Nothing ran, as when the package is being reinstalled.
        clone = evolve(clone, activity=None, resume_at=now + AFTER_FALSE_START)
        return _enter(clone, State.QUEUED, clone.updated_at, _NO_RUNNER), Effect.NONE
    ending = clone.ending or (State.WAITING if clone.state == State.WAITING else State.INTERRUPTED)
    if clone.rescues >= MOST_RESCUES:
        lost = Ending(State.STOPPED if ending == State.STOPPED else State.INTERRUPTED)
        clone = evolve(clone, unsaved=_NEVER_SAVED, wake=False)
        return _finish(clone, RunEnded(lost, unread=False, resume=False), now)
    clone, effect = _call_off(evolve(clone, began=False), ending, now)
    return clone, effect | Effect.START_RUNNER


def _finish(clone: Clone, event: RunEnded, now: datetime) -> Next:
    ending, stopped = event.ending, clone.ending == State.STOPPED
    if stopped and ending.state != State.STOPPED:
        ending = Ending(State.STOPPED)
    clone = evolve(clone, ending=None, rescues=0, activity=None)
    if clone.wake or (event.unread and ending.state == State.DONE and not ending.interactive):
        return _queue(clone, event, now)[0], Effect.CLOSE_QUESTIONS
    if ending.state == State.WAITING:
        if clone.state == State.WAITING:
            return evolve(clone, hold=Hold.PARKED), Effect.NONE
        return _queue(clone, event, now)  # it was answered while it was being parked
    resumes = 0 if ending.state == State.DONE else clone.resumes
    resume_at = _resume_time(ending, resumes, now) if event.resume else None
    clone = evolve(clone, resumes=resumes, resume_at=resume_at, once=())
    return _enter(clone, ending.state, now, ending.cause), Effect.CLOSE_QUESTIONS


def _resume_time(ending: Ending, resumes: int, now: datetime) -> datetime | None:
    if resumes >= MOST_RESUMES:
        return None
    if ending.state == State.INTERRUPTED:
        return now + _AFTER_INTERRUPTION
    if ending.resets_at and ending.resets_at > now:
        return ending.resets_at + _AFTER_RESET
    # A reset that is past already was wrong, or this machine's clock is.
    return now + _AFTER_ERRORS[resumes] if ending.may_pass or ending.resets_at else None


def _resume(clone: Clone, event: ResumeDue, now: datetime) -> Next:
    if clone.resume_at is None or (event.resume and clone.resume_at > now):
        return clone, Effect.NONE
    if not event.resume:
        return evolve(clone, resume_at=None), Effect.NONE
    return _queue(evolve(clone, resumes=clone.resumes + 1), event, now)[0], Effect.TELL_OF_BREAK


def _lose_source(clone: Clone, event: SourceLost, now: datetime) -> Next:
    return _enter(evolve(clone, wake=False), State.FAILED, now, event.cause), Effect.NONE


def _go_on(clone: Clone, event: Event, now: datetime) -> Next:
    """One that never got its source's work waits for that again."""
    clone, effect = _queue_for_message(clone, event, now)
    return created(clone), effect


def _follow(clone: Clone, event: Followed, now: datetime) -> Next:
    return evolve(clone, following=event.following), Effect.NONE


def _archive(clone: Clone, event: Event, now: datetime) -> Next:
    return evolve(_cancel_plans(clone, event, now)[0], archived=True), Effect.NONE


def _open_interactively(clone: Clone, _: Event, now: datetime) -> Next:
    # If the terminal dies, no agent should go on unasked.
    clone = evolve(clone, resume_at=None, resumes=MOST_RESUMES, archived=False, wake=False)
    clone = evolve(clone, began=True, activity="Open at the owner's desk")
    return _enter(clone, State.WORKING, now), Effect.CLOSE_QUESTIONS


_Row = dict[type, Callable[[Clone, Any, datetime], Next]]
_WITHOUT_RUNNER: _Row = {Began: _ignore, RunnerGone: _ignore, Followed: _follow}
_WITH_RUNNER: _Row = {
    Began: _begin,
    QuestionOpened: _ask,
    Sent: _keep_message,
    Noticed: _notice,
    Stopped: _order_stop,
    RunnerGone: _rescue,
    RunEnded: _finish,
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
        Sent: _keep_message,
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
        Sent: _go_on,
        Stopped: _cancel_plans,
        ResumeDue: _resume,
        Archived: _archive,
        OpenedInteractively: _open_interactively,
    },
}
