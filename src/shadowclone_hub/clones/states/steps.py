"""What several transitions share."""

from datetime import datetime, timedelta

from attrs import evolve

from shadowclone_hub.clones.records import Clone, Hold, Life, Request
from shadowclone_hub.clones.states.events import Effect, Next
from shadowclone_hub.model import morning
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.results import State

MOST_RESCUES = 5
AFTER_FALSE_START = timedelta(seconds=3)

_NEXT_STEPS = {
    State.WAITING: "It needs the owner's `answer`.",
    State.DONE: morning.AFTER_A_CHANGE,
    State.FAILED: "Read its log; `send` makes it go on.",
    State.LIMITED: "Once the limit resets, `send` makes it go on.",
    State.STOPPED: "The owner stopped it; `send` makes it go on.",
    State.INTERRUPTED: "Its runner died (a reboot or a kill); `send` makes it go on.",
}


def enter(life: Life, state: State, now: datetime, cause: str | None = None) -> Life:
    advice = _NEXT_STEPS.get(state)
    if state == State.STOPPED and cause:  # a stop with a cause was not the owner's
        advice = "`send` makes it go on."
    reason = " ".join(filter(None, (cause, advice))) or None
    return evolve(life, state=state, reason=reason, hold=None, updated_at=now)


def queued(life: Life, now: datetime) -> Life:
    return enter(evolve(life, resume_at=None, archived=False), State.QUEUED, now)


def held_for_source(life: Life, request: Request) -> Life:
    if request.source is None or request.source.taken:
        return life
    source = request.source.id
    reason = f"It waits until {source} is done and has passed any check, and its work is here."
    return evolve(life, hold=Hold.SOURCE, reason=reason)


def without_plans(life: Life) -> Life:
    """Cancel all that would make it go on by itself."""
    return evolve(life, wake=False, resume_at=None, following=None)


def call_off(life: Life, ending: State, now: datetime) -> Next:
    """Tell its runner to save it, and to leave it in the state `ending`."""
    life = evolve(life, ending=ending)
    if ending == State.WAITING:
        return life, Effect.NONE
    if life.state == State.WAITING:
        life = enter(life, State.WORKING, now)
    return life, Effect.CLOSE_QUESTIONS


def with_advice_if_done(life: Life, clone: Clone) -> Life:
    """Give a `done` clone that has no diff to read the reason that fits it."""
    if life.state == State.DONE and clone.kind == Kind.REVIEW:
        return evolve(life, reason=morning.AFTER_A_REVIEW)
    if life.state == State.DONE and not clone.kind.traits.writes:
        return evolve(life, reason=morning.AFTER_AN_ANSWER)
    if life.state == State.DONE and clone.work.is_empty:
        return evolve(life, reason=morning.AFTER_NO_CHANGE)
    return life
