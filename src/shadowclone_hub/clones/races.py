"""The order of a race's clones. No I/O."""

import math
from collections.abc import Sequence

from shadowclone_hub.clones.records import Clone
from shadowclone_hub.model.results import State


def ranks(race: Sequence[Clone]) -> dict[str, int | None]:
    """Return the ranks that have changed. There are none until all have ended, or with no check."""
    is_ranked = all(clone.has_ended and clone.repository.check for clone in race)
    changed = {}
    for place, clone in enumerate(sorted(race, key=_merit), 1):
        rank = place if is_ranked else None
        if rank != clone.work.rank:
            changed[clone.id] = rank
    return changed


def _merit(clone: Clone) -> tuple[bool, float, int]:
    """The smallest change that is done sorts first, then no change, and then the rest."""
    changes = clone.work.changes
    if clone.state != State.DONE:
        return True, 0, 0
    if changes is None or not changes.files:
        return False, math.inf, 0
    return False, changes.added + changes.removed, changes.files
