"""`LocalNode`: this machine's clones as a `Node`."""

import contextlib
import functools
import logging
import weakref
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import NoReturn, TypeVar

import attrs
import trio

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.disk import release_reserve
from shadowclone_hub.base.environment import PROCESS_TAG, record_environment
from shadowclone_hub.base.errors import DiskFull, OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import FileLock, is_held
from shadowclone_hub.clones import scheduler, states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.clones.records import PULL_REQUEST, Clone
from shadowclone_hub.clones.standing import look_again
from shadowclone_hub.clones.store import Store
from shadowclone_hub.clones.variables import variables_to_store
from shadowclone_hub.model import calls
from shadowclone_hub.model.bundles import Offer, Origin, PackedBundle, Wanted
from shadowclone_hub.model.calls import CALL_SECONDS, Call, View, Write
from shadowclone_hub.model.node import Report, Watch
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import (
    BUSY,
    UNFINISHED,
    Detail,
    Listing,
    Result,
    Summary,
    Written,
)
from shadowclone_hub.node.following import follow
from shadowclone_hub.node.janitor import free_workspace, tidy
from shadowclone_hub.node.operations import (
    discarding,
    publishing,
    settling,
    starting,
    views,
    writes,
)
from shadowclone_hub.node.operations.repeats import Repeats
from shadowclone_hub.node.operations.transfers import Transfers
from shadowclone_hub.node.reporting import Reporter

log = logging.getLogger(__name__)

T = TypeVar("T")

_TIDY_SECONDS = 3600
_STOP_SECONDS = 9
STOP_ALL_SECONDS = 90
_RUNNER_LEAVES_SECONDS = 5
# Leaves the hub time to pass the answer on.
_GET_SECONDS = CALL_SECONDS - 2
_JUST_NOW = timedelta(seconds=0.2)


