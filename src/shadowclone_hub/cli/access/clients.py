"""Who may come in: `pair`, `clients` and `allow`."""

import math
import shlex

import click

from shadowclone_hub.auth.grants import REUSE_ADVICE, Reason
from shadowclone_hub.auth.pairing import CodeKind
from shadowclone_hub.auth.pools import DEFAULT_SIZE, LARGEST_SIZE
from shadowclone_hub.auth.sources import CLAUDE_APP_ADDRESS, is_allowed, parse_allowlist
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.text import choices, counted, one_line, trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.machines.pool import open_pool
from shadowclone_hub.cli.output import ago, json_option, print_json, print_table, say, warn
from shadowclone_hub.cli.qr_code import print_qr_code


@click.command()
@click.option("--node", is_flag=True, help="Make a code for another machine to join with.")
@click.option("--pool", metavar="NAME", help="Make a secret with which NAME-0, NAME-1, ... join.")
@click.option(
    "--max",
    "size",
    type=click.IntRange(1, LARGEST_SIZE),
    metavar="N",
    help=f"How many members the pool may have; {DEFAULT_SIZE} by default.",
)
@json_option
def pair(node: bool, pool: str | None, size: int | None, as_json: bool) -> None:
    """Make a code that approves one client, or one machine.

    Adding the connector, or signing in to the board, opens a page that asks for this code. It
    works once, for 10 minutes. A pool's secret works until you make another or remove the pool.
    """
    if pool is not None:
        if node:
            raise click.UsageError("Give either --node or --pool.")
        open_pool(pool, size, as_json=as_json)
        return
    if size:
        raise click.UsageError("--max is for a pool. Add --pool NAME.")
    authority = resources.authority()
    kind = CodeKind.NODE if node else CodeKind.CLIENT
    settings = authority.settings.read()
    if source := authority.pairing.last_locked_from(kind):
        warn(
            f"The last code was locked by five wrong tries, the last from {source}. "
            "If that was not you, see `shadowclone-hub allow`."
        )
        if wait := authority.pairing.barred_for(source):
            minutes = counted(math.ceil(wait.total_seconds() / 60), "minute")
            warn(f"That address must wait {minutes}. If it is yours, run `pair` again after that.")
    issued = authority.pairing.issue(kind)
    code = issued.code.reveal()
    board_url = settings.board_url if settings.board and not node else None
    if as_json:
        facts = {"code": code, "kind": kind, "expires_at": issued.expires_at}
        print_json(facts | {"board_url": board_url} if board_url else facts)
        return
    click.echo(f"Pairing code: {click.style(code, bold=True)}  (one use, 10 minutes)\n")
    if node:
        say("On the other machine, run:\n")
        say("  " + shlex.join(["shadowclone-hub", "join", settings.issuer, "--code", code]))
    else:
        say(f"Add the connector {settings.connector_url}, and enter the code on the page it opens.")
    if board_url:
        say(f"Or open the board, {board_url}, and sign in with the code.\n")
        if settings.public_url is None:
            say("A phone can reach that only after `shadowclone-hub expose`.")
        else:
            print_qr_code(board_url)
    if node and settings.public_url is None:
        warn("That address works on this machine only. Run `shadowclone-hub expose` first.")
    if settings.locked:
        warn("The hub is locked. Run `shadowclone-hub unlock` first.")
    elif not is_held(resources.home().serve_lock):
        warn("The hub is not running. Start it with `shadowclone-hub serve`.")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def clients(context: click.Context, as_json: bool) -> None:
    """List the approved clients, or revoke one."""
    if context.invoked_subcommand:
        return
    approved = resources.authority().approved_clients()
    if as_json:
        print_json(approved)
    elif not approved:
        say("No client is approved. Add the connector, then run `shadowclone-hub pair`.")
    else:
        print_table(
            ("ID", "NAME", "RETURNS TO", "APPROVED", "LAST USED", "ACCESS"),
            (
                (
                    client.id,
                    client.name,
                    ", ".join(client.redirect_hosts),
                    ago(client.approved_at),
                    ago(client.last_used_at),
                    client.reason or "active",
                )
                for client in approved
            ),
        )
        if any(client.reason is Reason.TOKEN_REUSED for client in approved):
            say(f"\nA client lost access because a token was used twice. {REUSE_ADVICE}")


@clients.command()
@click.argument("client_id", metavar="ID")
def revoke(client_id: str) -> None:
    """End a client's access at once. It needs a new pairing code to come back."""
    authority = resources.authority()
    client = authority.clients.find(trimmed(client_id).lower())
    if client is None or client.approved_at is None:
        known = choices(f"{each.id} ({each.name})" for each in authority.clients.approved())
        raise OwnerError(f"No approved client has the id {one_line(client_id)}. Known: {known}.")
    authority.grants.revoke_client(client)
    say(f"Revoked {client.name} ({client.id}).")


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--add", is_flag=True, help="Add to the list, and keep what is on it.")
@click.option("--any", "anyone", is_flag=True, help="Clear the list: any address may try.")
def allow(sources: tuple[str, ...], add: bool, anyone: bool) -> None:
    """Show or replace the addresses that may reach the hub.

    A SOURCE is an address, a CIDR range, `anthropic` (from where the Claude app calls),
    `tailnet` or `loopback`. Whoever is on the list must still sign in.

    \b
      shadowclone-hub allow anthropic tailnet 203.0.113.7
    """
    if add and not sources:
        raise click.UsageError("Give the sources to add.")
    if sources and anyone:
        raise click.UsageError("Give either sources or --any.")
    authority = resources.authority()
    if sources or anyone:
        wanted = parse_allowlist(sources) if sources else ()
        with authority.db.transaction():
            if add:  # an empty list allows everyone, and adding must shut no one out
                listed = authority.settings.read().allow
                wanted = parse_allowlist([*listed, *wanted]) if listed else ()
            authority.settings.change(allow=wanted)
    allowlist = authority.settings.read().allow
    say(f"Allowed: {', '.join(allowlist) or 'any address'}")
    if add and not allowlist:
        warn("Nothing was added, since there is no list. To start one, leave out --add.")
    if add or not sources:
        return
    if nodes := authority.nodes.members():
        warn(f"Joined nodes are shut out unless their addresses are listed: {choices(nodes)}.")
    warn(
        "The consent page opens in your own browser, whose address must be on this list too. "
        "The page that refuses it names the address to add."
    )
    if not is_allowed(CLAUDE_APP_ADDRESS, allowlist):
        warn("The Claude app is shut out: it calls from `anthropic`.")
