"""What a clone's runner is started for.

Every job has the clone's lock, ends in a save, and is rescued if its process dies. A new one needs
a class here, most often an `Errand`, a place in `Job`, and its steps in `runner/jobs/`.
"""

from datetime import datetime
from typing import ClassVar

import attrs
from cattrs.strategies import configure_tagged_union

from shadowclone_hub.base.data import converter
from shadowclone_hub.model.results import State


@attrs.frozen
class TakeTurns:
    """Give the agent its messages, and save and check its work, until nothing is left to do."""

    @property
    def is_unattended(self) -> bool:
        """Whether it reads the clone's messages, and may be resumed after a break."""
        return True


@attrs.frozen
class Interact:
    """Let the owner talk to the agent at a terminal, whose process takes the runner's place."""

    was_done: bool  # so it goes back to that, even if the agent's interface fails

    @property
    def is_unattended(self) -> bool:
        return False


@attrs.frozen(kw_only=True)
class EarlierEnd:
    """How a clone had ended, or was parked, when an errand was asked for."""

    state: State
    reason: str | None
    resume_at: datetime | None
    ended_normally: bool = False  # so a check decides between `done` and `failed`
    archived: bool = False
    questions: tuple[str, ...] = ()  # the ids of those that stay open meanwhile


@attrs.frozen(kw_only=True)
class Errand:
    """A job with no agent, after which the clone is as it was, even if its runner is killed.

    `Store.begin_errand` begins one. A message waits for its end. Only an `Ending` with `replaces`,
    or a check's verdict, leaves the clone in another state.
    """

    # Whether a new runner does it again after a kill. Otherwise that one only saves the work.
    is_redone: ClassVar[bool] = False
    # Whether the clone has changed already when it is queued, so that it is never as it was.
    is_one_way: ClassVar[bool] = False

    back_to: EarlierEnd | None = None  # None if it is one-way, or ends a terminal's turn
    tries: int = 0  # the runners that have begun it

    @property
    def is_unattended(self) -> bool:
        return False


@attrs.frozen(kw_only=True)
class Recheck(Errand):
    """Run the check on its present commit. A message ends it."""

    is_run: bool = False  # `run` asked for it, so it runs even on a commit that has passed


@attrs.frozen(kw_only=True)
class RunCommand(Errand):
    """Run a command of the owner's on its work, and undo what that changes."""

    command: str
    seconds: float


@attrs.frozen(kw_only=True)
class Merging(Errand):
    """Check its work merged with its base, and have the base take that. Its call has read it."""

    is_redone = True

    work: str
    read_on: str  # the base's commit, when the work was read and confirmed
    remote: str | None  # that has the base, or None for the owner's repository
    by_github: bool
    confirmed_files: tuple[str, ...]  # the install files and instructions that it may change
    may_be_unchecked: bool  # the owner has confirmed that its found check fails on the base too
    follow_until: datetime | None  # for a pull request that it opens, with `--follow`


@attrs.frozen(kw_only=True)
class GoBack(Errand):
    """Move the work to where an undo has said, and leave the clone as it was then."""

    is_redone = True
    is_one_way = True

    place: str  # such as "the end of turn 2"
    state: State | None = None  # None if the check decides
    turn_failed: bool = False
    plan: str | None = None  # that was waiting for approval
    is_revert: bool = False  # the work is a new commit, which is checked in any state


@attrs.frozen(kw_only=True)
class SetUp(Errand):
    """Run its setup again, or bring back the dependencies that it gave up, as a preview needs."""


@attrs.frozen
class Rescue:
    """Only save the work of a job whose process has died."""

    is_unattended: bool  # as that job was
    tries: int = 0  # the runners that have begun this rescue


Job = TakeTurns | Interact | Recheck | RunCommand | Merging | GoBack | SetUp | Rescue

configure_tagged_union(Job, converter, tag_name="job")
