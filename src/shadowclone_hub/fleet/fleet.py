"""The `Node` that stands for all nodes: it answers from the roster, or routes to one of them."""

import contextlib
import functools
import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager

import attrs
import trio

from shadowclone_hub.auth.pools import Pools
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.base.settings import HubSettings, Settings
from shadowclone_hub.fleet.dispatcher import Dispatcher
from shadowclone_hub.fleet.links import Links
from shadowclone_hub.fleet.listing import list_clones
from shadowclone_hub.fleet.members import MembersView
from shadowclone_hub.fleet.pauses import Pauses
from shadowclone_hub.fleet.placement import holder_of
from shadowclone_hub.fleet.pools import PoolIndex
from shadowclone_hub.fleet.records import Unsaved
from shadowclone_hub.fleet.relay import Deliveries, Relay
from shadowclone_hub.fleet.room import Room
from shadowclone_hub.fleet.routes import Routes
from shadowclone_hub.fleet.sessions import list_sessions, node_of_session
from shadowclone_hub.fleet.store import FleetStore
from shadowclone_hub.fleet.streams import open_own_stream
from shadowclone_hub.fleet.tickets import Tickets
from shadowclone_hub.link.previews import preview_handlers
from shadowclone_hub.link.streams import Purpose
from shadowclone_hub.link.transfers import awaited_by, starting_from, transfer_handlers
from shadowclone_hub.model.bundles import Origin
from shadowclone_hub.model.calls import CALL_SECONDS, Call, Get, ListClones, Sessions, Start, Write
from shadowclone_hub.model.node import Machine, Report
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import BUSY, Detail, Result, Scheduled, Written
from shadowclone_hub.model.schedules import target_of
from shadowclone_hub.model.sessions import is_session_id

log = logging.getLogger(__name__)

# Changes that come within this time share one commit.
_BATCH_SECONDS = 0.1
_RETRY_SECONDS = 5
_OWN_MEMBERSHIP = "hub"
_NODE_CALLER = "node "  # how `by` begins for a call with a node's token


@attrs.frozen
class _Caller:
    """Who made a call, and when its time is up."""

    by: str
    deadline: float


