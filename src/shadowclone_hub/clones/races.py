"""The order of a race's clones. No I/O."""

from collections.abc import Sequence

from shadowclone_hub.clones.records import Clone
from shadowclone_hub.model.results import UNFINISHED, State


def ranks(race: Sequence[Clone]) -> dict[str, int | None]:
    """The ranks that have changed. There are none until all have ended, or with no check."""
    ranked = all(clone.state not in UNFINISHED and clone.repository.check for clone in race)
    order = sorted(race, key=_merit)
    places = {clone.id: place if ranked else None for place, clone in enumerate(order, 1)}
    return {clone.id: places[clone.id] for clone in race if clone.rank != places[clone.id]}


def _merit(clone: Clone) -> tuple[bool, bool, int, int]:
    done, changes = clone.state == State.DONE, clone.changes
    if done and changes and changes.files:
        return False, False, changes.added + changes.removed, changes.files
    return True, not done, 0, 0
