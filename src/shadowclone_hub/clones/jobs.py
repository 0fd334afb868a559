"""What a clone's runner is started for.

Every job has the clone's lock, ends in a save, and is rescued if its process dies. A new one needs
a class here, its rows in the state table, and its steps in `runner/jobs/`.
"""

from datetime import datetime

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


@attrs.frozen
class EarlierEnd:
    """How a clone had ended whose last turn was cut short. No check makes that `done`."""

    state: State
    reason: str | None
    resume_at: datetime | None


@attrs.frozen
class Recheck:
    """Run the check on its present commit, with no agent."""

    back_to: EarlierEnd | None = None  # None if the check decides between `done` and `failed`

    @property
    def is_unattended(self) -> bool:
        return False


@attrs.frozen
class Rescue:
    """Only save the work of a job whose process has died."""

    is_unattended: bool  # as that job was
    tries: int = 0  # the runners that have begun this rescue


Job = TakeTurns | Interact | Recheck | Rescue

configure_tagged_union(Job, converter, tag_name="job")
