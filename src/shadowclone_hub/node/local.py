"""`LocalNode`: this machine's clones as a `Node`."""

import functools
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NoReturn

import attrs
import trio

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.settings import NodeSettings, Settings
from shadowclone_hub.clones.ci import look_at_ci
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.relocating import follow_own_copies
from shadowclone_hub.clones.schedules import Schedules
from shadowclone_hub.clones.standing import look_again
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model import calls
from shadowclone_hub.model.bundles import Offer, Origin, PackedBundle, Wanted
from shadowclone_hub.model.calls import CALL_SECONDS, Call, View
from shadowclone_hub.model.node import Report, Watch
from shadowclone_hub.model.previews import PreviewAnswer, PreviewOrder
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import (
    BUSY,
    Detail,
    Listing,
    Result,
    Summary,
    Written,
)
from shadowclone_hub.model.schedules import Pause, is_schedule_id
from shadowclone_hub.model.sessions import is_session_id
from shadowclone_hub.node.janitor import tidy
from shadowclone_hub.node.moved_bases import MovedBases
from shadowclone_hub.node.operations import (
    answering,
    archiving,
    attached_pictures,
    commenting,
    desk_sessions,
    merging,
    running,
    settling,
    starting,
    undoing,
    views,
    writes,
)
from shadowclone_hub.node.operations.publishing import Publisher
from shadowclone_hub.node.operations.scheduling import Scheduling
from shadowclone_hub.node.operations.transfers import Transfers
from shadowclone_hub.node.previews.operation import preview
from shadowclone_hub.node.previews.supervisor import Supervisor
from shadowclone_hub.node.removals import Removals
from shadowclone_hub.node.reporting import Reporter
from shadowclone_hub.node.triggers import Trigger, fire
from shadowclone_hub.node.triggers.firing import Firing
from shadowclone_hub.node.triggers.following import PullRequestFollower
from shadowclone_hub.node.triggers.publishing import PlannedPublishing
from shadowclone_hub.node.triggers.resuming import Resuming
from shadowclone_hub.node.upkeep import Upkeep, logged
from shadowclone_hub.node.writer import Writer

log = logging.getLogger(__name__)

_TIDY_SECONDS = 3600
_STOP_SECONDS = 9
STOP_ALL_SECONDS = 90
# Leaves the hub time to pass the answer on.
_GET_SECONDS = CALL_SECONDS - 2
_NOT_SERVED = "It is published only once `shadowclone-hub serve` or `link` runs there."


