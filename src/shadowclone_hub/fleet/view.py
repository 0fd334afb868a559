"""What the hub knows of every node and clone. It lives in memory, and `store` keeps a copy."""

import bisect
import functools
import itertools
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta

import attrs
import trio

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.outbox import MOST_EVENTS, Event, EventKind
from shadowclone_hub.tools.paging import Position, position
from shadowclone_hub.tools.results import UNFINISHED, NodeInfo, NodeStatus, State, Summary

ABSENCE = timedelta(minutes=5)
_WORTH_A_PUSH = {State.WAITING, State.DONE, State.FAILED, State.LIMITED, State.INTERRUPTED}

CloneKey = tuple[str, str]  # the node's name and the clone's id


@attrs.frozen
class NodeRecord:
    name: str
    # Tells a node from an earlier one of the same name.
    membership: str
    status: NodeStatus | None = None
    online: bool = False
    last_seen: datetime | None = None
    absence_reported: bool = False


@attrs.frozen
class Unsaved:
    """Changes that the store does not have yet. None stands for a removal."""

    nodes: dict[str, NodeRecord | None] = attrs.Factory(dict)
    clones: dict[CloneKey, Summary | None] = attrs.Factory(dict)
    events: deque[Event] = attrs.Factory(lambda: deque(maxlen=MOST_EVENTS))

    def __bool__(self) -> bool:
        return bool(self.nodes or self.clones or self.events)

    def then(self, later: "Unsaved") -> "Unsaved":
        return Unsaved(
            self.nodes | later.nodes, self.clones | later.clones, self.events + later.events
        )


