"""`nodes`: the machines that have joined this hub."""

import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.text import choices, one_line, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import ago, json_option, print_json, print_table, say, warn


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def nodes(context: click.Context, as_json: bool) -> None:
    """List the joined machines, or remove one."""
    if context.invoked_subcommand:
        return
    from shadowclone_hub.fleet.roster import NodeRecord
    from shadowclone_hub.fleet.store import FleetStore

    authority, running = resources.authority(), is_held(resources.home().listening_lock)
    heard = {(n.name, n.membership): n for n in FleetStore(authority.db, authority.clock).nodes()}
    joined = [heard.get(key, NodeRecord(*key)) for key in sorted(authority.nodes.members().items())]
    rows = [
        (n.name, running and n.online, n.last_seen, n.status and n.status.version) for n in joined
    ]
    if as_json:
        fields = ("name", "online", "last_seen", "version")
        print_json([dict(zip(fields, row, strict=True)) for row in rows])
    elif not rows:
        say("No other machine has joined. `shadowclone-hub pair --node` prints the command.")
    else:
        print_table(
            ("NAME", "STATE", "LAST SEEN", "VERSION"),
            (
                (name, "online" if online else "offline", ago(seen), version or "")
                for name, online, seen, version in rows
            ),
        )
    for node in joined:
        if node.why_refused:
            warn(node.why_refused)


@nodes.command()
@click.argument("name")
def remove(name: str) -> None:
    """End a machine's link and access, and forget its clones. They stay on that machine."""
    joined, wanted = resources.authority().nodes, trimmed(name).lower()
    if not joined.remove(wanted):
        known = choices(joined.members())
        raise OwnerError(f"No joined node is named {one_line(name)}. Joined nodes: {known}.")
    say(f"Removed {wanted}. Run `shadowclone-hub leave` on it to stop its link service.")
