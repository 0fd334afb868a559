"""The one way in which a call changes records: exactly once, however often it is repeated."""

import contextlib
import functools
from collections.abc import Awaitable, Callable, Container
from typing import TypeVar

import attrs
import trio

from shadowclone_hub.base.disk import release_reserve
from shadowclone_hub.base.errors import DiskFull, OwnerError
from shadowclone_hub.clones.attachments import Attachments
from shadowclone_hub.clones.bases import bases_of, default_base
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.model.calls import Send, Start, Write
from shadowclone_hub.model.results import Written
from shadowclone_hub.node.operations.repeats import Repeats
from shadowclone_hub.node.reporting import Reporter
from shadowclone_hub.node.upkeep import Upkeep

T = TypeVar("T")

# Changes the records, inside the write's transaction. It may return a warning for the caller.
Change = Callable[[], str | None]


@attrs.frozen
class Writer:
    context: NodeContext
    reporter: Reporter
    upkeep: Upkeep

    @property
    def _attachments(self) -> Attachments:
        return Attachments(self.context.home, self.context.store.db)

    def _repeats(self, call: Write) -> Repeats:
        attached = self._attachments.digest(call.id) if isinstance(call, Send) else None
        return Repeats(self.context.store.db, self.context.store.clock, attached)

    def is_repeat(self, call: Write) -> bool:
        return self._repeats(call).earlier(call) is not None

    async def is_repeat_on_same_base(self, call: Start | Send) -> bool:
        """Like `is_repeat`, but the same words are a new write once their base has moved."""
        repeats = await trio.to_thread.run_sync(self._repeats, call)
        if earlier := repeats.earlier_base(call):
            id, commit = earlier
            with contextlib.suppress(OwnerError):  # a base that is gone has not moved
                if await self._base_now(call, id) != commit:
                    await trio.to_thread.run_sync(repeats.note_base_moved, call, commit)
        return repeats.earlier(call) is not None

    async def _base_now(self, call: Start | Send, id: str) -> str:
        repository = self.context.registry.successor(self.context.store.clone(id).repository)
        if call.base:
            return (await bases_of(self.context, repository).named(call.base)).commit
        return (await default_base(self.context, repository)).base.commit

    async def write(
        self, call: Write, by: str, change: Change, new_id: str = "", base_commit: str | None = None
    ) -> Written:
        """Make a change and remember its call in one transaction, unless that call is a repeat.

        `new_id` is the clone that a `start` adds, and `base_commit` what the call's base means.
        """
        id = new_id if isinstance(call, Start) else call.id
        return await trio.to_thread.run_sync(self._write, call, by, change, id, base_commit)

    async def repeat(self, call: Write, by: str) -> Written:
        """Answer a call for which `is_repeat` holds, with its clone as that is now."""
        return await self.write(call, by, lambda: None, self._repeats(call).earlier(call) or "")

    def refreshed(self, written: Written) -> Written:
        """Return a write's result with its clones as they are now."""
        return self._result(written.clone.id, written.repeated, written.warning)

    async def despite_full_disk(self, ids: Container[str], write: Callable[[], Awaitable[T]]) -> T:
        """Run a write that stops these clones. If the disk is full, use the reserve for it.

        Their agents are ended first, or one would take the space that the reserve gives.
        """
        with contextlib.suppress(DiskFull):
            return await write()
        async with trio.open_nursery() as nursery:
            for id, _ in self.context.store.active():
                if id in ids:
                    nursery.start_soon(functools.partial(end_processes, id, as_its_runner=False))
        release_reserve(self.context.home)
        return await write()

    def _write(
        self, call: Write, by: str, change: Change, id: str, base_commit: str | None
    ) -> Written:
        self.upkeep.record_environment()
        with self.context.store.db.transaction():
            repeats = self._repeats(call)
            earlier = repeats.earlier(call)
            is_repeat = earlier is not None
            warning = repeats.earlier_warning(call) if is_repeat else change()
            if repeats.has_same_files(call):  # or they would go with some later message
                self._attachments.discard_whole(id)
            repeats.remember(
                call,
                earlier or id,
                by,
                repeated=is_repeat,
                warning=warning,
                base_commit=base_commit,
            )
        self.upkeep.reconcile_now()
        written = self._result(earlier or id, is_repeat, warning)
        if not isinstance(call, Start):
            return written
        base = self.context.store.clone(written.clone.id).work.base
        return attrs.evolve(written, base=base if base.commit else None)

    def _result(self, id: str, repeated: bool, warning: str | None) -> Written:
        store = self.context.store
        with store.db.snapshot():
            race = store.clone(id).request.race
            rivals = store.race(race) if race else []
            return Written(
                clone=self.reporter.summary(id),
                clones=tuple(self.reporter.summary(clone.id) for clone in rivals),
                repeated=repeated,
                warning=warning,
            )
