"""What can happen to a clone, and what the store does beside each step."""

from datetime import datetime
from enum import Flag, auto

import attrs

from shadowclone_hub.clones.jobs import Errand
from shadowclone_hub.clones.records import Following, Life, OpenQuestion
from shadowclone_hub.model.results import State


class Effect(Flag):
    """What the store does beside a step. The scheduler starts the runner."""

    NONE = 0
    CLOSE_QUESTIONS = auto()
    START_RUNNER = auto()
    BEGIN_RUN = auto()  # the last run's warnings and activity are cleared
    END_RUN = auto()  # its turn ends, and what the owner allowed once has lapsed
    TELL_OF_BREAK = auto()  # the agent hears that its last command may have half run
    KEEP_WORKSPACE = auto()  # nothing could save it
    BEGIN_ERRAND = auto()  # the last errand's warning and the activity are cleared
    GO_ON_IF_ANSWERED = auto()  # it is parked again, and may have been answered meanwhile


@attrs.frozen
class Ending:
    """How a run ended. `waiting` parks the clone, and with `queued` it goes on later."""

    state: State
    cause: str | None = None
    resets_at: datetime | None = None  # of a usage limit
    may_pass: bool = False  # a model error that waiting may cure
    question: OpenQuestion | None = None  # that opens as the clone parks
    by_check: bool = False  # the agent ended its turn, and only the check has failed
    check_due: bool = False  # it is not `done` until a runner has checked it
    replaces: bool = False  # an errand leaves the clone in this state, and not as it was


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
class Suspended:
    """Its node is about to end, and its runner with it."""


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
class JobAsked:
    """An errand is to begin on an ended or parked clone. `Store.begin_errand` applies this."""

    job: Errand
    questions: tuple[str, ...] = ()  # the ids of those that it is parked with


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

    discarded: bool = False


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
    | Suspended
    | RunnerGone
    | RunEnded
    | ResumeDue
    | JobAsked
    | SourceReady
    | SourceLost
    | Followed
    | Archived
    | OpenedInteractively
)
Next = tuple[Life, Effect]
