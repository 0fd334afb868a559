"""Starts and ends this machine's previews, from inside its running `serve` or `link`."""

import contextlib
import logging
import secrets
import sys
from datetime import datetime, timedelta

import attrs
import trio

from shadowclone_hub.base.descriptors import receive_sockets, send_descriptors
from shadowclone_hub.base.disk import LOW_DISK, is_low_on_disk
from shadowclone_hub.base.environment import PROCESS_TAG
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.programs import Child, Command, started
from shadowclone_hub.base.text import choices
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.previews import PreviewRecord, Previews
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.clones.remembering import remembered_hosts
from shadowclone_hub.model.previews import PreviewAnswer, PreviewOrder, PreviewState, PreviewStatus
from shadowclone_hub.node.previews import folder_of_all, lock_of, tag_of
from shadowclone_hub.node.upkeep import logged
from shadowclone_hub.sandbox import with_memory_cap

log = logging.getLogger(__name__)

MOST_PREVIEWS = 3
IDLE = timedelta(minutes=30)
LISTEN_WITHIN = timedelta(minutes=10)
SERVICE_STOPPED = "Its node's `serve` or `link` stopped."
# Long enough to end the app. Whatever files are left then, the supervisor removes.
_LEAVE_SECONDS = 6
_ANSWER_SECONDS = 10
_MOST_REFUSED = 8


@attrs.define
class _Running:
    """A preview that has a process."""

    record: PreviewRecord
    lifeline: trio.socket.SocketType
    used_at: datetime
    listened_at: datetime  # or when it began
    ending: trio.Event = attrs.Factory(trio.Event)
    gone: trio.Event = attrs.Factory(trio.Event)
    hosts: tuple[str, ...] | None = ()  # that its pages may reach, as of the last commit
    guards_secrets: bool = True  # as of then too
    was_open_to_all: bool = False  # a browser has had its pages while there was no secret to guard
    refused: list[str] = attrs.Factory(list)  # the hosts that browsers have refused its pages


