"""Machines in memory, for tests of what stands in front of one."""

import contextlib
import hashlib
import io
import secrets

import attrs
import trio

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.link.nudge import Nudge
from shadowclone_hub.model.bundles import PackedBundle, Wanted
from shadowclone_hub.model.calls import Archive, Get, ListClones, Sessions, Start, Stop
from shadowclone_hub.model.names import choose_repository
from shadowclone_hub.model.node import Report
from shadowclone_hub.model.paging import page, parse_cursor, position
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import (
    Detail,
    NodeInfo,
    NodeStatus,
    SessionInfo,
    SessionList,
    Summary,
    Written,
)


class RequestIds:
    """The least that a machine must remember. The real `Repeats` can take its place."""

    def __init__(self):
        self._clones = {}

    def earlier(self, call):
        return self._clones.get(call.request_id)

    def remember(self, call, clone_id, by, *, repeated):
        self._clones[call.request_id] = clone_id


class _Poll:
    async def wait(self):
        await trio.sleep(0.1)


class FakeMachine:
    """The least that a machine must be. Any thread may change it, so its watch polls."""

    def __init__(self, name="desk", repositories=("project",), clock=utc_now):
        status = NodeStatus(
            version="0.1.0",
            repositories=repositories,
            agents=("claude",),
            free_slots=2,
        )
        self._report = Report(name, status, {})
        self._clock = clock
        self.repeats = RequestIds()
        self.sessions = []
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
        self._change(clones={**self._report.clones, id: clone})
        return clone

    def remove(self, id):
        clones = {key: clone for key, clone in self._report.clones.items() if key != id}
        self._change(clones=clones)

    def set_status(self, **fields):
        self._change(status=attrs.evolve(self._report.status, **fields))

    def add_session(self, id, **fields):
        usual = {"repository": "project", "agent": "codex", "title": "A chat"}
        self.sessions.append(SessionInfo(id=id, updated_at=self._clock(), **usual | fields))

    def report(self):
        return self._report

    def watching(self):
        return contextlib.nullcontext(_Poll())

    async def tend(self):
        await trio.sleep_forever()

    async def call(self, call, by):
        self.calls.append((call, by))
        await trio.lowlevel.checkpoint()
        if isinstance(call, ListClones):
            return self._list(parse_cursor(call.cursor))
        if isinstance(call, Get):
            return Detail(clone=self._clone(call.id))
        if isinstance(call, Sessions):
            return SessionList(sessions=tuple(self.sessions))
        return self._write(call, by)

    def _write(self, call, by, origin=None):
        earlier = self.repeats.earlier(call)
        id = earlier or self._carry_out(origin.fill(call) if origin else call).id
        self.repeats.remember(call, id, by, repeated=earlier is not None)
        return Written(clone=self._clone(id), repeated=earlier is not None)

    def _carry_out(self, call):
        if isinstance(call, Start):
            repository = choose_repository(call.repository, self._report.status.repositories)
            clone = self.put(repository=repository, title=call.title or call.task or "A topic")
        elif isinstance(call, Archive):
            clone = self.put(self._clone(call.id).id, archived=True)
        else:
            state = "stopped" if isinstance(call, Stop) else "working"
            clone = self.put(self._clone(call.id).id, state=state, questions=(), archived=False)
        self.effects.append(call)
        return clone

    def _change(self, **fields):
        self._report = attrs.evolve(self._report, **fields)

    def _clone(self, id):
        if id not in self._report.clones:
            raise Refusal(Code.NOT_FOUND, f"No clone has the id {id}.")
        return self._report.clones[id]

    def _list(self, after):
        clones = sorted(self._report.clones.values(), key=position)
        node = NodeInfo(name=self._report.name, online=True, last_seen=self._clock())
        return page((c.brief() for c in clones if position(c) > after), lambda _: [node], 1)


class FullMachine(FakeMachine):
    """Also a `Carrier`, and its watch never polls. Only trio's own thread may change it."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._watches = set()
        self.bundles = {}  # as a source: the bytes of each clone or session
        self.origins = {}  # as a target: each clone's
        self.received = {}  # by ticket
        self.seconds_per_read = 0  # so that a fault can land inside a transfer
        self._digests = {}
        self._awaited = {}  # each ticket's clone

    @contextlib.contextmanager
    def watching(self):
        self._watches.add(watch := Nudge())
        try:
            yield watch
        finally:
            self._watches.remove(watch)

    def bundle_of(self, id):
        return bytes(self.received[self.origins[id].ticket])

    async def start_from(self, call, by, origin):
        self.calls.append((call, by))
        await trio.lowlevel.checkpoint()
        written = self._write(call, by, origin)
        if written.repeated:
            return written
        id = written.clone.id
        self.origins[id] = origin
        self._awaited[origin.ticket] = id
        self.received[origin.ticket] = bytearray()
        return Written(clone=self.put(id, state="queued"))

    def awaited(self):
        return list(self._awaited)

    async def wanted(self, ticket):
        if ticket not in self._awaited:
            return None
        offset = len(self.received[ticket])
        return Wanted(offset=offset, digest=self._digests.get(ticket), haves=("a" * 40,))

    async def take(self, ticket, offer, content):
        # A copy of its own, as an attempt whose stream has dropped may still be reading.
        so_far = self.received[ticket] = self.received[ticket][: offer.offset]
        self._digests[ticket] = offer.digest
        async for data in content:
            so_far += data
            await trio.sleep(self.seconds_per_read)
        if ticket not in self._awaited:
            return False
        self.received[ticket] = so_far
        self.put(self._awaited.pop(ticket), state="working")
        return True

    async def give_up(self, ticket, cause):
        self.put(self._awaited.pop(ticket), state="failed", reason=cause)

    async def give(self, origin, wanted):
        await trio.lowlevel.checkpoint()
        if origin.id not in self.bundles:
            raise Refusal(Code.NOT_FOUND, f"{origin.id} has nothing to send.")
        if origin.unfinished and self._clone(origin.id).state != "done":
            return None
        whole = self.bundles[origin.id]
        return PackedBundle(io.BytesIO(whole), len(whole), hashlib.sha256(whole).hexdigest())

    def _change(self, **fields):
        super()._change(**fields)
        for watch in self._watches:
            watch.give()
