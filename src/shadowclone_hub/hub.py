"""`create_hub` wires the parts of a hub. `serve.serve_hub` runs them."""

import functools
from pathlib import Path

import attrs

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.revoked import is_revoked
from shadowclone_hub.base.clock import Clock, utc_now
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.fleet.fleet import Fleet
from shadowclone_hub.fleet.store import FleetStore
from shadowclone_hub.model.node import Machine
from shadowclone_hub.node.ending import carry_on
from shadowclone_hub.web.app import WebApp
from shadowclone_hub.web.previews.door import PreviewDoor
from shadowclone_hub.wiring import open_machine, upgrade_home

__all__ = ["Hub", "create_hub"]


@attrs.frozen
class Hub:
    """The parts of one hub, wired together and not yet running."""

    home: Home
    authority: Authority
    machine: Machine
    fleet: Fleet
    app: WebApp
    previews: PreviewDoor


def create_hub(
    home: Home | Path | str, *, machine: Machine | None = None, clock: Clock = utc_now
) -> Hub:
    """Open a home as a hub. Nothing listens or runs until `serve_hub`.

    `machine` stands in for this machine's clones, and `clock` decides every expiry.
    """
    home = home if isinstance(home, Home) else Home(home)
    db = open_hub_database(home)
    db.verify()
    authority = Authority(db, clock)
    if machine is None:
        upgrade_home(home)
        machine = open_machine(home, clock, verify=True)
        carry_on(machine.context.store)  # its records may be those of a node that was ended
    fleet = Fleet(
        FleetStore(db, clock),
        machine,
        authority.nodes.members,
        authority.settings,
        functools.partial(is_revoked, authority),
    )
    app = WebApp(authority, fleet)
    return Hub(home, authority, machine, fleet, app, PreviewDoor(authority, fleet))
