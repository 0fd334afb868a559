"""The order of a race's clones. No I/O."""

from collections.abc import Container, Sequence
from enum import IntEnum, auto

from shadowclone_hub.clones.records import Clone
from shadowclone_hub.model.warnings import Warn


class _Tier(IntEnum):
    PASSED = auto()
    PASSED_A_CHANGED_CHECK = auto()
    CHANGED_NOTHING = auto()
    DID_NOT_PASS = auto()


def ranks(race: Sequence[Clone], passed: Container[str]) -> dict[str, int | None]:
    """Return the ranks that have changed, given the ids for which `has_passed` holds.

    There are none until all have ended, with no check, or if no work has passed it.
    """
    merits = {clone.id: _merit(clone, clone.id in passed) for clone in race}
    has_winner = any(tier < _Tier.CHANGED_NOTHING for tier, *_ in merits.values())
    is_ranked = has_winner and all(each.has_ended and each.repository.usable_check for each in race)
    changed = {}
    for place, clone in enumerate(sorted(race, key=lambda each: merits[each.id]), 1):
        rank = place if is_ranked else None
        if rank != clone.work.rank:
            changed[clone.id] = rank
    return changed


def _merit(clone: Clone, has_passed: bool) -> tuple[_Tier, int, int]:
    """Return what a clone is sorted by: its tier, and then the size of its change."""
    changes = clone.work.changes
    if not has_passed:
        return _Tier.DID_NOT_PASS, 0, 0
    if changes is None or not changes.files:
        return _Tier.CHANGED_NOTHING, 0, 0
    is_doubtful = clone.work.has_lasting(Warn.CHECK_CHANGED)
    tier = _Tier.PASSED_A_CHANGED_CHECK if is_doubtful else _Tier.PASSED
    return tier, changes.added + changes.removed, changes.files
