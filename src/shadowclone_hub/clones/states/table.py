"""Which event does what in each phase."""

from collections.abc import Callable
from datetime import datetime
from enum import Enum, auto
from typing import Any

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.clones.records import Clone, Hold, Life, Request
from shadowclone_hub.clones.states import errands, events, transitions
from shadowclone_hub.clones.states.events import Event, Next
from shadowclone_hub.clones.states.steps import held_for_source


class Phase(Enum):
    """A row of the table. It says more than the state that the owner sees."""

    SOURCED = auto()  # shown as queued, but it waits for its source
    QUEUED = auto()
    WORKING = auto()
    WAITING = auto()
    PARKED = auto()  # shown as waiting, but it has no process
    ENDED = auto()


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
    return held_for_source(Life(updated_at=request.created_at), request)


def reason_of(life: Life) -> str | None:
    """Return its reason, with the time at which it resumes, which a stop can take back."""
    if life.resume_at is None:
        return life.reason
    return f"{life.reason} It goes on by itself at {format_time(life.resume_at)}."


_Row = dict[type, Callable[[Clone, Any, datetime], Next]]
_WITHOUT_RUNNER: _Row = {
    events.Began: transitions.ignore,
    events.RunnerGone: transitions.ignore,
    events.Followed: transitions.follow,
}
_WITH_RUNNER: _Row = {
    events.Began: transitions.begin,
    events.QuestionOpened: transitions.ask,
    events.Sent: transitions.keep_message,
    events.Noticed: transitions.notice,
    events.Stopped: transitions.order_stop,
    events.Suspended: transitions.suspend,
    events.RunnerGone: transitions.rescue,
    events.RunEnded: transitions.end_run,
    events.Followed: transitions.follow,
}
_TABLE: dict[Phase, _Row] = {
    Phase.SOURCED: {
        **_WITHOUT_RUNNER,
        events.Sent: transitions.ignore,
        events.Stopped: transitions.stop_at_once,
        events.SourceReady: transitions.queue,
        events.SourceLost: transitions.lose_source,
    },
    Phase.QUEUED: {
        **_WITHOUT_RUNNER,
        events.Launched: transitions.launch,
        events.Sent: transitions.keep_message_for_turn,
        events.Stopped: transitions.stop_at_once,
    },
    Phase.WORKING: _WITH_RUNNER,
    Phase.WAITING: {**_WITH_RUNNER, events.Answered: transitions.work_on},
    Phase.PARKED: {
        **_WITHOUT_RUNNER,
        events.Answered: transitions.queue,
        events.JobAsked: errands.begin,
        events.Sent: transitions.queue_for_message,
        events.Stopped: transitions.stop_at_once,
        events.OpenedInteractively: transitions.open_interactively,
    },
    Phase.ENDED: {
        **_WITHOUT_RUNNER,
        events.Sent: transitions.queue_for_message,
        events.Stopped: transitions.cancel_plans,
        events.ResumeDue: transitions.resume,
        events.JobAsked: errands.begin,
        events.Archived: transitions.archive,
        events.OpenedInteractively: transitions.open_interactively,
    },
}
