"""`list`, answered from the roster alone."""

import itertools
from collections.abc import Collection, Iterable, Iterator

import attrs
import trio

from shadowclone_hub.base.text import choices
from shadowclone_hub.fleet.index import LISTED
from shadowclone_hub.fleet.records import CloneKey
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.model.calls import ARCHIVED, ListClones
from shadowclone_hub.model.morning import told
from shadowclone_hub.model.names import choose_repository, repositories_named
from shadowclone_hub.model.paging import START, Position, matches, page, parse_cursor, position
from shadowclone_hub.model.results import BUSY, Listing, NodeInfo, Summary
from shadowclone_hub.model.schedule_pages import for_clones, with_schedules
from shadowclone_hub.model.schedules import ScheduleInfo
from shadowclone_hub.model.since import parse_since
from shadowclone_hub.model.totals import (
    EVER,
    Figures,
    added,
    calls_counted,
    figures_of,
    last_active,
    milliseconds,
    with_totals,
)


async def list_clones(roster: Roster, call: ListClones, own_name: str) -> Listing:
    """Return one page of the clones that match `call`, after any wait that it asks for."""
    after = parse_cursor(for_clones(call).cursor)
    since = parse_since(call.since, roster.clock()) if call.since else None
    query = _Query.of(roster, call)
    if call.wait and query.has_busy_clone():
        with trio.move_on_after(call.wait):
            await _until_one_rests(query)
        query = _Query.of(roster, call)  # its node or its repository may be gone
    only = query.nodes()

    def nodes_for(shown: Iterable[Summary]) -> Iterator[NodeInfo]:
        """Yield the hub's machine, the nodes of this page's clones, and then the others."""
        names = itertools.chain([own_name], (clone.node for clone in shown), roster.names())
        seen = set()
        for name in names if only is None else only:
            if name not in seen:
                seen.add(name)
                yield roster.info(name)

    shelves = [call.state] if call.state else LISTED
    clones = query.clones(shelves, after, milliseconds(since))
    if since:
        clones = map(told, clones)
    listing = page(clones, nodes_for, len(roster.nodes if only is None else only))
    listing = with_totals(listing, call, since, query.figures(milliseconds(since)))
    listing = with_schedules(listing, call, _schedules(roster, only), query.repository)
    refusals = _refusals(roster, only)
    return attrs.evolve(listing, warning=refusals) if refusals else listing


def _schedules(roster: Roster, only: list[str] | None) -> Iterator[ScheduleInfo]:
    for name in sorted(roster.schedules if only is None else roster.schedules.keys() & only):
        if roster.nodes[name].online:
            yield from roster.schedules[name]
        else:
            yield from (attrs.evolve(each, stale=True) for each in roster.schedules[name])


def _refusals(roster: Roster, only: list[str] | None) -> str | None:
    """Say what to do about the nodes that the hub refuses for their release."""
    nodes = roster.nodes.values() if only is None else map(roster.known, only)
    refused = [node for node in nodes if node.refused_protocol is not None]
    if not refused:
        return None
    first, *others = refused
    if not others:
        return first.why_refused
    return f"{first.why_refused} It also refuses {choices(node.name for node in others)}."


@attrs.frozen
class _Query:
    """A `list` call whose node and repository have been looked up."""

    roster: Roster
    call: ListClones
    repository: str | None  # the whole name, casefolded
    named: Collection[str] | None  # the node, or the pool's members

    @classmethod
    def of(cls, roster: Roster, call: ListClones) -> "_Query":
        """Look up the names in `call`, or refuse one that is unknown."""
        named = None if call.node is None else dict.fromkeys(roster.nodes_named(call.node))
        if call.repository is None:
            return cls(roster, call, None, named)
        known = roster.repositories
        if named is not None:
            known = {name for node in named for name in roster.nodes[node].repositories}
        if not repositories_named(call.repository, known):
            # One that was removed may still have clones.
            unnarrowed = cls(roster, ListClones(node=call.node), None, named)
            clones = unnarrowed._candidates((*LISTED, ARCHIVED), START)
            known = {*known, *(clone.repository for clone in clones)}
        return cls(roster, call, choose_repository(call.repository, known).casefold(), named)

    def nodes(self) -> list[str] | None:
        """Return the nodes that the call narrows the list to, or None for all."""
        if self.named is not None:
            return list(self.named)
        return None if self.repository is None else self.roster.nodes_with(self.repository)

    def keeps(self, clone: Summary) -> bool:
        """Return whether a clone passes all of the call's filters."""
        return (
            (self.named is None or clone.node in self.named)
            and (self.repository is None or self.repository == clone.repository.casefold())
            and matches(self.call, clone)
        )

    def has_busy_clone(self) -> bool:
        """Return whether any clone that matches is busy."""
        shelves = [state for state in BUSY if self.call.state in (None, state)]
        return any(clone.state in BUSY for clone in self.clones(shelves, START))

    def clones(
        self, shelves: Iterable[str], after: Position, since: int = EVER
    ) -> Iterator[Summary]:
        """Yield the matching clones on these shelves after `after`, as far back as `since`."""
        candidates = self._candidates(shelves, after)
        if since != EVER:  # they come newest first, after the unfinished ones
            candidates = itertools.takewhile(lambda clone: last_active(clone) >= since, candidates)
        return filter(self.keeps, candidates)

    def figures(self, since: int) -> Figures:
        """Add up all pages. Only for a node or a search are the clones themselves read."""
        parts = []
        for call in calls_counted(self.call):
            shelves = [call.state] if call.state else LISTED
            if call.node is None and call.search is None:
                parts.append(self.roster.figures(shelves, self.repository, since))
            else:
                clones = attrs.evolve(self, call=call).clones(shelves, START, since)
                parts.append(figures_of(clones, since))
        return added(parts)

    def _candidates(self, shelves: Iterable[str], after: Position) -> Iterator[Summary]:
        """Yield at least the clones on these shelves that come after `after`."""
        keys: Iterable[CloneKey]
        if self.named is None:
            keys = self.roster.find(shelves, after)
        else:
            theirs = itertools.chain.from_iterable(map(self.roster.clones_of, self.named))
            order = sorted(map(position, theirs))
            keys = (place[2:] for place in order if place > after)
        return filter(None, itertools.starmap(self.roster.clone, keys))


async def _until_one_rests(query: _Query) -> None:
    """Wait until one of the clones that match and are busy now is no longer busy."""
    rested = trio.Event()
    # A clone's first change shows what it was when the wait began.
    awaited: dict[CloneKey, bool] = {}

    def observe(old: Summary | None, new: Summary | None) -> None:
        clone = old or new
        assert clone is not None
        was_busy = old is not None and old.state in BUSY and query.keeps(old)
        is_awaited = awaited.setdefault((clone.node, clone.id), was_busy)
        is_busy = new is not None and new.state in BUSY
        if is_awaited and not is_busy:
            rested.set()

    with query.roster.observed_by(observe):
        await rested.wait()
