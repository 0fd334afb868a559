"""Puts a home's forwarder together, with its token and its fallback."""

import functools
import os

import attrs
import trio

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.schema import confirm_key, open_clones_database
from shadowclone_hub.client.forwarder import Forwarder
from shadowclone_hub.client.hub_client import HubClient
from shadowclone_hub.client.locating import locate_hub
from shadowclone_hub.fleet.routes import Routes, node_of, request_key
from shadowclone_hub.model.calls import Call, Start
from shadowclone_hub.model.confirming import require_confirmation
from shadowclone_hub.model.node import Machine, Report
from shadowclone_hub.model.results import Result

# The caller of a write that a program on this machine makes without the hub.
LOCAL_CALLER = "local program"


def open_hub_client(home: Home) -> HubClient:
    """Make a client for this home's hub: the one that it has joined, or its own."""
    return HubClient(functools.partial(trio.to_thread.run_sync, locate_hub, home))


def open_forwarder(home: Home, *, lazily: bool = False) -> Forwarder:
    """Make the node that `mcp` and the `clone` commands call.

    With `lazily` it opens this machine's node only when it needs that. That is for a short command:
    a program that lives long could then import the node from a newer release.
    """
    db = open_clones_database(home)
    machine = _OpenedOnUse(home, db) if lazily else _open_machine(home, db)
    require_first_run = functools.partial(_require_first_run, home, db)
    return Forwarder(open_hub_client(home), machine, Routes(db, utc_now), require_first_run)


@attrs.frozen
class _OpenedOnUse:
    """This machine's node. Importing it takes long, and while the hub answers few calls need it."""

    _home: Home
    _db: Database

    async def call(self, call: Call, by: str) -> Result:
        return await self._machine.call(call, by)

    def report(self) -> Report:
        return self._machine.report()

    @functools.cached_property
    def _machine(self) -> Machine:
        return _open_machine(self._home, self._db)


def _open_machine(home: Home, db: Database) -> Machine:
    from shadowclone_hub.node.local import LocalNode

    return LocalNode(home, db, utc_now, os.environ)


def _require_first_run(home: Home, db: Database, call: Start, by: str) -> None:
    """Ask to confirm a `start` whose request id may have run elsewhere, while the hub is silent."""
    from shadowclone_hub.node.operations.repeats import Repeats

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
