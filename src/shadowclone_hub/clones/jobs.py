"""What a clone's runner is started for.

Every job has the clone's lock, ends in a save, and is rescued if its process dies. A new one needs
a class here, its rows in the state table, and its steps in `runner/jobs/`.
"""

import attrs
from cattrs.strategies import configure_tagged_union

from shadowclone_hub.base.data import converter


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
class Rescue:
    """Only save the work of a job whose process has died."""

    is_unattended: bool  # as that job was
    tries: int = 0  # the runners that have begun this rescue


Job = TakeTurns | Interact | Rescue

configure_tagged_union(Job, converter, tag_name="job")
