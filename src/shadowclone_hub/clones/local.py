"""`LocalNode`: this machine's clones as a `Node`."""

import functools
import logging
import math
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager

import attrs
import trio

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.clones.operations import writes
from shadowclone_hub.clones.operations.repeats import Repeats
from shadowclone_hub.clones.operations.views import detail_of, summary_of
from shadowclone_hub.clones.store.clones import Store
from shadowclone_hub.clones.store.registry import Registry
from shadowclone_hub.clones.upkeep.janitor import tidy
from shadowclone_hub.clones.upkeep.scheduler import reconcile
from shadowclone_hub.github.publishing import publish
from shadowclone_hub.tools.calls import (
    Answer,
    Call,
    Get,
    ListClones,
    Publish,
    Send,
    Start,
    Stop,
    Write,
)
from shadowclone_hub.tools.names import choose_repository
from shadowclone_hub.tools.node import MOST_REPORTED_CLONES, Report, Watch
from shadowclone_hub.tools.paging import page, parse_cursor, position
from shadowclone_hub.tools.results import (
    BUSY,
    Listing,
    NodeInfo,
    NodeStatus,
    Result,
    Summary,
    Written,
)

log = logging.getLogger(__name__)

RECONCILE_SECONDS = 5
_TIDY_SECONDS = 3600
_POLL_SECONDS = 0.05
_STOP_SECONDS = 9


class LocalNode:
    def __init__(self, home: Home, db: Database, clock: Clock, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._home = home
        self._store = Store(db, clock)
        self._repeats = Repeats(db, clock)
        self._reconciled_at = -math.inf
        self._report = Report("", NodeStatus(), {})
        self._reported_version: object = None
        self._revisions: dict[str, int] = {}
        self._publishing: weakref.WeakValueDictionary[str, trio.Lock] = (
            weakref.WeakValueDictionary()
        )

    async def call(self, call: Call, by: str) -> Result:
        if isinstance(call, ListClones):
            await self._reconcile_if_due()
            return self._list(call)
        if isinstance(call, Get):
            await self._reconcile_if_due()
            await self._wait_while(lambda: self._store.orders(call.id)[0] in BUSY, call.wait)
            return await detail_of(self._home, self._store, call)
        if isinstance(call, Publish):
            async with self._publishing.setdefault(call.id, trio.Lock()):
                return await self._publish(call, by)
        written = await self._write(call, by, await self._effect_of(call, by))
        if isinstance(call, Stop):
            await self._wait_while(lambda: bool(self._store.orders(call.id)[1]), _STOP_SECONDS)
            return attrs.evolve(written, clone=self._summary(call.id))
        return written

    def report(self) -> Report:
        version = self._store.db.version()
        if version != self._reported_version:
            with self._store.db.snapshot():
                report = self._new_report()
            self._report = self._report if report == self._report else report
            self._reported_version = version
        return self._report

    def watching(self) -> AbstractContextManager[Watch]:
        return self._store.db.bell.listening()

    async def tend(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._keep_tidy)
            while True:
                await trio.to_thread.run_sync(self._reconcile)
                self._reported_version = None  # an agent may have been installed
                await trio.sleep(RECONCILE_SECONDS)

    async def _keep_tidy(self) -> None:
        while True:
            try:
                await tidy(self._home, self._store)
            except OwnerError as error:
                log.warning("old workspaces were not tidied: %s", error)
            await trio.sleep(_TIDY_SECONDS)

    async def _effect_of(self, call: Start | Send | Answer | Stop, by: str) -> Callable[[], str]:
        store = self._store
        match call:
            case Start() if earlier := self._repeats.earlier(call):
                return lambda: earlier
            case Start():
                return functools.partial(writes.start, store, await writes.plan_start(store, call))
            case Send():
                return functools.partial(writes.send, store, call, by)
            case Answer():
                return functools.partial(writes.answer, store, call, by)
            case Stop():
                return functools.partial(writes.stop, store, call)

    async def _write(self, call: Write, by: str, effect: Callable[[], str]) -> Written:
        """The effect and the memory of it are one transaction, so it happens exactly once."""

        def write() -> Written:
            self._reconcile()  # so that a dead clone is not taken for a live one
            with self._store.db.transaction():
                earlier = self._repeats.earlier(call)
                id = earlier or effect()
                self._repeats.remember(call, id, by, repeated=earlier is not None)
            self._reconcile()
            return Written(clone=self._summary(id), repeated=earlier is not None)

        return await trio.to_thread.run_sync(write)

    async def _publish(self, call: Publish, by: str) -> Written:
        if earlier := self._repeats.earlier(call):
            return Written(clone=self._summary(earlier), repeated=True)
        published = await publish(writes.propose(self._store, call))

        def note() -> str:
            if published.pull_request:
                self._store.update(call.id, pull_request=published.pull_request)
            return call.id

        return attrs.evolve(await self._write(call, by, note), caveat=published.remark)

    async def _wait_while(self, condition: Callable[[], bool], seconds: float) -> None:
        with trio.move_on_after(seconds):
            while condition():
                await trio.sleep(_POLL_SECONDS)
                await self._reconcile_if_due()

    async def _reconcile_if_due(self) -> None:
        # Not trio's clock, which starts anew for each call that a command makes.
        if time.monotonic() >= self._reconciled_at + RECONCILE_SECONDS:
            await trio.to_thread.run_sync(self._reconcile)

    def _reconcile(self) -> None:
        self._reconciled_at = time.monotonic()
        try:
            reconcile(self._home, self._store)
        except (OwnerError, OSError) as error:  # no reason to fail the call at hand
            log.warning("queued clones were not started: %s", error)

    def _summary(self, id: str) -> Summary:
        with self._store.db.snapshot():
            return summary_of(self._store, self._store.clone(id), self._store.settings().name)

    def _new_report(self) -> Report:
        settings, registry = self._store.settings(), Registry(self._store.db)
        known = self._revisions if settings.name == self._report.name else {}
        revisions = self._store.revisions(MOST_REPORTED_CLONES)
        clones = {
            id: self._report.clones[id] if known.get(id) == revision else self._summary(id)
            for id, revision in revisions.items()
        }
        status = NodeStatus(
            version=VERSION,
            repositories=tuple(repository.name for repository in registry.repositories()),
            agents=tuple(agent.name for agent in registry.installed_agents()),
            free_slots=max(settings.max_clones - sum(c.state in BUSY for c in clones.values()), 0),
        )
        self._revisions = revisions
        return Report(settings.name, status, clones)

    def _list(self, call: ListClones) -> Listing:
        report, after = self.report(), parse_cursor(call.cursor)
        clones = sorted((c for c in report.clones.values() if position(c) > after), key=position)
        if call.repository:
            known = {*report.status.repositories, *(c.repository for c in report.clones.values())}
            wanted = choose_repository(call.repository, known).casefold()
            clones = [clone for clone in clones if clone.repository.casefold() == wanted]
        node = NodeInfo(
            name=report.name,
            online=True,
            last_seen=self._store.clock(),
            repositories=report.status.repositories,
            agents=report.status.agents,
            free_slots=report.status.free_slots,
        )
        return page((clone.brief() for clone in clones), lambda _: [node], 1)
