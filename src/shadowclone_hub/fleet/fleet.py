"""The `Node` that stands for all nodes: it answers from the view, or routes to one of them."""

import contextlib
import logging
from collections.abc import Callable, Mapping

import attrs
import trio

from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.base.settings import HubSettings, Settings
from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.fleet.links import CALL_SECONDS, Links
from shadowclone_hub.fleet.listing import known_node, list_clones, nodes_with
from shadowclone_hub.fleet.routes import Routes
from shadowclone_hub.fleet.store import FleetStore
from shadowclone_hub.fleet.view import Unsaved
from shadowclone_hub.tools.calls import Call, Get, ListClones, Start, Write
from shadowclone_hub.tools.node import Machine, Report
from shadowclone_hub.tools.refusal import Code, Refusal
from shadowclone_hub.tools.results import BUSY, Detail, Result, Written

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
_SUPERVISE_SECONDS = 0.5
_RETRY_SECONDS = 5
# A `get`, with its wait, ends before the 60 s at which clients give up.
_GET_SECONDS = 57
_OWN_MEMBERSHIP = "hub"


class Fleet:
    def __init__(
        self, store: FleetStore, machine: Machine, members: Callable[[], Mapping[str, str]]
    ) -> None:
        self.view = store.load()
        self.links = Links(self.view, self._catch_up)
        self._store = store
        self._machine = machine
        self._members = members
        self._report: Report | None = None
        self._members_as_of: object = None
        self._settings = Settings(store.db, HubSettings)
        self._routes = Routes(store.db, store.clock)
        self._saving = trio.Lock()

    @property
    def own_name(self) -> str:
        return (self._report or self._machine.report()).name

    async def call(self, call: Call, by: str) -> Result:
        self.refresh()
        if isinstance(call, ListClones):
            return list_clones(self.view, call, self.own_name)
        if isinstance(call, Get):
            return await self._get(call, by)
        try:
            if isinstance(call, Start):
                written = await self._start(call, by)
            else:
                written = await self._write(self._holder(call.id, call.node), call, by)
        except Refusal as refusal:
            log.info("%s: %s refused (%s): %s", by, call.operation, refusal.code, refusal.message)
            raise
        again = ", a repeat" if written.repeated else ""
        log.info(
            "%s: %s %s on %s%s", by, call.operation, written.clone.id, written.clone.node, again
        )
        return written

    def refresh(self) -> None:
        """Catch up with this machine's clones, and with the nodes that were added or removed."""
        known, report = self._report, self._machine.report()
        self._refresh_members(report.name)
        if known is None or known.name != report.name:
            self.view.replace(report.name, report.status, report.clones)
        elif report is not known:
            self.view.update(report.name, report.status, *report.changes_since(known))
        self._report = report

    async def watch_own_clones(self) -> None:
        while True:
            with contextlib.suppress(StorageError):  # each call reports it
                self.refresh()
            await trio.sleep(POLL_SECONDS)

    async def supervise_links(self) -> None:
        while True:
            with contextlib.suppress(StorageError):
                self.links.end_unwelcome(self._catch_up())
                self.view.heard_from(self.own_name)
                self.view.report_absences()
            await trio.sleep(_SUPERVISE_SECONDS)

    async def keep_view_saved(self) -> None:
        while True:
            await trio.sleep(POLL_SECONDS if await self.save_view() else _RETRY_SECONDS)

    async def save_view(self) -> bool:
        with trio.CancelScope(shield=True):
            async with self._saving:  # or an older change could commit over a newer one
                changes, self.view.unsaved = self.view.unsaved, Unsaved()
                try:
                    if changes:
                        await trio.to_thread.run_sync(self._store.save, changes)
                except StorageError as error:
                    log.error("the view of the fleet was not saved: %s", error)
                    self.view.unsaved = changes.then(self.view.unsaved)
                    return False
        return True

    def _catch_up(self) -> HubSettings:
        self._refresh_members(self.own_name)
        return self._settings.read()

    def _refresh_members(self, own_name: str) -> None:
        if (now := (own_name, self._store.db.version())) != self._members_as_of:
            for name in self.view.set_members({**self._members(), own_name: _OWN_MEMBERSHIP}):
                self.links.forget(name)
            self._members_as_of = now

    def _holder(self, id: str, named: str | None) -> str:
        if named is not None:
            return known_node(self.view, named)
        match self.view.holders(id):
            case [node]:
                return node
            case []:
                message = f"No node has reported a clone {one_line(id)}. `list` shows the clones."
                raise Refusal(Code.NOT_FOUND, message)
            case nodes:
                message = f"Several nodes have a clone {id}. Say which `node`: {choices(nodes)}."
                raise Refusal(Code.INVALID, message)

    async def _get(self, call: Get, by: str) -> Result:
        node, began = self._holder(call.id, call.node), trio.current_time()
        with trio.move_on_after(call.wait):
            while (clone := self.view.clone(node, call.id)) and clone.state in BUSY:
                await self.view.change_of(node, call.id)
        call = attrs.evolve(call, node=None, wait=0)
        if node == self.own_name:
            return await self._machine.call(call, by)
        silence = Refusal(Code.OFFLINE, f"The node {node} did not answer in time.")
        with trio.move_on_at(min(began + _GET_SECONDS, trio.current_time() + CALL_SECONDS)):
            try:
                return await self.links.call(known_node(self.view, node), call, by)
            except Refusal as refusal:
                if refusal.code != Code.OFFLINE:
                    raise
                silence = refusal
        if clone := self.view.clone(node, call.id):
            caveat = f"The node {node} does not answer, so this is only the last that was heard."
            return Detail(clone=attrs.evolve(clone, stale=True), caveat=caveat)
        raise silence

    async def _start(self, call: Start, by: str) -> Written:
        node = known_node(self.view, call.node or self.own_name)
        async with self._routes.sending(call, node) as earlier:
            try:
                return await self._write(known_node(self.view, earlier or node), call, by)
            except Refusal as refusal:
                if earlier is None or call.node in (None, earlier):
                    raise self._with_whereabouts(refusal, call, earlier or node) from None
                # Never `offline`, on which the node that was named would run it itself.
                went = f"This request_id belongs to a start that went to the node {earlier}."
                raise Refusal(Code.INVALID, f"{went} {refusal.message}", call.request_id) from None

    async def _write(self, node: str, call: Write, by: str) -> Written:
        written: Result
        if node == self.own_name:
            written = await self._machine.call(attrs.evolve(call, node=None), by)
            with contextlib.suppress(StorageError):  # the write has run, so no error may follow
                self.refresh()
        else:
            written = await self.links.call(node, call, by)
        assert isinstance(written, Written)
        return written

    def _with_whereabouts(self, refusal: Refusal, call: Start, tried: str) -> Refusal:
        if refusal.code != Code.NOT_FOUND:
            return refusal
        if call.repository:
            nodes, what = nodes_with(self.view, call.repository), "It is on"
        else:
            nodes = [name for name in self.view.nodes if self.view.info(name).repositories]
            what = "There are repositories on"
        if not nodes or tried in nodes:
            return refusal
        where = f"That was on the node {tried}. {what}: {choices(nodes)}. Pass one as `node`."
        return Refusal(refusal.code, f"{refusal.message} {where}")
