"""`expose`: the address at which the world reaches the hub."""

import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.settings import Exposure, HubSettings
from shadowclone_hub.base.urls import parse_hub_url
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.hub.next_step import show_next_step
from shadowclone_hub.cli.output import say, warn

# Tailscale gets its certificate during the first handshake, which no client would wait out.
_FIRST_HANDSHAKE_SECONDS = 75


@click.command()
@click.option("--tailnet", is_flag=True, help="Tailscale Serve: your tailnet only.")
@click.option("--url", metavar="URL", help="The https address of a proxy of your own.")
@click.option("--off", is_flag=True, help="Undo any of these: this machine only.")
def expose(tailnet: bool, url: str | None, off: bool) -> None:
    """Give the hub an address that your phone can reach.

    With no option, this turns on Tailscale Funnel. It never replaces or publishes anything else
    that Tailscale serves. Clients must pair again when the address changes.

    A proxy of your own must run on this machine, pass on WebSockets and set X-Forwarded-For.
    """
    import trio

    from shadowclone_hub.cli.access.address import Address

    if [tailnet, url is not None, off].count(True) > 1:
        raise click.UsageError("Give only one of --tailnet, --url and --off.")
    address = Address(resources.home(), resources.authority())
    before = address.authority.settings.read()
    signed_in = address.signed_in()
    if off:
        trio.run(address.use_loopback)
    elif url is not None:
        trio.run(address.use_proxy, _https_origin(url))
    else:
        trio.run(address.use_tailscale, Exposure.TAILNET if tailnet else Exposure.FUNNEL)
    now = address.authority.settings.read()
    say(_describe(now, before))
    say(f"Connector URL: {now.connector_url}")
    address.name_the_cut_off(before, signed_in)
    if now.tailscale_port and is_held(address.home.listening_lock):
        trio.run(_warm_up, now.issuer)
    if not off:
        show_next_step()


def _https_origin(typed: str) -> str:
    """Return the origin of a typed URL, or refuse one that is not https."""
    origin = parse_hub_url(typed)
    if not origin.startswith("https:"):
        raise OwnerError(f"{origin} is not https. Give the https address of your proxy.")
    return origin


def _describe(now: HubSettings, before: HubSettings) -> str:
    """Say who can reach the hub now, and what is left for the owner to do."""
    match now.exposure:
        case Exposure.FUNNEL:
            return "Funnel is on. Anyone can reach the hub, and only a pairing code lets them in."
        case Exposure.TAILNET:
            return "The hub is on your tailnet only, where the Claude app cannot reach it."
        case Exposure.PROXY:
            return (
                f"Have your proxy pass {now.issuer} to {now.loopback_url} and set "
                "X-Forwarded-For.\n`shadowclone-hub doctor` checks both."
            )
        case None if before.exposure is Exposure.PROXY:
            return (
                f"The address is forgotten. Stop your proxy too: it can still reach {now.issuer}."
            )
        case None:
            return "The hub answers on this machine only."


async def _warm_up(url: str) -> None:
    """Make the first request to a new address, so that Tailscale gets its certificate."""
    from shadowclone_hub.system.probe import METADATA, Unreachable, ask

    say("Trying that address; the first time can take a minute.")
    try:
        await ask(url + METADATA, seconds=_FIRST_HANDSHAKE_SECONDS)
    except Unreachable as cause:
        warn(
            f"{url} does not answer yet ({cause}). A new name can take 10 minutes; "
            "`shadowclone-hub doctor` tells when it works."
        )