class LocalNode:
    """Carries out calls on this machine, and does what it does by itself while it is tended."""

    def __init__(self, home: Home, db: Database, clock: Clock, environ: Mapping[str, str]) -> None:
        self.context = NodeContext(home, Store(db, clock), environ)
        follow_own_copies(self.context.registry, home.own_copies)
        self.upkeep = Upkeep(self.context)
        self._store = self.context.store
        self._reporter = Reporter(self.context)
        self._writer = Writer(self.context, self._reporter, self.upkeep)
        self._publisher = Publisher(self._writer)
        self._transfers = Transfers(self.context)
        self._previews = Supervisor(self.context)
        self._removals = Removals(self.upkeep)
        self._moved_bases = MovedBases(self.context)
        self._scheduling = Scheduling(self.upkeep)
        self._schedules = Schedules(db, clock)
        self._firing = Firing(self.context)
        self.triggers: Sequence[Trigger] = (
            self._firing,
            PlannedPublishing(self.context, self._publisher.publish_as_planned),
            Resuming(self._store),
            PullRequestFollower(self.context, self._publisher.publish_again),
        )

    async def call(self, call: Call, by: str) -> Result:
        """Carry out a call for the caller `by`, or raise `Refusal`."""
        await self.upkeep.reconcile()  # so that a dead clone is not taken for a live one
        context = self.context
        write = self._writer.write
        match call:
            case calls.ListClones():
                return await self._list(call)
            case calls.Get() if is_session_id(call.id):
                return await desk_sessions.session_detail(context, call)
            case calls.Get():
                return await self._get(call)
            case calls.Sessions():
                return await desk_sessions.sessions_of(context, call)
            case calls.Schedule():
                return await self._scheduling.schedule(call, by)
            case calls.Stop() if is_schedule_id(call.id):
                return await self._scheduling.remove(call, by)
            case calls.Start():
                return await self._start(call, by, None)
            case calls.Send():
                return await self._send(call, by)
            case calls.Answer():
                return await write(call, by, lambda: answering.answer(context, call, by))
            case calls.Attach():
                return await self._attach(call, by)
            case calls.Stop():
                return await self._stop(call, by)
            case calls.Preview():
                return await preview(self._writer, self._previews, call, by)
            case calls.Publish():
                return await self._publisher.publish(call, by)
            case calls.Merge():
                return await merging.merge(self._writer, call, by, self._publisher.lock_of(call.id))
            case calls.Run():
                return await running.run(self._writer, call, by)
            case calls.Undo():
                async with self._publisher.lock_of(call.id):  # so it knows what is published
                    return await undoing.undo(self._writer, call, by)
            case calls.Archive():
                written = await archiving.archive(self._writer, self._removals, call, by)
                await self._previews.until_gone(call.id)
                return written

    async def stop_all(self, by: str) -> list[Summary]:
        """Stop every clone and pause every schedule. Return the clones that are slow to stop."""

        def stop_each() -> list[str]:
            with self._store.db.transaction():
                self._schedules.pause(Pause.LOCKED)
                ids = self._store.may_go_on()
                for id in ids:
                    writes.stop(self.context, id)
                return ids

        def left() -> list[str]:
            return [id for id in stopped if not self._store.clone(id).has_ended]

        stopped = await self._writer.despite_full_disk(
            self._store.may_go_on(), lambda: trio.to_thread.run_sync(stop_each)
        )
        log.info("%s: stop all %d clones", by, len(stopped))
        await self.upkeep.wait_while(lambda: bool(left()), STOP_ALL_SECONDS)
        return [self._reporter.summary(id) for id in left()]

    # As a `Machine`

    def report(self) -> Report:
        return self._reporter.report()

    def watching(self) -> AbstractContextManager[Watch]:
        return self._store.db.notifier.listening()

    def forget_remembered(self, order: str) -> None:
        settings = Settings(self._store.db, NodeSettings)
        with self._store.db.transaction():
            if settings.read().obeyed_forget_order != order:
                self.context.registry.forget_remembered()
                self._schedules.pause(Pause.LOCKED)
                settings.change(obeyed_forget_order=order)

    def pause_revoked(self, ids: Sequence[str]) -> None:
        for id in ids:
            self._schedules.pause(Pause.REVOKED, id)
        self._firing.heard_from_hub()

    def note_dial(self, *, is_locked: bool) -> None:
        self._firing.note_dial(is_locked=is_locked)

    async def tend(self) -> None:
        """Do all that this machine does by itself, until cancelled."""
        context = self.context
        self.upkeep.is_service = True
        try:
            self.upkeep.record_environment()
            with context.launcher.forking(context.home, context.environ):
                await self._tend()
        finally:
            self.upkeep.is_service = False

    async def _tend(self) -> None:
        async with trio.open_nursery() as nursery:
            for trigger in self.triggers:  # apart, so that a slow GitHub holds up no resume
                nursery.start_soon(self._keep_firing, trigger)
            nursery.start_soon(self._moved_bases.watch)
            nursery.start_soon(self._removals.run)
            nursery.start_soon(self._previews.run)
            while True:
                with logged("old workspaces were not tidied"):
                    await tidy(self.context)
                await trio.sleep(_TIDY_SECONDS)

    async def _keep_firing(self, trigger: Trigger) -> NoReturn:
        with self.watching() as watch:
            while True:
                with logged("upkeep failed"):
                    await fire(trigger)
                await self.upkeep.reconcile()
                await watch.wait()

    # As a `Previewer`

    async def reach_preview(
        self, order: PreviewOrder
    ) -> tuple[PreviewAnswer, trio.SocketStream | None]:
        return await self._previews.reach(order)

    async def end_previews(self, reason: str) -> None:
        await self._previews.end_all(reason)

    # As a `Carrier`

    async def start_from(self, call: calls.Start, by: str, origin: Origin) -> Written:
        return await self._start(call, by, origin)

    def awaited(self) -> list[str]:
        return self._transfers.awaited()

    async def wanted(self, ticket: str) -> Wanted | None:
        return await self._transfers.wanted(ticket)

    async def take(self, ticket: str, offer: Offer, content: AsyncIterator[bytes]) -> bool:
        is_unpacked = await self._transfers.take(ticket, offer, content)
        await self.upkeep.reconcile()
        return is_unpacked

    async def give_up(self, ticket: str, cause: str) -> None:
        await self._transfers.give_up(ticket, cause)

    async def give(self, origin: Origin, wanted: Wanted) -> PackedBundle | None:
        return await self._transfers.give(origin, wanted)

    # Operations that wait

    async def _list(self, call: calls.ListClones) -> Listing:
        """List the clones. With `wait`, that is once any busy one of them is busy no longer."""
        if not self.upkeep.is_service:
            await self._moved_bases.look_briefly()
        busy = [each.id for each in self._reporter.matching(call) if each.state in BUSY]

        def all_busy() -> bool:
            clones = self._reporter.report(needs_archived=False).clones
            return all(id in clones and clones[id].state in BUSY for id in busy)

        if busy:
            await self.upkeep.wait_while(all_busy, call.wait)
        return self._reporter.listing(call)

    async def _get(self, call: calls.Get) -> Detail:
        def is_busy() -> bool:
            return self._store.clone(call.id).state in BUSY

        with trio.move_on_after(_GET_SECONDS):
            has_waited = await self.upkeep.wait_while(is_busy, call.wait)
            await settling.follow_home(self.context, call.id)
            await views.look_up_old_secrets(self.context, self._store.clone(call.id))
            # After a wait, its runner has just looked.
            if call.cursor is None and call.view != View.LOG and not has_waited:
                await self._look_at_branch(call)
            if call.cursor is None and call.view == View.SUMMARY:
                await look_at_ci(self.context, call.id)
            return await views.detail_of(self.context, call)
        message = f"That took over {_GET_SECONDS} s. Try again with no `wait`, or with a `path`."
        raise Refusal(Code.LIMIT, message)

    async def _look_at_branch(self, call: calls.Get) -> None:
        await settling.settle_if_moved(self.context, self._store.clone(call.id))
        if call.view != View.FILE:
            clone = self._store.clone(call.id)
            await look_again(self.context, clone, ask_github=clone.has_ended)

    async def _start(self, call: calls.Start, by: str, origin: Origin | None) -> Written:
        if await self._writer.is_repeat_on_same_base(call):
            return await self._writer.repeat(call, by)
        new = await starting.plan_start(self.context, call, origin)
        try:
            add = functools.partial(starting.add, self.context, new)
            first = new.clones[0]
            topic = first.request.topic
            begins_on_base = not (call.from_ or (topic and topic.is_pull))
            base_commit = first.work.base.commit if begins_on_base else None
            written = await self._writer.write(call, by, add, first.id, base_commit)
            is_in_vain = call.publish and not self.upkeep.is_served
            return attrs.evolve(written, warning=_NOT_SERVED) if is_in_vain else written
        finally:
            with logged("what a start had prepared was not removed"):
                await starting.clean_up(self.context, new)

    async def _send(self, call: calls.Send, by: str) -> Written:
        merge = None
        if call.base and not await self._writer.is_repeat_on_same_base(call):
            merge = await writes.resolve_base(self.context, call)
        commented = await commenting.with_their_lines(self.context, call)
        send = functools.partial(writes.send, self.context, call, by, merge, commented)
        base_commit = merge.base.commit if merge else None
        return await self._writer.write(call, by, send, base_commit=base_commit)

    async def _attach(self, call: calls.Attach, by: str) -> Written:
        written = await self._writer.write(call, by, lambda: writes.attach(self.context, call))
        if warning := await attached_pictures.convert_if_needed(self.context, call):
            return attrs.evolve(written, warning=f"{written.warning or ''} {warning}".lstrip())
        return written

    async def _stop(self, call: calls.Stop, by: str) -> Written:
        """Stop a clone, and give its runner a few seconds to save it."""
        stop = functools.partial(writes.stop, self.context, call.id)
        write = functools.partial(self._writer.write, call, by, stop)
        written = await self._writer.despite_full_disk([call.id], write)
        await self.upkeep.wait_while(
            lambda: bool(self._store.orders(call.id).ending), _STOP_SECONDS
        )
        await self._previews.until_gone(call.id)
        return self._writer.refreshed(written)
