"""`status`: what this home is, at a glance. It imports little, so that it answers at once."""

from collections.abc import Iterator

import attrs
import click

from shadowclone_hub.base.disk_use import DiskUse, disk_use
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.hub.next_step import show_next_step
from shadowclone_hub.cli.output import json_option, print_facts, print_json
from shadowclone_hub.link.link_file import read_link_file
from shadowclone_hub.system.service import Service


@attrs.frozen(kw_only=True)
class Status:
    """What `status --json` prints.

    On a joined node, `running` is about the link, and what only the hub knows is None.
    """

    running: bool
    version: str = VERSION
    name: str
    port: int | None = None
    public_url: str | None = None
    connector_url: str | None = None
    board_url: str | None = None
    locked: bool | None = None
    allow: tuple[str, ...] | None = None
    clients: int | None = None
    nodes: int | None = None
    joined: str | None = None
    disk: DiskUse


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show whether the hub runs, its address, its use of the disk, and the next step."""
    found = _read_status()
    if as_json:
        print_json(found)
    else:
        print_facts(_facts(found))
        show_next_step()


def _read_status() -> Status:
    home = resources.home()
    name = resources.node_settings().read().name
    disk = disk_use(home)
    if membership := read_link_file(home):
        return Status(running=is_held(home.link_lock), name=name, joined=membership.url, disk=disk)
    authority = resources.authority()
    running = is_held(home.listening_lock)  # first, so that the port is the one it listens on
    settings = authority.settings.read()
    return Status(
        running=running,
        name=name,
        port=settings.port,
        public_url=settings.public_url,
        connector_url=settings.connector_url,
        board_url=settings.board_url if settings.board else None,
        locked=settings.locked,
        allow=settings.allow,
        clients=sum(client.active for client in authority.approved_clients()),
        nodes=len(authority.nodes.members()),
        disk=disk,
    )


def _facts(found: Status) -> Iterator[tuple[str, object]]:
    home = resources.home()
    state = "running" if found.running else "not running"
    if found.joined:
        yield "Link", state
        yield "Hub", found.joined
    else:
        locked = ", locked" if found.locked else ""
        yield "Hub", f"{state}, port {found.port}{locked}"
        only_here = "" if found.public_url else " (this machine only)"
        yield "Connector URL", f"{found.connector_url}{only_here}"
        yield "Board", found.board_url or "off"
        yield "Allowed", ", ".join(found.allow or ["any address"])
        yield "Clients", found.clients
        yield "Joined nodes", found.nodes
        yield "Pushes", "on" if home.notify_file.exists() else "off"
    yield "Service", "installed" if Service(home).is_installed else "not installed"
    yield "This machine", f"{found.name}, version {found.version}"
    yield "Home", home.root
    disk = found.disk
    parts = f"clones {_size(disk.clones)}, caches {_size(disk.caches)}"
    yield "On disk", f"{'' if disk.is_complete else 'over '}{_size(disk.total)} ({parts})"


def _size(size: int) -> str:
    return f"{size / 10**9:.1f} GB" if size >= 10**9 else f"{size / 10**6:.1f} MB"
