"""The part of a clone's record that steers it."""

from datetime import datetime
from enum import StrEnum

import attrs

from shadowclone_hub.clones.jobs import Job, TakeTurns
from shadowclone_hub.model.results import State


class Hold(StrEnum):
    """Why an unfinished clone has no runner, and needs none yet."""

    PARKED = "parked"
    SOURCE = "source"


@attrs.frozen(kw_only=True)
class Following:
    """A published clone's watch on its pull request."""

    until: datetime
    looked_at: datetime
    rounds: int = 0
    ci_rounds: int = 0
    publish_due: bool = False  # once it is done with what it was told


@attrs.frozen(kw_only=True)
class Life:
    """Where it is in its life cycle. Only the state table changes this."""

    updated_at: datetime  # of the last change of state, or new question
    state: State = State.QUEUED
    reason: str | None = None
    hold: Hold | None = None
    job: Job = attrs.Factory(TakeTurns)  # what its runner does, or its next one will
    ending: State | None = None  # tells its runner to save it and leave it so
    wake: bool = False  # a message came that no live runner has noticed yet
    began: bool = True  # the runner that was last started got as far as reading this record
    resume_at: datetime | None = None
    resumes: int = 0  # since the last `done` or `send`
    turn_failed: bool = False  # its last turn that could write failed, and not by the check
    answer_failed: bool = False  # its last turn could only read, and failed in that way
    following: Following | None = None
    archived: bool = False
