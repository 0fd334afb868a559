"""What `lock` does about the clones that are still at work."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Sequence

import attrs
import trio

from shadowclone_hub.auth.lock import lock_hub
from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.disk import release_reserve
from shadowclone_hub.base.errors import DiskFull, OwnerError, StorageError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.schema import open_unmigrated
from shadowclone_hub.base.settings import NodeSettings, Settings
from shadowclone_hub.base.text import choices, counted
from shadowclone_hub.base.upgrade import stop_unmigrated
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import say, warn
from shadowclone_hub.cli.work.clone_output import print_clones
from shadowclone_hub.client.exchange import HubSilent
from shadowclone_hub.client.hub_client import HubClient
from shadowclone_hub.client.opening import LOCAL_CALLER, open_hub_client
from shadowclone_hub.clones.registry import Registry
from shadowclone_hub.fleet.store import FleetStore
from shadowclone_hub.model.calls import SCHEDULED, Call, ListClones, Stop
from shadowclone_hub.model.node import Node, outcome_of
from shadowclone_hub.model.quoting import without_data_tags
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Listing, Result, State, Summary, Written
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.node.local import STOP_ALL_SECONDS, LocalNode
from shadowclone_hub.wiring import open_machine

# The hub stays open meanwhile, so a node that hangs must not keep it so for long.
OTHER_NODES_SECONDS = 20
_AT_ONCE = 16
_TRIES = 3
_RETRY_SECONDS = 0.5
_STOP_IT_THERE = "Stop one with `shadowclone-hub clone stop ID` on its machine"


@attrs.define
class _Progress:
    """How far the stop has got on one node."""

    left: list[Summary]
    why: str | None = "It did not answer in time."  # None once all is done there
    found: set[str] = attrs.Factory(set)
    paused: int = 0  # its schedules that are known to be


@attrs.frozen
class StopReport:
    """How far the stop got on each node, by the node's name."""

    nodes: dict[str, _Progress]

    def show(self) -> None:
        """Print how many clones were stopped, and raise `OwnerError` if one is known to go on."""
        stopped = sum(len(p.found - {each.id for each in p.left}) for p in self.nodes.values())
        say(f"Stopped {counted(stopped, 'clone')}.")
        if paused := sum(progress.paused for progress in self.nodes.values()):
            say(f"Paused {counted(paused, 'schedule')}. See `shadowclone-hub schedule list`.")
        for name, progress in self.nodes.items():
            if progress.why and not progress.left:
                warn(f"{name} may have clones or schedules that go on. {progress.why}")
        if left := [clone for progress in self.nodes.values() for clone in progress.left]:
            print_clones(left)
            causes = "".join(f"\n{name}: {p.why}" for name, p in self.nodes.items() if p.left)
            raise OwnerError(
                f"{counted(len(left), 'clone')} did not stop. {_STOP_IT_THERE}.{causes}"
            )


@attrs.frozen
class _Hub:
    """The running hub as a `Node`.

    The forwarder would not do, since it needs this machine's records in today's format.
    """

    client: HubClient

    async def call(self, call: Call, by: str) -> Result:
        """Pass a call to the hub, and refuse it as `offline` if the hub does not answer."""
        try:
            return await self.client.call(call, by)
        except HubSilent as silence:
            raise Refusal(Code.OFFLINE, str(silence)) from None


def list_unfinished(home: Home) -> None:
    """Print the clones that go on, on this machine and as last heard from the others."""
    here = open_machine(home).report()
    heard = (clone for clone in _last_heard() if clone.node != here.name)
    if clones := _going_on([*here.clones.values(), *heard]):
        say(f"These clones go on. {_STOP_IT_THERE}:")
        print_clones(clones)


def stop_everywhere(home: Home, nodes: Sequence[str]) -> StopReport:
    """Stop this machine's clones and those of `nodes`. The hub is locked once those answer."""
    try:
        db = open_unmigrated(home)
    except DiskFull:
        release_reserve(home)
        db = open_unmigrated(home)
    here = _Progress([])
    heard = _going_on(_last_heard()) if nodes else []
    others = {name: _Progress([each for each in heard if each.node == name]) for name in nodes}

    async def stop_others_and_lock() -> None:
        """Stop the other nodes' clones through the hub, for a limited time, and then lock it."""
        hub = _Hub(open_hub_client(home))
        is_running = is_held(home.listening_lock)
        with contextlib.suppress(StorageError):  # the second order, after the lock, reports it
            _order_other_nodes()
        with trio.move_on_after(OTHER_NODES_SECONDS):
            async with trio.open_nursery() as nursery:
                for name, progress in others.items():
                    if is_running:
                        nursery.start_soon(_stop_there, hub, name, progress)
                    else:
                        progress.why = "It cannot be reached while the hub is not running."
        await trio.to_thread.run_sync(lock_hub, home)

    async def stop_all() -> None:
        """Stop the clones everywhere, and those of this machine once more after the lock."""
        if others:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(stop_others_and_lock)
                nursery.start_soon(_stop_here, home, db, here)
        # With the hub locked, so that nothing a client started meanwhile is missed.
        await _stop_here(home, db, here)

    try:
        trio.run(stop_all)
    finally:
        _forget_remembered(db, on_other_nodes=bool(nodes))
    return StopReport({Settings(db, NodeSettings).read().name: here, **others})


