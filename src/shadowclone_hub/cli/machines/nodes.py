"""`nodes`: the machines that have joined this hub."""

from datetime import datetime

import attrs
import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.text import choices, counted, one_line, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import ago, json_option, print_json, print_table, say, warn


@attrs.frozen(kw_only=True)
class _NodeRow:
    """A joined node, with the fields that --json prints."""

    name: str
    online: bool
    last_seen: datetime | None
    version: str | None
    pool: str | None

    def cells(self) -> list[str]:
        """Return its row of the table."""
        state = "online" if self.online else "offline"
        return [self.name, state, ago(self.last_seen), self.version or ""]


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def nodes(context: click.Context, as_json: bool) -> None:
    """List the joined machines, or remove one."""
    if context.invoked_subcommand:
        return
    from shadowclone_hub.fleet.pools import PoolIndex
    from shadowclone_hub.fleet.records import NodeRecord
    from shadowclone_hub.fleet.store import FleetStore

    authority = resources.authority()
    hub_is_running = is_held(resources.home().listening_lock)
    records = FleetStore(authority.db, authority.clock).nodes()
    heard = {(node.name, node.membership): node for node in records}
    members = sorted(authority.nodes.members().items())
    joined = [heard.get(member, NodeRecord(*member)) for member in members]
    pools = PoolIndex(authority.pools.members())
    rows = [
        _NodeRow(
            name=node.name,
            online=hub_is_running and node.online,
            last_seen=node.last_seen,
            version=node.status.version if node.status else None,
            pool=pools.of(node.name),
        )
        for node in joined
    ]
    if as_json:
        print_json(rows)
    elif not rows:
        say("No other machine has joined. `shadowclone-hub pair --node` prints the command.")
    else:
        print_table(("NAME", "STATE", "LAST SEEN", "VERSION"), (row.cells() for row in rows))
    for pool in () if as_json else authority.pools.all():
        say(f"The pool {pool.name} has {len(pools.members[pool.name])} of its {pool.size} members.")
    for node in joined:
        if node.why_refused:
            warn(node.why_refused)


@nodes.command()
@click.argument("name")
def remove(name: str) -> None:
    """End a machine's link and access, and forget its clones. They stay on that machine.

    A pool's name ends its secret, and all its members.
    """
    authority = resources.authority()
    wanted = trimmed(name).lower()
    pools = authority.pools.members()
    if (members := authority.pools.remove(wanted)) is not None:
        say(f"Removed the pool {wanted} and its {counted(len(members), 'member')}.")
    elif not authority.nodes.remove(wanted):
        known = f"Joined nodes: {choices(authority.nodes.members())}."
        known += f" Pools: {choices(pools)}." if pools else ""
        raise OwnerError(f"No joined node is named {one_line(name)}. {known}")
    elif pool := next((pool for pool, names in pools.items() if wanted in names), None):
        say(
            f"Removed {wanted}. With the pool's secret it can join again, as a new node. "
            f"`shadowclone-hub pair --pool {pool}` replaces that secret."
        )
    else:
        say(f"Removed {wanted}. Run `shadowclone-hub leave` on it to stop its link service.")