class Fleet:
    """All the owner's machines as one node."""

    def __init__(
        self,
        store: FleetStore,
        machine: Machine,
        members: Callable[[], Mapping[str, str]],
        settings: Settings[HubSettings],
        is_revoked: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self.roster = store.load()
        self._store = store
        self._machine = machine
        self._members = members
        self._report: Report | None = None
        self._members_as_of: object = None
        self._settings = settings
        self._pools = Pools(store.db, store.clock)
        routes = Routes(store.db, store.clock, lambda: self.roster.pools)
        tickets = Tickets(store.db, store.clock)
        self._dispatcher = Dispatcher(self.roster, routes, tickets, Room(self.roster))
        self._relay = Relay(self.roster, tickets, self)
        self._own_handlers = transfer_handlers(machine) | preview_handlers(machine)
        self._saving = trio.Lock()
        self._pauses = Pauses(self.roster, is_revoked)
        self.links = Links(self.roster, self._relay, self._catch_up, self._pauses)

    @property
    def own_name(self) -> str:
        """The node name of the hub's own machine."""
        return (self._report or self._machine.report()).name

    async def call(self, call: Call, by: str) -> Result:
        """Answer a call from the roster, or have the right node carry it out."""
        self.refresh()
        self._require_same_protocol(by)
        if isinstance(call, ListClones):
            return await list_clones(self.roster, call, self.own_name)
        caller = _Caller(by, trio.current_time() + CALL_SECONDS)
        ask = functools.partial(self._ask, caller)
        if isinstance(call, Get) and is_session_id(call.id):
            return await ask(await node_of_session(self.roster, call, ask), call)
        if isinstance(call, Get):
            return await self._get(caller, call)
        if isinstance(call, Sessions):
            return await list_sessions(self.roster, call, ask)
        try:
            if id := target_of(call):
                written = await self._dispatcher.write(call, id, ask)
            else:
                assert isinstance(call, Start)
                written = await self._dispatcher.start(call, ask, self.own_name)
        except Refusal as refusal:
            log.info("%s: %s refused (%s): %s", by, call.operation, refusal.code, refusal.message)
            raise
        assert isinstance(written, Written | Scheduled)
        what = written.clone if isinstance(written, Written) else written.schedule
        again = ", a repeat" if written.repeated else ""
        log.info("%s: %s %s on %s%s", by, call.operation, what.id, what.node, again)
        return written

    def as_seen_by(self, member: str, membership: str) -> MembersView:
        """Return all that a pool's member may reach."""
        self._refresh_members(self.own_name)
        return MembersView(self.roster, self.links, member, membership)

    def is_online(self, name: str) -> bool:
        """Tell whether a node of this name is linked."""
        self._refresh_members(self.own_name)
        return name in self.roster.nodes and self.roster.nodes[name].online

    def refresh(self) -> None:
        """Catch up with this machine's clones, and with the nodes that were added or removed."""
        known = self._report
        report = self._machine.report()
        self._refresh_members(report.name)
        if known is None or known.name != report.name:
            self.roster.replace(report.name, report.status, report.clones)
        elif report is not known:
            self.roster.update(report.name, report.status, *report.changes_since(known))
        self._report = report

    async def watch_own_clones(self) -> None:
        """Keep this machine's clones up to date in the roster, until cancelled."""
        with self._machine.watching() as watch:
            while True:
                with contextlib.suppress(StorageError):  # each call reports it
                    self.refresh()
                await watch.wait()

    async def supervise_links(self) -> None:
        """End unwelcome links, give orders, and report absent nodes, until cancelled.

        `lock`, `allow` and `nodes remove` each commit to `hub.db`, which wakes this.
        """
        with self._store.db.notifier.listening() as commits:
            while True:
                with contextlib.suppress(StorageError):
                    settings = self._catch_up()
                    self.links.end_unwelcome(settings)
                    self.links.give_orders(settings)
                    if ids := self._pauses.due_on(self.own_name):
                        await trio.to_thread.run_sync(self._machine.pause_revoked, ids)
                    # Nothing reads this machine's `last_seen` from the disk, so spare the write.
                    self.roster.heard_from(self.own_name, store=False)
                    self.roster.report_absences()
                await commits.wait()

    async def deliver_own_bundles(self) -> None:
        """Fetch the bundles that this machine's clones wait for, until cancelled."""
        deliveries = Deliveries(self._relay, _OWN_MEMBERSHIP)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(deliveries.run)
            with self._machine.watching() as watch:
                while True:
                    with contextlib.suppress(StorageError):  # each call reports it
                        deliveries.set_awaited(awaited_by(self._machine))
                    await watch.wait()

    def open_stream(
        self, node: str, purpose: Purpose
    ) -> AbstractAsyncContextManager[trio.abc.HalfCloseableStream]:
        """Open a byte stream to any node's handler for `purpose`, this machine's included.

        If the node is offline or the stream drops, `trio.BrokenResourceError` is raised, perhaps
        in a group. Read to the stream's end to be sure that the node has read all that was sent.
        """
        if node != self.own_name:
            return self.links.open_stream(node, purpose)
        return open_own_stream(self._own_handlers[purpose])

    async def until_online(self, node: str) -> None:
        """Wait until a node next links, or is removed."""
        await self.links.until_online(node)

    async def keep_roster_saved(self) -> None:
        """Save the roster shortly after each change, until cancelled."""
        while True:
            while not await self.save_roster():
                await trio.sleep(_RETRY_SECONDS)
            await self.roster.needs_saving.wait()
            await trio.sleep(_BATCH_SECONDS)

    async def save_roster(self) -> bool:
        """Write the roster's unsaved changes to disk, and return whether that worked."""
        with trio.CancelScope(shield=True):
            async with self._saving:  # or an older change could commit over a newer one
                changes = self.roster.unsaved
                self.roster.unsaved = Unsaved()
                try:
                    if changes:
                        await trio.to_thread.run_sync(self._store.save, changes)
                except StorageError as error:
                    log.error("what the nodes reported was not saved: %s", error)
                    self.roster.unsaved = changes.then(self.roster.unsaved)
                    return False
        return True

    def _require_same_protocol(self, by: str) -> None:
        """Refuse a call from a node whose link is refused, which tells the owner who sits at it.

        On `offline`, its forwarder turns to that machine alone for the clones there.
        """
        node = self.roster.nodes.get(by.removeprefix(_NODE_CALLER))
        if by.startswith(_NODE_CALLER) and node and node.why_refused:
            meanwhile = f'Until then, pass node "{node.name}" to reach its own clones.'
            raise Refusal(Code.OFFLINE, f"{node.why_refused} {meanwhile}")

    def _catch_up(self) -> HubSettings:
        """Bring the roster's members up to date, and return the settings as they are now."""
        self._refresh_members(self.own_name)
        return self._settings.read()

    def _refresh_members(self, own_name: str) -> None:
        now = (own_name, self._store.db.version())
        if now != self._members_as_of:
            with self._store.db.snapshot():  # so that no member is ever taken for another node
                members = {**self._members(), own_name: _OWN_MEMBERSHIP}
                self.roster.pools = PoolIndex(self._pools.members())
            for name in self.roster.set_members(members):
                self.links.forget(name)
            self._members_as_of = now

    async def _get(self, caller: _Caller, call: Get) -> Result:
        """Ask a clone's node about it, or answer from the roster if that node is silent."""
        node = holder_of(self.roster, call.id, call.node)
        if call.wait:
            with trio.move_on_after(call.wait):
                await self.roster.wait_while(node, call.id, lambda clone: clone.state in BUSY)
        silence = Refusal(Code.OFFLINE, f"The node {node} did not answer in time.")
        with trio.move_on_at(caller.deadline):
            try:
                return await self._ask(caller, node, attrs.evolve(call, wait=0))
            except Refusal as refusal:
                if refusal.code != Code.OFFLINE:
                    raise
                silence = refusal
        clone = self.roster.clone(node, call.id)
        if clone is None:
            raise silence
        warning = f"The node {node} does not answer, so this is only the last that was heard."
        record = self.roster.nodes.get(node)
        if record and record.why_refused:
            warning += f" {record.why_refused}"
        if trio.current_time() >= caller.deadline:
            advice = "Repeat it without `wait`." if call.wait else "Ask for less, with a `path`."
            warning += f" A call may take {CALL_SECONDS} s in all. {advice}"
        preview = clone.preview and clone.preview.without_its_node()
        return Detail(clone=attrs.evolve(clone, stale=True, preview=preview), warning=warning)

    async def _ask(
        self, caller: _Caller, node: str, call: Get | Sessions | Write, origin: Origin | None = None
    ) -> Result:
        """Have one node carry out a call, which may be this machine."""
        if node != self.own_name:
            return await self.links.call(node, call, caller.by, caller.deadline, origin)
        machine = starting_from(origin, self._machine)
        result = await machine.call(attrs.evolve(call, node=None), caller.by)
        if isinstance(call, Write):
            with contextlib.suppress(StorageError):  # the write has run, so no error may follow
                self.refresh()
        return result
