"""Every state of a clone and every way out of it, in one table. No I/O."""

from enum import Enum, auto

import attrs

from shadowclone_hub.tools.results import State


class Change(Enum):
    LAUNCHED = auto()  # a runner took it
    ASKED = auto()  # a question opened
    ANSWERED = auto()  # its last open question was answered or closed
    SENT = auto()  # a message is there that no runner will read


# A runner ends a clone only after saving it, and it saves as `working`. So `waiting` has no end.
_NEXT: dict[State, dict[Change | State, State]] = {
    State.QUEUED: {
        Change.LAUNCHED: State.WORKING,
        State.STOPPED: State.STOPPED,
    },
    State.WORKING: {
        Change.ASKED: State.WAITING,
        Change.SENT: State.QUEUED,
        State.DONE: State.DONE,
        State.FAILED: State.FAILED,
        State.LIMITED: State.LIMITED,
        State.STOPPED: State.STOPPED,
        State.INTERRUPTED: State.INTERRUPTED,
    },
    State.WAITING: {
        Change.ASKED: State.WAITING,
        Change.ANSWERED: State.WORKING,
    },
    State.DONE: {Change.SENT: State.QUEUED},
    State.FAILED: {Change.SENT: State.QUEUED},
    State.LIMITED: {Change.SENT: State.QUEUED},
    State.STOPPED: {Change.SENT: State.QUEUED},
    State.INTERRUPTED: {Change.SENT: State.QUEUED},
}

_NEXT_STEPS = {
    State.QUEUED: "It waits for a free slot (the setting max-clones).",
    State.WAITING: "It needs the owner's `answer`.",
    State.DONE: "Read its report and its diff, or `send` it more to do.",
    State.FAILED: "Read its log; `send` makes it go on.",
    State.LIMITED: "Once the limit resets, `send` makes it go on.",
    State.STOPPED: "The owner stopped it; `send` makes it go on.",
    State.INTERRUPTED: "Its runner died (a reboot or a kill); `send` makes it go on.",
}


@attrs.frozen
class Ending:
    """How a stretch of work ended."""

    state: State
    cause: str | None = None


def next_state(state: State, change: Change | State) -> State:
    """`change` is a state where a clone ends in it."""
    if change not in _NEXT[state]:
        raise RuntimeError(f"a clone that is {state} cannot become {change.name.lower()}")
    return _NEXT[state][change]


def reason(state: State, cause: str | None) -> str | None:
    return " ".join(filter(None, (cause, _NEXT_STEPS.get(state)))) or None