class LocalNode:
    def __init__(self, home: Home, db: Database, clock: Clock, environ: Mapping[str, str]) -> None:
        self.context = NodeContext(home, Store(db, clock), environ)
        self._store = self.context.store
        self._repeats = Repeats(db, clock)
        self._reporter = Reporter(self.context)
        self._transfers = Transfers(self.context)
        self._is_tending = False
        self._told_of: deque[tuple[str, datetime]] = deque(maxlen=100)
        self._publishing: weakref.WeakValueDictionary[str, trio.Lock] = (
            weakref.WeakValueDictionary()
        )

    async def call(self, call: Call, by: str) -> Result:
        await self._reconcile()  # so that a dead clone is not taken for a live one
        context = self.context
        match call:
            case calls.ListClones():
                return await self._list(call)
            case calls.Get():
                return await self._get(call)
            case calls.Sessions():
                return await views.sessions_of(context, call)
            case calls.Start():
                return await self._start(call, by, None)
            case calls.Send():
                is_new = self._repeats.earlier(call) is None
                merge = await writes.resolve_base(context, call) if is_new else None
                return await self._write(call, by, lambda: writes.send(context, call, by, merge))
            case calls.Answer():
                return await self._write(call, by, lambda: writes.answer(context, call, by))
            case calls.Attach():
                return await self._write(call, by, lambda: writes.attach(context, call))
            case calls.Stop():
                return await self._stop(call, by)
            case calls.Publish():
                return await self._publish(call, by)
            case calls.Archive():
                return await self._archive(call, by)

    async def stop_all(self, by: str) -> list[Summary]:
        """Stop every clone in one step, and return those that have not stopped in time."""
        ids = self._store.may_go_on()

        def stop_each() -> None:
            with self._store.db.transaction():
                ids[:] = self._store.may_go_on()
                for id in ids:
                    writes.stop(self.context, id)

        def left() -> list[str]:
            return [id for id in ids if self._store.clone(id).state in UNFINISHED]

        await self._despite_full_disk(ids, functools.partial(trio.to_thread.run_sync, stop_each))
        log.info("%s: stop all %d clones", by, len(ids))
        await self._wait_while(lambda: bool(left()), STOP_ALL_SECONDS)
        return [self._reporter.summary(id) for id in left()]

    # As a `Machine`

    def report(self) -> Report:
        return self._reporter.report()

    def watching(self) -> AbstractContextManager[Watch]:
        return self._store.db.notifier.listening()

    async def tend(self) -> None:
        self._is_tending = True
        try:
            with _logged("the environment was not recorded"):
                self._record_environment()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._at_each_change, self.resume_and_launch)
                nursery.start_soon(self._at_each_change, self.follow_pull_requests)
                while True:
                    with _logged("old workspaces were not tidied"):
                        await tidy(self.context)
                    await trio.sleep(_TIDY_SECONDS)
        finally:
            self._is_tending = False

    async def resume_and_launch(self) -> None:
        now, resume = self._store.clock(), self._store.settings().resume

        def wake(id: str) -> None:
            with self._store.db.transaction():
                if states.allows(self._store.clone(id), states.ResumeDue):
                    self._store.apply(id, states.ResumeDue(resume))

        for id, at in self._store.resuming().items():
            if at <= now or not resume:
                await trio.to_thread.run_sync(wake, id)
        await self._reconcile()

    async def follow_pull_requests(self) -> None:
        for clone in self._store.followed():
            with _logged(f"the pull request of {clone.id} was not followed"):
                await follow(self.context, clone, self._publish_again)

    # As a `Carrier`

    async def start_from(self, call: calls.Start, by: str, origin: Origin) -> Written:
        return await self._start(call, by, origin)

    def awaited(self) -> list[str]:
        return self._transfers.awaited()

    async def wanted(self, ticket: str) -> Wanted | None:
        return await self._transfers.wanted(ticket)

    async def take(self, ticket: str, offer: Offer, content: AsyncIterator[bytes]) -> bool:
        is_unpacked = await self._transfers.take(ticket, offer, content)
        await self._reconcile()
        return is_unpacked

    async def give_up(self, ticket: str, cause: str) -> None:
        await self._transfers.give_up(ticket, cause)

    async def give(self, origin: Origin, wanted: Wanted) -> PackedBundle | None:
        return await self._transfers.give(origin, wanted)

    # Operations

    async def _list(self, call: calls.ListClones) -> Listing:
        if call.wait and (busy := [c.id for c in self._reporter.matching(call) if c.state in BUSY]):

            def all_busy() -> bool:
                clones = self.report().clones
                return all(id in clones and clones[id].state in BUSY for id in busy)

            await self._wait_while(all_busy, call.wait)
        return self._reporter.listing(call)

    async def _get(self, call: calls.Get) -> Detail:
        with trio.move_on_after(_GET_SECONDS):
            await self._wait_while(lambda: self._store.clone(call.id).state in BUSY, call.wait)
            clone = self._store.clone(call.id)
            await views.look_up_old_secrets(self.context, clone)
            if call.cursor is None and call.view != View.LOG and not self._is_news(clone, call):
                await settling.settle_if_moved(self.context, clone)
                clone = self._store.clone(call.id)
                if call.view != View.FILE:
                    await look_again(self.context, clone, ask_github=clone.state not in UNFINISHED)
            return await views.detail_of(self.context, call)
        message = f"That took over {_GET_SECONDS} s. Try again with no `wait`, or with a `path`."
        raise Refusal(Code.LIMIT, message)

    def _is_news(self, clone: Clone, call: calls.Get) -> bool:
        """True for the `get` that a `wait` ends with, which should not wait for git as well."""
        change = clone.id, clone.updated_at
        if clone.state in BUSY or call.view != View.SUMMARY or change in self._told_of:
            return False
        self._told_of.append(change)
        return abs(self._store.clock() - clone.updated_at) < _JUST_NOW

    async def _start(self, call: calls.Start, by: str, origin: Origin | None) -> Written:
        if earlier := self._repeats.earlier(call):
            return await self._write(call, by, lambda: None, earlier)
        entry = await starting.plan_start(self.context, call, origin)
        try:
            add = functools.partial(starting.add, self.context, entry)
            return await self._write(call, by, add, entry.clones[0].id)
        finally:
            with _logged("what a start had prepared was not removed"):
                await starting.discard(self.context, entry)

    async def _stop(self, call: calls.Stop, by: str) -> Written:
        effect = functools.partial(writes.stop, self.context, call.id)
        written = await self._despite_full_disk([call.id], lambda: self._write(call, by, effect))
        await self._wait_while(lambda: bool(self._store.orders(call.id).ending), _STOP_SECONDS)
        return self._written(call.id, repeated=written.repeated)

    async def _publish(self, call: calls.Publish, by: str) -> Written:
        async with self._publishing.setdefault(call.id, trio.Lock()):
            if self._repeats.earlier(call):
                return await self._write(call, by, lambda: None)
            pushed = await publishing.push_and_follow(self.context, call, by)
            note = functools.partial(publishing.note_push, self.context, call.id, pushed)
            return await self._write(call, by, note)

    async def _publish_again(self, id: str) -> None:
        async with self._publishing.setdefault(id, trio.Lock()):
            call = calls.Publish(id=id)
            pushed = await publishing.push(self.context, call, PULL_REQUEST, may_open=False)
            await trio.to_thread.run_sync(publishing.note_push, self.context, id, pushed)

    async def _discard(self, call: calls.Archive, by: str) -> Written:
        context, id = self.context, call.id
        writes.require_ended(self._store.clone(id))
        lock = await trio.to_thread.run_sync(
            FileLock.take, context.lock_of(id), settling.LOCK_SECONDS
        )
        if lock is None:
            raise Refusal(Code.LIMIT, f"Another program is working on {id}. Try again in a moment.")
        with lock, trio.CancelScope(shield=True):
            if self._repeats.earlier(call):  # it ran while this one waited for the lock
                return await self._write(call, by, lambda: None)
            branches = await discarding.confirmed_branches(context, call, by)
            begin = functools.partial(self._write, call, by, lambda: discarding.begin(context, id))
            try:
                written = await begin()
            except DiskFull:
                await discarding.remove_folders(context, id)
                written = await begin()
            await discarding.finish(context, id, branches)
        await self._reconcile()
        return attrs.evolve(self._written(id, repeated=False), warning=written.warning)

    async def _archive(self, call: calls.Archive, by: str) -> Written:
        if call.discard and not self._repeats.earlier(call):
            return await self._discard(call, by)
        written = await self._write(call, by, lambda: writes.archive(self.context, call.id))
        if not written.repeated:
            with _logged(f"the workspace of {call.id} was not removed"):
                await free_workspace(self.context, call.id, _RUNNER_LEAVES_SECONDS)
            await self._reconcile()
        return self._written(call.id, repeated=written.repeated)

    # What operations share

    async def _write(
        self, call: Write, by: str, effect: Callable[[], str | None], new_id: str = ""
    ) -> Written:
        """The effect and the memory of it are one transaction, so it happens exactly once."""
        id = new_id if isinstance(call, calls.Start) else call.id

        def write() -> Written:
            with _logged("the environment was not recorded"):
                self._record_environment()
            with self._store.db.transaction():
                earlier = self._repeats.earlier(call)
                warning = self._repeats.earlier_warning(call) if earlier else effect()
                self._repeats.remember(
                    call, earlier or id, by, repeated=earlier is not None, warning=warning
                )
            self._reconcile_now()
            written = self._written(earlier or id, repeated=earlier is not None)
            return attrs.evolve(written, warning=warning)

        return await trio.to_thread.run_sync(write)

    def _written(self, id: str, *, repeated: bool) -> Written:
        with self._store.db.snapshot():
            race = self._store.clone(id).race
            rivals = self._store.race(race) if race else []
            clones = tuple(self._reporter.summary(clone.id) for clone in rivals)
            return Written(clone=self._reporter.summary(id), repeated=repeated, clones=clones)

    async def _despite_full_disk(self, ids: Sequence[str], write: Callable[[], Awaitable[T]]) -> T:
        """The agents are ended first, or one would take the space that the reserve gives."""
        with contextlib.suppress(DiskFull):
            return await write()
        async with trio.open_nursery() as nursery:
            for id, _ in self._store.active():
                if id in ids:
                    nursery.start_soon(functools.partial(end_processes, id, as_its_runner=False))
        release_reserve(self.context.home)
        return await write()

    async def _wait_while(self, condition: Callable[[], bool], seconds: float) -> None:
        if seconds:
            with trio.move_on_after(seconds), self.watching() as watch:
                while True:
                    await self._reconcile()
                    if not condition():
                        return
                    await watch.wait()

    async def _at_each_change(self, job: Callable[[], Awaitable[None]]) -> NoReturn:
        with self._store.db.notifier.listening() as listener:
            while True:
                with _logged("upkeep failed"):
                    await job()
                await listener.wait()

    async def _reconcile(self) -> None:
        with _logged("queued clones were not started"):
            if scheduler.has_work(self.context):
                await trio.to_thread.run_sync(self._reconcile_now)

    def _reconcile_now(self) -> None:
        with _logged("queued clones were not started"):
            if scheduler.has_work(self.context):
                with contextlib.suppress(OSError):  # on a full disk, the earlier record serves
                    self._record_environment()
                scheduler.reconcile(self.context)

    def _record_environment(self) -> None:
        """That of a running `serve` or `link` counts. With neither, that of the latest command
        that is not a clone's own."""
        home, environ = self.context.home, self.context.environ
        is_served = is_held(home.serve_lock) or is_held(home.link_lock)
        if self._is_tending or not (is_served or PROCESS_TAG in environ):
            registry = self.context.registry
            record_environment(home, variables_to_store(registry, registry.installed_agents()))


@contextlib.contextmanager
def _logged(what: str) -> Iterator[None]:
    """For upkeep, which must end neither the call at hand nor the hub."""
    try:
        yield
    except (OwnerError, OSError) as error:
        log.warning("%s: %s", what, error)
    except Exception:
        log.exception(what)