class Supervisor:
    """Holds the lifelines of this machine's previews."""

    def __init__(self, context: NodeContext) -> None:
        self._context = context
        self._previews = Previews(context.store.db)
        self._running: dict[str, _Running] = {}  # by the id of each preview
        self.name = secrets.token_hex(8)

    async def run(self) -> None:
        """Give each live preview a process, and end those that are due, until cancelled."""
        with logged("what earlier previews left was not removed"):
            for folder in list(folder_of_all(self._context.home).glob("*")):
                await self._clear_up(folder.name)
        with self._context.store.db.notifier.listening() as commits:
            async with trio.open_nursery() as nursery:
                while True:
                    with logged("the previews were not looked after"):
                        await self._reconcile(nursery)
                    await commits.wait()

    def note_use(self, preview_id: str) -> None:
        """Put off the end that comes to an idle preview."""
        if running := self._running.get(preview_id):
            running.used_at = self._context.store.clock()

    async def reach(self, order: PreviewOrder) -> tuple[PreviewAnswer, trio.SocketStream | None]:
        """Return how a preview stands, with a new connection to its app if that listens."""
        clone_id, preview_id = order.clone_id, order.preview_id
        running = self._running.get(preview_id)
        app = None
        if running and running.record.clone_id == clone_id and not running.ending.is_set():
            self.note_use(preview_id)
            if order.refused:
                await self._note_refused(running, order.refused)
            else:
                app = await _connect(running.lifeline)
        record = self._previews.of(clone_id)
        if record is None or record.id != preview_id:
            reason = "A newer preview has taken its place."
            status = PreviewStatus(id=preview_id, state=PreviewState.ENDED, reason=reason)
        elif running and app and record.is_live:
            status = PreviewStatus(id=preview_id, state=PreviewState.RUNNING, port=record.port)
            running.was_open_to_all |= not running.guards_secrets
            return PreviewAnswer(status, running.hosts, running.guards_secrets), app
        elif record.state == PreviewState.RUNNING:
            status = attrs.evolve(record.status, state=PreviewState.STARTING)
        else:
            status = record.status
        if app:
            app.socket.close()
        return PreviewAnswer(status), None

    def _update_reach(self, running: _Running) -> None:
        """Note which hosts the clone is allowed now, and whether those keep secrets in."""
        if not running.record.confined:
            running.hosts = None
            running.guards_secrets = False
            return
        clone = self._context.store.find(running.record.clone_id)
        repository = clone and self._context.registry.find_successor(clone.repository)
        running.guards_secrets = clone is None or clone.work.has_secrets
        running.hosts = ()
        if clone and repository:
            running.hosts = (*repository.allow_hosts, *remembered_hosts(self._context, clone))

    async def _note_refused(self, running: _Running, host: str) -> None:
        """Tell the owner why a page lacks a part, since a phone shows no console."""
        if host in running.refused or len(running.refused) >= _MOST_REFUSED:
            return
        running.refused.append(host)
        mask = self._context.masker(self._context.store.find(running.record.clone_id))
        reason = mask(
            f"Its page was refused {choices(running.refused)}. The owner allows a host with "
            "`repo add --allow-host`, and reloads."
        )
        await trio.to_thread.run_sync(self._previews.explain_running, running.record.id, reason)

    async def end_all(self, reason: str) -> None:
        """End every preview, even if that cannot be stored."""
        with logged("the end of the previews was not stored"):
            for record in self._previews.live():
                await self._end(record, PreviewState.ENDED, reason)
        for running in self._running.values():
            running.ending.set()

    async def until_gone(self, clone_id: str) -> None:
        """Wait until the apps of a clone's ended previews are gone, if those are ours."""
        latest = self._previews.of(clone_id)
        for id, running in list(self._running.items()):
            is_live = latest is not None and latest.id == id and latest.is_live
            if running.record.clone_id == clone_id and not is_live:
                running.ending.set()
                with trio.move_on_after(_LEAVE_SECONDS):
                    await running.gone.wait()

    async def _reconcile(self, nursery: trio.Nursery) -> None:
        live = {record.id: record for record in self._previews.live()}
        for id, running in self._running.items():
            if id not in live:
                running.ending.set()
        for record in live.values():
            if record.id not in self._running and self._is_due(record):
                ours, theirs = trio.socket.socketpair()
                now = self._context.store.clock()
                self._running[record.id] = _Running(record, ours, now, now)
                nursery.start_soon(self._keep, self._running[record.id], theirs)
        for record in live.values():
            if kept := self._running.get(record.id):
                self._update_reach(kept)
            if verdict := self._why_it_ends(record):
                await self._end(record, *verdict)

    def _is_due(self, record: PreviewRecord) -> bool:
        return record.supervisor == self.name and record.state != PreviewState.WAITING

    def _why_it_ends(self, record: PreviewRecord) -> tuple[PreviewState, str] | None:
        """Return the state that a live preview must take now, with the reason, if there is one."""
        store = self._context.store
        if record.supervisor != self.name:
            return PreviewState.ENDED, SERVICE_STOPPED
        clone = store.find(record.clone_id)
        if clone is None or clone.life.archived:
            return PreviewState.ENDED, "Its clone was archived."
        now = store.clock()
        if record.state == PreviewState.WAITING and now - record.asked_at >= IDLE:
            return PreviewState.ENDED, "Its permission was not answered in time."
        running = self._running.get(record.id)
        if running is None:
            return None
        if running.guards_secrets and running.was_open_to_all:  # such a page may keep a socket
            return PreviewState.ENDED, "Its clone has been given a secret since it was opened."
        if record.state == PreviewState.RUNNING:
            running.listened_at = now
        if now - running.listened_at >= LISTEN_WITHIN:
            minutes = LISTEN_WITHIN // timedelta(minutes=1)
            return PreviewState.FAILED, f"It gave up after {minutes} minutes. {record.reason}"
        if now - running.used_at >= IDLE:
            minutes = IDLE // timedelta(minutes=1)
            return PreviewState.ENDED, f"It had no request for {minutes} minutes."
        if is_low_on_disk(self._context.home):
            return PreviewState.FAILED, f"{LOW_DISK} Free some, and ask for it again."
        return None

    async def _end(self, record: PreviewRecord, state: PreviewState, reason: str) -> None:
        """Store an end, and bring it about. The first that is stored stands."""
        try:
            await trio.to_thread.run_sync(self._previews.set_state, record.id, state, reason)
        finally:
            if running := self._running.get(record.id):
                running.ending.set()

    async def _keep(self, running: _Running, theirs: trio.socket.SocketType) -> None:
        """Run a preview's process from its start to its end, and leave nothing of it."""
        record = running.record
        try:
            with logged("a preview failed"), running.lifeline, theirs:
                command = await trio.to_thread.run_sync(self._command, record, theirs.fileno())
                async with started(command) as child:
                    theirs.close()
                    await _until_it_ends(running, child)
            with logged("the end of a preview was not stored"):
                reason = "Its process ended. The log of `serve` or `link` may say why."
                await self._end(record, PreviewState.FAILED, reason)
            with logged("what a preview left was not removed"):
                await self._clear_up(record.clone_id)
        finally:
            running.gone.set()
            # If its end could not be stored, it stays known, and so is not started again.
            with logged("a preview's record was not read"):
                if record.id not in {each.id for each in self._previews.live()}:
                    del self._running[record.id]

    def _command(self, record: PreviewRecord, lifeline: int) -> Command:
        environ = self._context.environ
        argv = [sys.executable, "-P", "-m", __package__, str(self._context.home.root)]
        argv += [record.clone_id, record.id, str(lifeline)]
        env = {**environ, PROCESS_TAG: f"{tag_of(record.clone_id)}-keeper"}
        return Command(with_memory_cap(argv, environ), env, pass_fds=[lifeline])

    async def _clear_up(self, clone_id: str) -> None:
        """End the processes and remove the files that a killed preview has left."""
        home = self._context.home
        folder = folder_of_all(home) / clone_id
        if folder.exists() and (lock := FileLock.take(lock_of(home, clone_id), patience=0)):
            with lock:
                await end_processes(tag_of(clone_id), as_its_runner=False)
                await remove_folder(folder)


async def _until_it_ends(running: _Running, child: Child) -> None:
    """Wait until a preview's process ends. If it is told to, it has a few seconds for that."""

    async def watch() -> None:
        async for data in child.stderr:
            log.warning("a preview's process said: %s", bytes(data).decode(errors="replace"))
        running.ending.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch)
        try:
            await running.ending.wait()
        finally:
            running.lifeline.close()
            with trio.move_on_after(_LEAVE_SECONDS, shield=True):
                if await child.stdout.receive_some():
                    running.gone.set()  # a large copy takes seconds to remove, and no call waits
                await child.wait()
        nursery.cancel_scope.cancel()


async def _connect(lifeline: trio.socket.SocketType) -> trio.SocketStream | None:
    """Have a preview's process connect to its app, and hand that connection over."""
    ours, theirs = trio.socket.socketpair()
    failures = contextlib.suppress(OSError, trio.ClosedResourceError, trio.BusyResourceError)
    with ours, theirs, failures, trio.move_on_after(_ANSWER_SECONDS):
        await send_descriptors(lifeline, b"?", [theirs.fileno()])
        theirs.close()
        _, sockets = await receive_sockets(ours)
        if sockets:
            return trio.SocketStream(sockets[0])
    return None
