"""What clones add to the totals of `list`, and from when.

A clone counts from its last change, or always while it is unfinished. What a turn spent counts at
that turn's end, so a clone that began earlier brings only its later turns.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

import attrs

from shadowclone_hub.model.calls import ARCHIVED, ListClones
from shadowclone_hub.model.results import BUSY, UNFINISHED, Listing, Spent, Summary, Totals

EVER = -(2**60)  # before any moment, as `milliseconds` gives them
_STILL = 2**60  # and after any
# Whole numbers, so that adding and taking away leaves no remainder.
_PARTS_OF_A_DOLLAR = 10**9


class Figures(NamedTuple):
    """Numbers that add up, column by column."""

    clones: int = 0
    archived: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: int = 0
    priced: int = 0  # the turns that reported a cost

    def as_totals(self) -> Totals:
        """Return them as `list` shows them."""
        return Totals(
            clones=self.clones,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cost_usd=self.cost / _PARTS_OF_A_DOLLAR if self.priced else None,
        )


def added(figures: Iterable[Figures]) -> Figures:
    """Add figures up."""
    return Figures(*map(sum, zip(*figures, strict=True)))


def milliseconds(moment: datetime | None) -> int:
    """Return a moment as a number, or for None the one before all."""
    return round(moment.timestamp() * 1000) if moment else EVER


def last_active(clone: Summary) -> int:
    """Return the latest `since` with which `list` shows this clone."""
    return _STILL if clone.state in UNFINISHED else milliseconds(clone.updated_at)


def entries_of(clone: Summary) -> Iterator[tuple[int, Figures]]:
    """Yield what a clone adds, each with the latest `since` for which that counts."""
    yield last_active(clone), Figures(clones=1, archived=int(clone.archived))
    rested = _STILL if clone.state in BUSY else milliseconds(clone.updated_at)
    # A clone of an earlier release has only its sum.
    for turn in clone.spent or ([Spent(None, clone.usage)] if clone.usage else []):
        usage = turn.usage
        figures = Figures(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost=round((usage.cost_usd or 0) * _PARTS_OF_A_DOLLAR),
            priced=int(usage.cost_usd is not None),
        )
        yield min(milliseconds(turn.ended_at), rested) if turn.ended_at else rested, figures


def figures_of(clones: Iterable[Summary], since: int) -> Figures:
    """Add up what these clones bring from `since` on."""
    return added(figures for clone in clones for at, figures in entries_of(clone) if at >= since)


def calls_counted(call: ListClones) -> list[ListClones]:
    """Return the calls whose clones make up this one's totals.

    What was archived since has cost as much as the rest. A `search` would have to read every clone,
    so it has totals only with `since`.
    """
    if call.since is None:
        return [] if call.search else [call]
    return [call] if call.state else [call, attrs.evolve(call, state=ARCHIVED)]


def with_totals(
    listing: Listing, call: ListClones, since: datetime | None, figures: Figures
) -> Listing:
    """Add to a page the figures of the clones of `calls_counted`."""
    totals = figures.as_totals() if calls_counted(call) else None
    archived = 0 if call.state else figures.archived
    return attrs.evolve(listing, totals=totals, since=since, archived=archived)
