"""A `Machine` in memory, for tests of what stands in front of one."""

import secrets

import attrs
import trio

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.tools.calls import Get, ListClones, Start, Stop
from shadowclone_hub.tools.names import choose_repository
from shadowclone_hub.tools.node import Report
from shadowclone_hub.tools.paging import page, parse_cursor, position
from shadowclone_hub.tools.refusal import Code, Refusal
from shadowclone_hub.tools.results import Detail, NodeInfo, NodeStatus, Summary, Written


class FakeMachine:
    def __init__(self, name="desk", repositories=("project",), clock=utc_now):
        status = NodeStatus(
            version="0.1.0", repositories=repositories, agents=("claude",), free_slots=2
        )
        self._report = Report(name, status, {})
        self._clock = clock
        self._written = {}
        self.calls = []  # every (call, by) that arrived
        self.effects = []  # each write that was carried out, repeats aside

    def put(self, id=None, **fields):
        """Add a clone, or change one."""
        id = id or secrets.token_hex(4)
        clone = self._report.clones.get(id) or Summary(
            id=id,
            node=self._report.name,
            repository="project",
            title="A task",
            agent="claude",
            mode="ask",
            state="working",
            updated_at=self._clock(),
        )
        clone = attrs.evolve(clone, **{"updated_at": self._clock(), **fields})
        self._report = attrs.evolve(self._report, clones={**self._report.clones, id: clone})
        return clone

    def remove(self, id):
        clones = {key: clone for key, clone in self._report.clones.items() if key != id}
        self._report = attrs.evolve(self._report, clones=clones)

    def report(self):
        return self._report

    async def tend(self):
        await trio.sleep_forever()

    async def call(self, call, by):
        self.calls.append((call, by))
        await trio.lowlevel.checkpoint()
        if isinstance(call, ListClones):
            return self._list(parse_cursor(call.cursor))
        if isinstance(call, Get):
            return Detail(clone=self._clone(call.id))
        if id := self._written.get(call.request_id):
            return Written(clone=self._clone(id), repeated=True)
        if isinstance(call, Start):
            repository = choose_repository(call.repository, self._report.status.repositories)
            clone = self.put(repository=repository, title=call.title or call.task)
        else:
            state = "stopped" if isinstance(call, Stop) else "working"
            clone = self.put(self._clone(call.id).id, state=state, questions=())
        self._written[call.request_id] = clone.id
        self.effects.append(call)
        return Written(clone=clone)

    def _clone(self, id):
        if id not in self._report.clones:
            raise Refusal(Code.NOT_FOUND, f"No clone has the id {id}.")
        return self._report.clones[id]

    def _list(self, after):
        clones = sorted(self._report.clones.values(), key=position)
        node = NodeInfo(name=self._report.name, online=True, last_seen=self._clock())
        return page((c.brief() for c in clones if position(c) > after), lambda _: [node], 1)
