"""Wires a node: its own clones, and its link."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable

import trio

from shadowclone_hub.base.backoff import keep_running
from shadowclone_hub.base.clock import Clock, utc_now
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.schema import (
    open_clones_database,
    open_unmigrated,
)
from shadowclone_hub.base.upgrade import drain
from shadowclone_hub.client.exchange import HubSilent
from shadowclone_hub.client.opening import LOCAL_CALLER, open_hub_client
from shadowclone_hub.link.dialler import keep_linked
from shadowclone_hub.link.link_file import read_link_file, until_left
from shadowclone_hub.link.websocket import dial_hub
from shadowclone_hub.model.calls import Get, View
from shadowclone_hub.node.ending import carry_on, save_for_the_end
from shadowclone_hub.node.local import LocalNode
from shadowclone_hub.node.upkeep import logged

log = logging.getLogger(__name__)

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
