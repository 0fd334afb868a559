"""The filters, the order and the pages of `list`."""

import itertools
import operator
import re
from collections.abc import Iterable
from typing import Protocol

from shadowclone_hub.base.text import folded
from shadowclone_hub.model.calls import ARCHIVED, ListClones
from shadowclone_hub.model.refusal import Refusal, invalid
from shadowclone_hub.model.results import BUSY, Listing, NodeInfo, State, Summary
from shadowclone_hub.model.sizes import RESULT_SIZE, leading

PAGE_CLONES = 20
PAGE_NODES = 20
_NODES_SIZE = 7500
_size = operator.attrgetter("size")
_CURSOR = re.compile(r"([0-2])_(-?[0-9]{1,16})_([a-z0-9-]{0,32})_([a-z0-9]{8})")

# A cursor names a place in the order, not an index, so changes elsewhere shift no page.
Position = tuple[int, int, str, str]
START: Position = (-1, 0, "", "")


class NodesFor(Protocol):
    """Chooses the nodes that a page of `list` shows."""

    def __call__(self, clones: Iterable[Summary], /) -> Iterable[NodeInfo]:
        """Return the nodes to show beside these clones, the most important first."""


def matches(call: ListClones, clone: Summary) -> bool:
    """Say whether the call's `state` and `search` keep this clone."""
    if clone.archived != (call.state == ARCHIVED):
        return False
    if call.state not in (None, ARCHIVED, clone.state):
        return False
    if call.search is None:
        return True
    known = searched_text(clone)
    return all(word in known for word in folded(call.search).split())


def searched_text(clone: Summary) -> str:
    """Return the text of a clone in which `search` looks, in folded case."""
    fields = (clone.id, clone.title, clone.repository, clone.branch, clone.group)
    return folded(" ".join(filter(None, fields)))


def position(clone: Summary) -> Position:
    """Return a clone's sort key in `list`: waiting, busy, then the rest, each newest first."""
    if clone.state == State.WAITING:
        rank = 0
    elif clone.state in BUSY:
        rank = 1
    else:
        rank = 2
    return rank, -round(clone.updated_at.timestamp() * 1000), clone.node, clone.id


def parse_cursor(cursor: str | None) -> Position:
    """Return the position after which a cursor of `list` goes on."""
    if cursor is None:
        return START
    if found := _CURSOR.fullmatch(cursor):
        return int(found[1]), -int(found[2]), found[3], found[4]
    raise bad_cursor()


def bad_cursor() -> Refusal:
    """Make the refusal for a cursor that no such result gave."""
    message = "This `cursor` is not from this kind of result. Leave it out to start again."
    return invalid(message, "cursor")


def page(
    clones: Iterable[Summary],
    nodes_for: NodesFor,
    node_count: int,
) -> Listing:
    """Make one page of `list` from `clones`, which are brief, in order and past the cursor."""
    candidates = tuple(itertools.islice(clones, PAGE_CLONES + 1))
    nodes = tuple(itertools.islice(nodes_for(candidates), PAGE_NODES))
    # The largest node and the largest clone still fit in a result together.
    nodes = leading(nodes, _NODES_SIZE, _size) or nodes[:1]
    room = RESULT_SIZE - sum(map(_size, nodes))
    shown = leading(candidates[:PAGE_CLONES], room, _size) or candidates[:1]
    cursor = None
    if len(shown) < len(candidates):
        rank, age, node, id = position(shown[-1])
        cursor = f"{rank}_{-age}_{node}_{id}"
    return Listing(clones=shown, nodes=nodes, more_nodes=node_count - len(nodes), cursor=cursor)