def _forget_remembered(db: Database, *, on_other_nodes: bool) -> None:
    """Empty what `remember` allowed, since whoever is locked out may have answered so.

    The lock has ended the other nodes' links, and each hears of this as its next one begins.
    """
    try:
        if db.is_migrated and (count := Registry(db, os.environ).forget_remembered()):
            say(f"Forgot {counted(count, 'remembered permission')}.")
        if on_other_nodes:
            _order_other_nodes()
    except StorageError as error:
        warn(f"What `remember` allowed may still hold, so run this again. {error}")


def _order_other_nodes() -> None:
    """Have each joined node pause its schedules and forget, now or when it next links."""
    authority = resources.authority()
    members = list(authority.nodes.members().values())
    authority.settings.change(forget_order=secrets.token_hex(8), forget_members=members)


async def _stop_here(home: Home, db: Database, progress: _Progress) -> None:
    """Stop this machine's clones, in whichever format its records are."""
    if not db.is_migrated:
        stopped = await trio.to_thread.run_sync(stop_unmigrated, home, db, STOP_ALL_SECONDS)
        if stopped is not None:
            found, left = stopped
            if left:
                raise OwnerError(
                    f"{choices(left)} did not stop. They have the order, and are slow."
                )
            progress.found |= found
            progress.why = None
            return
    machine = LocalNode(home, db, utc_now, os.environ)
    progress.left = _going_on(machine.report().clones.values())
    progress.found.update(clone.id for clone in progress.left)
    try:
        progress.left = await machine.stop_all(LOCAL_CALLER)
    except OwnerError as error:
        progress.why = str(error)
    else:
        progress.paused = len(machine.report().status.schedules)
        progress.why = "They have the order, and are slow to end." if progress.left else None


async def _stop_there(hub: Node, node: str, progress: _Progress) -> None:
    """List and stop one node's clones through the hub, until none goes on."""
    answers: dict[str, Summary] = {}
    limiter = trio.CapacityLimiter(_AT_ONCE)
    failures = 0

    async def stop(clone: Summary) -> None:
        """Stop one clone, and note the answer."""
        async with limiter:
            outcome = await outcome_of(hub, Stop(id=clone.id, node=node), LOCAL_CALLER)
        if isinstance(outcome, Refusal):
            progress.why = without_data_tags(outcome.message)
        elif isinstance(outcome, Written):
            answers[clone.id] = outcome.clone
            progress.left = _going_on(map(newest, progress.left))

    def newest(listed: Summary) -> Summary:
        """Return the newer of a listed clone and its node's own answer, since a list can lag."""
        answer = answers.get(listed.id, listed)
        is_current = answer.updated_at >= listed.updated_at and not answer.goes_on
        return answer if is_current else listed

    while failures < _TRIES:
        try:
            pages = await _pages_of(hub, ListClones(node=node, state=SCHEDULED))
            schedules = [each for page in pages for each in page.schedules]
            pages = await _pages_of(hub, ListClones(node=node))
            clones = [newest(each) for page in pages for each in page.clones]
        except OwnerError as error:
            progress.why = str(error)
            failures += 1
        else:
            progress.left = _going_on(clones)
            progress.found.update(clone.id for clone in progress.left)
            published = [c for c in clones if _may_push(c) and c.id not in answers]
            progress.paused = sum(bool(each.paused) for each in schedules)
            if not progress.left and not published and progress.paused == len(schedules):
                progress.why = None
                return
            progress.why = f"It did not stop them all in {OTHER_NODES_SECONDS} s."
            # The queued ones first, or each would start in the slot of one that was stopped.
            for batch in (
                [clone for clone in progress.left if clone.state == State.QUEUED],
                [clone for clone in progress.left if clone.state != State.QUEUED],
                [clone for clone in published if not clone.goes_on],
            ):
                async with trio.open_nursery() as nursery:
                    for clone in batch:
                        nursery.start_soon(stop, clone)
        await trio.sleep(_RETRY_SECONDS)


async def _pages_of(hub: Node, call: ListClones) -> list[Listing]:
    """Read every page of one node's list, or raise `OwnerError` if it is offline."""
    pages = []
    cursor = None
    while True:
        page = await hub.call(attrs.evolve(call, cursor=cursor), LOCAL_CALLER)
        assert isinstance(page, Listing)
        if not any(each.online for each in page.nodes if each.name == call.node):
            raise OwnerError("It is offline.")
        pages.append(page)
        cursor = page.cursor
        if cursor is None:
            return pages


def _last_heard() -> list[Summary]:
    """Return the other nodes' clones as the hub last stored them."""
    return FleetStore(resources.authority().db, utc_now).clones()


def _may_push(clone: Summary) -> bool:
    """Say whether it may be followed or yet be published, which a summary does not show."""
    is_held_up = any(each.code == Warn.NOT_PUBLISHED for each in clone.warnings)
    return bool(clone.pull_request or clone.publish_due or is_held_up) and not clone.merged


def _going_on(clones: Iterable[Summary]) -> list[Summary]:
    return [clone for clone in clones if clone.goes_on]
