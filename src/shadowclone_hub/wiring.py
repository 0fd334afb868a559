"""Wires a node: its own clones, its link, and the forwarder with its token and fallback."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable

import attrs
import trio

from shadowclone_hub.base.backoff import keep_running
from shadowclone_hub.base.clock import Clock, utc_now
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.schema import (
    confirm_key,
    open_clones_database,
    open_hub_database,
    open_unmigrated,
)
from shadowclone_hub.base.upgrade import drain
from shadowclone_hub.client.exchange import HubSilent
from shadowclone_hub.client.forwarder import Forwarder
from shadowclone_hub.client.hub_client import HubClient
from shadowclone_hub.client.locating import locate_hub
from shadowclone_hub.fleet.routes import Routes, node_of, request_key
from shadowclone_hub.link.dialler import keep_linked
from shadowclone_hub.link.link_file import read_link_file, until_left
from shadowclone_hub.link.websocket import dial_hub
from shadowclone_hub.model.calls import Get, Start, View
from shadowclone_hub.model.confirming import require_confirmation
from shadowclone_hub.node.ending import carry_on, save_for_the_end
from shadowclone_hub.node.local import LocalNode
from shadowclone_hub.node.operations.repeats import Repeats
from shadowclone_hub.node.upkeep import logged

log = logging.getLogger(__name__)

# The caller of a write that a program on this machine makes without the hub.
LOCAL_CALLER = "local program"
# With the time that any job has to stop, under the 30 s that Kubernetes gives a pod by default.
ENDING_SECONDS = 25
_SAVING_SECONDS = 22


def open_machine(home: Home, clock: Clock = utc_now, *, verify: bool = False) -> LocalNode:
    """Open a home's clones as a node. `verify` first checks its database for damage."""
    db = open_clones_database(home)
    if verify:
        db.verify()
    return LocalNode(home, db, clock, os.environ)


def upgrade_home(home: Home, tell: Callable[[str], None] = log.info) -> None:
    """Drain and migrate a home before it is served or linked. It blocks while runners save."""
    with open_unmigrated(home) as db:
        drain(home, db, tell)


def open_hub_client(home: Home) -> HubClient:
    """Make a client for this home's hub: the one that it has joined, or its own."""
    return HubClient(functools.partial(trio.to_thread.run_sync, locate_hub, home))


def open_forwarder(home: Home) -> Forwarder:
    """Make the node that `mcp` and the `clone` commands call."""
    db = open_clones_database(home)
    machine = LocalNode(home, db, utc_now, os.environ)
    require_first_run = functools.partial(_require_first_run, home, db)
    return Forwarder(open_hub_client(home), machine, Routes(db, utc_now), require_first_run)


async def run_link(home: Home, *, ends_well: bool = False) -> None:
    """Keep this node linked to its hub, and its clones tended, until cancelled.

    With `ends_well` it then saves and reports its clones, which takes up to `ENDING_SECONDS`.
    """
    membership = read_link_file(home)
    if membership is None:
        raise OwnerError(
            "This machine has not joined a hub. Run `shadowclone-hub pair --node` on the hub's "
            "machine, and the command that it prints here."
        )
    await trio.to_thread.run_sync(upgrade_home, home, abandon_on_cancel=True)
    machine = open_machine(home, verify=True)
    with take_link_lock(home):
        carry_on(machine.context.store)
        linked = trio.CancelScope(shield=ends_well)

        async def stay_linked() -> None:
            with linked:
                await keep_linked(machine, functools.partial(dial_hub, membership))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_running, "the upkeep of clones", machine.tend)
            nursery.start_soon(stay_linked)
            try:
                await until_left(home, membership)
            except trio.Cancelled:
                if ends_well:
                    with trio.move_on_after(ENDING_SECONDS, shield=True):
                        await _end_well(home, machine)
                raise
            finally:
                linked.cancel()
            nursery.cancel_scope.cancel()


async def _end_well(home: Home, machine: LocalNode) -> None:
    """Save this node's clones, and wait until the hub has heard of that, if it can."""
    with logged("the clones were not saved"):
        saved = await save_for_the_end(machine.upkeep, _SAVING_SECONDS)
        if saved:
            # A node reports every change before it answers, so any call through the hub will do.
            call = Get(id=saved[0], node=machine.report().name, view=View.LOG, brief=True)
            with contextlib.suppress(HubSilent):
                await open_hub_client(home).call(call, LOCAL_CALLER)


def take_link_lock(home: Home) -> FileLock:
    """Take the lock that a running `link` holds, or raise `OwnerError`."""
    # Or a `link` run by hand would take over from the service, which then never starts again.
    lock = FileLock.take(home.link_lock)
    if lock is None:
        raise OwnerError(
            f"A link is already running on {home.root}, perhaps as a service. "
            "See `shadowclone-hub status`."
        )
    return lock


def _require_first_run(home: Home, db: Database, call: Start, by: str) -> None:
    """Ask to confirm a `start` whose request id may have run elsewhere, while the hub is silent."""
    if Repeats(db, utc_now).earlier(call):
        return  # it ran here, so this machine takes it for the repeat that it is
    if home.link_file.exists():
        doubt = "Without its hub, this machine cannot know whether that request_id ran on another."
    else:
        node = _sent_by_own_hub(home, call)
        if node in (None, call.node):
            return
        doubt = f"The hub does not answer, but it once sent that request_id to the node {node}."
    risk = f"{doubt} If it ran there, a start here does the task a second time."
    require_confirmation(confirm_key(db), call, by, risk, request_key(call))


def _sent_by_own_hub(home: Home, call: Start) -> str | None:
    """Return the node to which this home's own hub once sent the call, if it did."""
    if not home.hub_database.exists():
        return None
    with open_hub_database(home) as db:
        route = Routes(db, utc_now).earlier(attrs.evolve(call, node=None))
    return route and node_of(route)