class View:
    def __init__(
        self, clock: Clock, nodes: Iterable[NodeRecord] = (), clones: Iterable[Summary] = ()
    ) -> None:
        self._clock = clock
        self._began_at = clock()
        self.nodes = {node.name: attrs.evolve(node, online=False) for node in nodes}
        self._online: dict[str, None] = {}  # an ordered set
        self._infos: dict[str, NodeInfo] = {}
        self._clones: defaultdict[str, dict[str, Summary]] = defaultdict(dict)
        self._holders: dict[str, tuple[str, ...]] = {}
        self._order: list[Position] = []
        self._changed: dict[CloneKey, trio.Event] = {}
        self.unsaved = Unsaved(nodes=dict(self.nodes))
        for clone in clones:
            self._index(clone)

    def clone(self, node: str, id: str) -> Summary | None:
        clone = self._clones.get(node, {}).get(id)
        return clone if clone is None or node in self._online else _stale(clone)

    def holders(self, id: str) -> tuple[str, ...]:
        return self._holders.get(id, ())

    def clone_count(self, node: str) -> int:
        return len(self._clones.get(node, ()))

    def clones_after(
        self, after: Position, nodes: Iterable[str] | None = None
    ) -> Iterator[CloneKey]:
        """In the order of `list`, at a cost that follows what is read, not the fleet's size."""
        order = self._order
        if nodes is not None:
            order = sorted(
                position(c) for node in nodes for c in self._clones.get(node, {}).values()
            )
        return (order[index][2:] for index in range(bisect.bisect(order, after), len(order)))

    def names(self) -> Iterator[str]:
        """Every node, with the online ones first. A name may come twice."""
        return itertools.chain(self._online, self.nodes)

    def info(self, name: str) -> NodeInfo:
        if name not in self._infos:
            node = self.nodes[name]
            status = node.status or NodeStatus()
            self._infos[name] = NodeInfo(
                name=name,
                online=node.online,
                last_seen=node.last_seen,
                repositories=status.repositories,
                agents=status.agents,
                free_slots=status.free_slots if node.online else 0,
            )
        return self._infos[name]

    async def change_of(self, node: str, id: str) -> None:
        await self._changed.setdefault((node, id), trio.Event()).wait()

    def set_members(self, members: Mapping[str, str]) -> list[str]:
        """Returns the names of the nodes that are gone."""
        gone = [name for name, node in self.nodes.items() if members.get(name) != node.membership]
        for name in gone:
            for id in list(self._clones[name]):
                self._remove(name, id)
            del self.nodes[name], self._clones[name]
            self._online.pop(name, None)
            self._infos.pop(name, None)
            self.unsaved.nodes[name] = None
        for name in sorted(members.keys() - self.nodes.keys()):
            self._keep(NodeRecord(name, members[name]))
        return gone

    def replace(self, name: str, status: NodeStatus | None, clones: Mapping[str, Summary]) -> None:
        """Swap in a snapshot, which brings the node online."""
        known = self.nodes[name].status
        for id in self._clones[name].keys() - clones.keys():
            self._remove(name, id)
        for clone in clones.values():
            # What ended before a node first reported is history, not news.
            self._put(name, clone, quietly=known is None and clone.state not in UNFINISHED)
        self._online[name] = None
        status = status or known or NodeStatus()
        self._keep(NodeRecord(name, self.nodes[name].membership, status, True, self._clock()))

    def update(
        self,
        name: str,
        status: NodeStatus | None,
        clones: Iterable[Summary],
        removed: Iterable[str],
    ) -> None:
        for clone in clones:
            self._put(name, clone)
        for id in removed:
            self._remove(name, id)
        if status is not None and status != self.nodes[name].status:
            self._keep(attrs.evolve(self.nodes[name], status=status))

    def heard_from(self, name: str) -> None:
        node, now = self.nodes[name], self._clock()
        if node.last_seen is None or abs(now - node.last_seen) >= timedelta(seconds=1):
            # Stored once a minute, so that pings do not keep the disk busy.
            stored = node.last_seen is None or node.last_seen.minute != now.minute
            self._keep(attrs.evolve(node, last_seen=now), store=stored)

    def set_offline(self, name: str) -> None:
        self._online.pop(name, None)
        self._keep(attrs.evolve(self.nodes[name], online=False))

    def report_absences(self) -> None:
        now = self._clock()
        for node in self.nodes.values():
            if node.online or node.absence_reported:
                continue
            # While the hub was down, no node could have been seen.
            if now - max(node.last_seen or now, self._began_at) < ABSENCE:
                continue
            if unfinished := sum(c.state in UNFINISHED for c in self._clones[node.name].values()):
                self._tell(EventKind.NODE_ABSENT, node=node.name, clones=str(unfinished))
            self._keep(attrs.evolve(node, absence_reported=True))

    def _keep(self, node: NodeRecord, *, store: bool = True) -> None:
        self.nodes[node.name] = node
        self._infos.pop(node.name, None)
        if store:
            self.unsaved.nodes[node.name] = node

    def _put(self, node: str, sent: Summary, *, quietly: bool = False) -> None:
        clone = attrs.evolve(sent, node=node, stale=False).brief()
        old = self._clones[node].get(clone.id)
        if clone == old:
            return
        self._remove(node, clone.id)
        self._index(clone)
        self.unsaved.clones[node, clone.id] = clone
        if not quietly and _is_news(old, clone, gap=node not in self._online):
            self._tell(
                EventKind.CLONE_CHANGED,
                id=clone.id,
                node=node,
                state=clone.state,
                title=clone.title,
                question=clone.questions[-1].text if clone.questions else "",
                pull_request=clone.pull_request or "",
            )

    def _index(self, clone: Summary) -> None:
        self._clones[clone.node][clone.id] = clone
        self._holders[clone.id] = (*self.holders(clone.id), clone.node)
        bisect.insort(self._order, position(clone))

    def _remove(self, node: str, id: str) -> None:
        clone = self._clones[node].pop(id, None)
        if clone is None:
            return
        del self._order[bisect.bisect_left(self._order, position(clone))]
        if others := tuple(name for name in self._holders.pop(id) if name != node):
            self._holders[id] = others
        self.unsaved.clones[node, id] = None
        if (node, id) in self._changed:
            self._changed.pop((node, id)).set()

    def _tell(self, kind: EventKind, **facts: str) -> None:
        self.unsaved.events.append(Event(kind, facts, self._clock()))


@functools.lru_cache(maxsize=256)
def _stale(clone: Summary) -> Summary:
    """Remembered, because `list` shows the same rows again."""
    return attrs.evolve(clone, stale=True)


def _is_news(old: Summary | None, new: Summary, *, gap: bool) -> bool:
    if new.state not in _WORTH_A_PUSH:
        return False
    if old is None or old.state != new.state:
        return True
    if new.state == State.WAITING:
        return not {q.id for q in new.questions} <= {q.id for q in old.questions}
    # During a `gap` in the link, it may have worked again and ended in the same way.
    return gap and old.updated_at < new.updated_at
