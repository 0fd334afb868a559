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
@click.option(
    "--previews/--no-previews",
    default=None,
    help="Let your phone open previews too, on Tailscale's port 8443.",
)
@click.option("--preview-url", metavar="URL", help="Your proxy's second address, for previews.")
@click.option("--off", is_flag=True, help="Undo any of these: this machine only.")
def expose(
    tailnet: bool, url: str | None, previews: bool | None, preview_url: str | None, off: bool
) -> None:
    """Give the hub an address that your phone can reach.

    With no option, this turns on Tailscale Funnel. It never replaces or publishes anything else
    that Tailscale serves. Clients must pair again when the address changes.

    A proxy of your own must run on this machine, pass on WebSockets and set X-Forwarded-For.

    Previews run untrusted code, so they have an address of their own. Once given, it is kept.
    """
    import trio

    from shadowclone_hub.cli.access.address import Address

    if [tailnet, url is not None, off].count(True) > 1:
        raise click.UsageError("Give only one of --tailnet, --url and --off.")
    address = Address(resources.home(), resources.authority())
    before = address.authority.settings.read()
    signed_in = address.signed_in()
    if (off and previews) or (preview_url is not None and (off or tailnet or previews is False)):
        raise click.UsageError("--preview-url goes only with --url, and --previews not with --off.")
    # An option about previews alone leaves the hub's own address as it is.
    is_kept = not (off or tailnet or url is not None) and (previews, preview_url) != (None, None)
    if is_kept and before.exposure is Exposure.PROXY:
        url = before.issuer
    if off or (is_kept and previews is False and before.exposure is None):
        trio.run(address.use_loopback)
    elif url is not None:
        origin = _https_origin(url)
        trio.run(address.use_proxy, origin, _second_origin(origin, preview_url, previews, before))
    elif preview_url is not None:
        raise click.UsageError("--preview-url goes with --url. For Tailscale, give --previews.")
    else:
        tailnet = tailnet or (is_kept and before.exposure is Exposure.TAILNET)
        trio.run(address.use_tailscale, Exposure.TAILNET if tailnet else Exposure.FUNNEL, previews)
    now = address.authority.settings.read()
    say(_describe(now, before))
    say(f"Connector URL: {now.connector_url}")
    if now.preview_url or before.preview_url:
        say(_describe_previews(now))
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


def _second_origin(
    hubs: str, typed: str | None, previews: bool | None, before: HubSettings
) -> str | None:
    """Return the origin at which a proxy serves previews: the typed one, or the one so far."""
    is_kept = previews is not False and before.exposure is Exposure.PROXY
    origin = before.preview_url if is_kept else None
    if typed is not None:
        origin = _https_origin(typed)
    if previews and origin is None:
        raise OwnerError("With a proxy of your own, give its second address as --preview-url URL.")
    if origin == hubs:
        raise OwnerError(
            f"{origin} cannot serve both the hub and previews, which run untrusted code. "
            "Give --preview-url another name or another port."
        )
    return origin


def _describe_previews(now: HubSettings) -> str:
    if now.preview_url is None:
        return "Previews open on this machine only."
    opened = f"Previews open at {now.preview_url}, each with a link from `preview`."
    if now.exposure is not Exposure.PROXY:
        return opened
    return f"{opened}\nHave your proxy pass that to {now.preview_loopback_url} in the same way."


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
