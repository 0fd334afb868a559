"""What the hub knows of every node and clone. It lives in memory, and `store` keeps a copy."""

import contextlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import timedelta

import attrs

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.outbox import Event, EventKind
from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.fleet.index import CloneIndex
from shadowclone_hub.fleet.news import Change, news_of, schedule_news
from shadowclone_hub.fleet.pools import PoolIndex
from shadowclone_hub.fleet.records import CloneKey, NodeRecord, Unsaved
from shadowclone_hub.link.nudge import Nudge
from shadowclone_hub.model.names import repositories_named
from shadowclone_hub.model.paging import Position
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import UNFINISHED, NodeInfo, NodeStatus, Summary
from shadowclone_hub.model.schedules import ScheduleInfo, is_schedule_id
from shadowclone_hub.model.totals import Figures

ABSENCE = timedelta(minutes=5)
# Is given a clone before and after a change. None stands for one that is new, or gone.
Observer = Callable[[Summary | None, Summary | None], None]


class Roster:
    """Every node and clone, with the indexes that keep each look-up cheap."""

    def __init__(
        self, clock: Clock, nodes: Iterable[NodeRecord] = (), clones: Iterable[Summary] = ()
    ) -> None:
        self.clock = clock
        self._began_at = clock()
        self.nodes: dict[str, NodeRecord] = {}
        self.pools = PoolIndex()
        self.schedules: dict[str, tuple[ScheduleInfo, ...]] = {}  # of each node that has any
        self.unsaved = Unsaved()
        self.needs_saving = Nudge()
        self._online: dict[str, None] = {}  # an ordered set
        self._infos: dict[str, NodeInfo] = {}
        self._hosts: dict[str, dict[str, None]] = {}  # the nodes that have each repository
        self._clones: defaultdict[str, dict[str, Summary]] = defaultdict(dict)
        self._holders: dict[str, tuple[str, ...]] = {}
        self._counts: Counter[tuple[str, str]] = Counter()  # by node and state
        self._index = CloneIndex()
        self._observers: set[Observer] = set()
        for node in nodes:
            self._keep(attrs.evolve(node, online=False))
        for clone in clones:
            self._add(clone)

    def known(self, name: str) -> NodeRecord:
        """Return the node with this name, or refuse the name."""
        if name not in self.nodes:
            message = f"No node is named {one_line(name)}. Known nodes: {choices(self.nodes)}."
            if self.pools.members:
                message += f" Pools: {choices(self.pools.members)}."
            raise Refusal(Code.NOT_FOUND, message)
        return self.nodes[name]

    def has(self, name: str, membership: str) -> bool:
        """Say whether this very node is still joined. Its name may have passed to another."""
        return name in self.nodes and self.nodes[name].membership == membership

    def nodes_named(self, name: str) -> list[str]:
        """Return a pool's members or the one node of this name, or refuse the name."""
        members = self.pools.members.get(name)
        return [self.known(name).name] if members is None else list(members)

    def part_of(self, name: str) -> "Roster":
        """Copy what is known of one node into a roster that has no other."""
        part = Roster(self.clock, (), self.clones_of(name))
        part._keep(self.nodes[name])
        if name in self._online:
            part._online[name] = None
        return part

    def names(self) -> Iterator[str]:
        """Yield every node's name, with the online ones first. A name may come twice."""
        return itertools.chain(self._online, self.nodes)

    def info(self, name: str) -> NodeInfo:
        """Return a node as `list` shows it."""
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
                quota=status.quota,
            )
        return self._infos[name]

    @property
    def repositories(self) -> Collection[str]:
        """The names of the repositories on all nodes."""
        return self._hosts.keys()

    def nodes_with(self, repository: str) -> list[str]:
        """List the nodes that have a repository of this name."""
        hosts = map(self._hosts.__getitem__, repositories_named(repository, self._hosts))
        return list(dict.fromkeys(itertools.chain.from_iterable(hosts)))

    def clone(self, node: str, id: str) -> Summary | None:
        """Return a clone as last reported, which is stale if its node is offline."""
        clone = self._clones.get(node, {}).get(id)
        return clone if clone is None or node in self._online else attrs.evolve(clone, stale=True)

    def clones_of(self, node: str) -> Collection[Summary]:
        """Return all the clones that a node has reported."""
        return self._clones.get(node, {}).values()

    def count(self, node: str, state: str) -> int:
        """Count a node's clones in one state."""
        return self._counts[node, state]

    def holders(self, id: str) -> tuple[str, ...]:
        """Return the nodes that have reported a clone or a schedule with this id."""
        if is_schedule_id(id):
            return tuple(
                node for node, known in self.schedules.items() if any(s.id == id for s in known)
            )
        return self._holders.get(id, ())

    def find(self, shelves: Iterable[str], after: Position) -> Iterator[CloneKey]:
        """Yield the clones that `CloneIndex.find` does, in the order of `list`."""
        return (place[2:] for place in self._index.find(shelves, after))

    def figures(self, shelves: Iterable[str], repository: str | None, since: int) -> Figures:
        """Return the sums that `CloneIndex.figures` does."""
        return self._index.figures(shelves, repository, since)

    @contextlib.contextmanager
    def observed_by(self, observer: Observer) -> Iterator[None]:
        """Tell `observer` of every change to a clone, during the block."""
        self._observers.add(observer)
        try:
            yield
        finally:
            self._observers.remove(observer)

    async def wait_while(self, node: str, id: str, holds: Callable[[Summary], bool]) -> None:
        """Return once the clone is gone, or `holds` is false of it."""
        changed = Nudge()

        def observe(old: Summary | None, _: Summary | None) -> None:
            if old and old.id == id:
                changed.give()

        with self.observed_by(observe):
            while True:
                clone = self.clone(node, id)
                if clone is None or not holds(clone):
                    return
                await changed.wait()

    def set_members(self, members: Mapping[str, str]) -> list[str]:
        """Add and remove nodes to match `members`, and return the names of those removed."""
        gone = [name for name, node in self.nodes.items() if members.get(name) != node.membership]
        for name in gone:
            for id in list(self._clones[name]):
                self._change(name, id, None)
            self._set_repositories(name, self.nodes[name].repositories, ())
            del self.nodes[name]
            self.schedules.pop(name, None)
            del self._clones[name]
            self._online.pop(name, None)
            self._infos.pop(name, None)
            self._to_save().nodes[name] = None
        for name in sorted(members.keys() - self.nodes.keys()):
            self._keep(NodeRecord(name, members[name]))
        return gone

    def replace(self, name: str, status: NodeStatus | None, clones: Mapping[str, Summary]) -> None:
        """Swap in a snapshot, which brings the node online."""
        known = self.nodes[name].status
        for id in self._clones[name].keys() - clones.keys():
            self._change(name, id, None)
        changes = self._put(name, clones.values())
        # What ended before a node first reported is history, not news.
        self._announce(name, [(old, new) for old, new in changes if known or _unfinished(new)])
        self._online[name] = None
        status = status or known or NodeStatus()
        earlier = self.nodes[name]
        fresh = NodeRecord(name, earlier.membership, status, True, self.clock())
        self._keep(attrs.evolve(fresh, owed_pauses=earlier.owed_pauses))

    def update(
        self,
        name: str,
        status: NodeStatus | None,
        clones: Iterable[Summary],
        removed: Iterable[str],
    ) -> None:
        """Apply the changes that a node has reported since its snapshot."""
        self._announce(name, self._put(name, clones))
        for id in removed:
            self._change(name, id, None)
        if status is not None and status != self.nodes[name].status:
            self._keep(attrs.evolve(self.nodes[name], status=status))

    def heard_from(self, name: str, *, store: bool = True) -> None:
        """Note that a node was seen just now."""
        node = self.nodes[name]
        now = self.clock()
        if node.last_seen is None or abs(now - node.last_seen) >= timedelta(seconds=1):
            # Stored once a minute, so that pings do not keep the disk busy.
            stored = node.last_seen is None or node.last_seen.minute != now.minute
            self._keep(attrs.evolve(node, last_seen=now), store=store and stored)

    def set_offline(self, name: str) -> None:
        """Note that a node's link has ended."""
        self._online.pop(name, None)
        self._keep(attrs.evolve(self.nodes[name], online=False))

    def set_refused(self, name: str, protocol: int) -> None:
        """Note that a node speaks another protocol, until its next snapshot."""
        self._keep(attrs.evolve(self.nodes[name], refused_protocol=protocol))

    def set_owed_pauses(self, name: str, ids: tuple[str, ...]) -> None:
        """Note which of a node's schedules are to be paused, until it reports that they are."""
        if ids != self.nodes[name].owed_pauses:
            self._keep(attrs.evolve(self.nodes[name], owed_pauses=ids))

    def report_absences(self) -> None:
        """Make one event for each node that has been offline for long with unfinished clones."""
        now = self.clock()
        self._began_at = min(self._began_at, now)  # the clock may have stepped back
        for node in self.nodes.values():
            if node.online or node.absence_reported:
                continue
            if node.last_seen and node.last_seen > now:
                self._keep(attrs.evolve(node, last_seen=now))
            # While the hub was down, no node could have been seen.
            if now - max(node.last_seen or now, self._began_at) < ABSENCE:
                continue
            if unfinished := sum(map(_unfinished, self.clones_of(node.name))):
                self._tell(EventKind.NODE_ABSENT, {"node": node.name, "clones": str(unfinished)})
            self._keep(attrs.evolve(node, absence_reported=True))

    def _keep(self, node: NodeRecord, *, store: bool = True) -> None:
        """Put in a node's new record."""
        had = self.nodes[node.name].repositories if node.name in self.nodes else ()
        if had != node.repositories:
            self._set_repositories(node.name, had, node.repositories)
        known = self.nodes[node.name].status if node.name in self.nodes else None
        if node.status and node.status is not known:
            self._set_schedules(node.name, node.status.schedules, is_news=known is not None)
            # At once, since the next report may already show that the owner has resumed one.
            active = (each.id for each in node.status.schedules if not each.paused)
            owed = tuple(id for id in active if id in node.owed_pauses)
            node = attrs.evolve(node, owed_pauses=owed)
        self.nodes[node.name] = node
        self._infos.pop(node.name, None)
        if store:
            self._to_save().nodes[node.name] = node

    def _set_schedules(self, node: str, sent: Iterable[ScheduleInfo], *, is_news: bool) -> None:
        before = self.schedules.pop(node, ())
        after = tuple(attrs.evolve(each, node=node, stale=False) for each in sent)
        if after:
            self.schedules[node] = after
        if is_news:
            for kind, facts in schedule_news(before, after):
                self._tell(kind, facts)

    def _set_repositories(self, node: str, had: Iterable[str], has: Iterable[str]) -> None:
        for repository in set(had):
            del self._hosts[repository][node]
            if not self._hosts[repository]:
                del self._hosts[repository]
        for repository in has:
            self._hosts.setdefault(repository, {})[node] = None

    def _put(self, node: str, sent: Iterable[Summary]) -> list[Change]:
        """Put in the clones that a node sent, and return those that changed."""
        changes = []
        for each in sent:
            clone = attrs.evolve(each, node=node, stale=False).brief()
            old = self._clones[node].get(clone.id)
            if clone != old:
                self._change(node, clone.id, clone)
                changes.append((old, clone))
        return changes

    def _change(self, node: str, id: str, new: Summary | None) -> None:
        """Replace or remove one clone in every index, and tell the observers."""
        old = self._clones[node].pop(id, None)
        if old:
            self._index.remove(old)
            self._counts[node, old.state] -= 1
            if not self._counts[node, old.state]:
                del self._counts[node, old.state]
            if others := tuple(name for name in self._holders.pop(id) if name != node):
                self._holders[id] = others
        if new:
            self._add(new)
        if old or new:
            self._to_save().clones[node, id] = new
            for observer in self._observers:
                observer(old, new)

    def _add(self, clone: Summary) -> None:
        self._clones[clone.node][clone.id] = clone
        self._holders[clone.id] = (*self.holders(clone.id), clone.node)
        self._counts[clone.node, clone.state] += 1
        self._index.add(clone)

    def _announce(self, node: str, changes: list[Change]) -> None:
        """Make the events that these changes are worth."""
        for kind, facts in news_of(changes, self.clones_of(node), gap=node not in self._online):
            self._tell(kind, facts)

    def _tell(self, kind: EventKind, facts: Mapping[str, str]) -> None:
        self._to_save().events.append(Event(kind, facts, self.clock()))

    def _to_save(self) -> Unsaved:
        """Return the unsaved changes, for the caller to add to, and wake their saver."""
        self.needs_saving.give()
        return self.unsaved


def _unfinished(clone: Summary) -> bool:
    return clone.state in UNFINISHED
