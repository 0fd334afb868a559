"""The hub itself, and who can get to it."""

from functools import partial

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.sources import CLAUDE_APP_ADDRESS, is_allowed
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.settings import Exposure, HubSettings
from shadowclone_hub.base.text import choices
from shadowclone_hub.doctor.findings import Inspection, Note
from shadowclone_hub.doctor.public import check_previews, check_public_url
from shadowclone_hub.doctor.tailscale import check_funnel, check_tailscale, uses_tailscale
from shadowclone_hub.fleet.store import FleetStore
from shadowclone_hub.notify.delivery import check_pushes
from shadowclone_hub.system.probe import METADATA, Unreachable, ask, is_listening
from shadowclone_hub.system.service import Service

_CLAUDE_HOSTS = {"claude.ai", "claude.com"}


def hub_checks(home: Home, authority: Authority) -> list[Inspection]:
    """List the checks that only a hub gets."""
    running = is_held(home.listening_lock)
    settings = authority.settings.read()
    checks = [Inspection("hub", partial(_check_hub, home, settings, running))]
    if uses_tailscale(settings):
        checks.append(
            Inspection("tailscale", partial(check_tailscale, settings, authority.clock(), running))
        )
    if running and settings.exposure is Exposure.FUNNEL:
        checks.append(Inspection("funnel", partial(check_funnel, settings.issuer)))
        if settings.preview_url:
            checks.append(Inspection("funnel 8443", partial(check_funnel, settings.preview_url)))
    is_open = running and not settings.locked
    return [
        *checks,
        Inspection("public URL", partial(check_public_url, settings, is_open)),
        Inspection("previews", partial(check_previews, settings, is_open)),
        Inspection("allowlist", partial(_check_allowlist, authority, settings)),
        Inspection("clients", partial(_check_clients, authority)),
        Inspection("nodes", partial(_check_nodes, authority, running)),
        Inspection("pushes", partial(_check_pushes, home)),
    ]


async def _check_hub(home: Home, settings: HubSettings, running: bool) -> str:
    command = "service" if Service(home).is_installed else "serve"
    start = f"`shadowclone-hub {command}`"
    if not running and await is_listening(settings.port):
        by_proxy = settings.exposure is Exposure.PROXY
        published = ", which is being published in its place" if by_proxy else ""
        raise OwnerError(
            f"It is not running, and another program has port {settings.port}{published}. "
            "End that, or run `shadowclone-hub serve --port N`."
        )
    if not running:
        raise OwnerError(f"It is not running. Start it with {start}.")
    if settings.locked:
        raise OwnerError("It is locked, and refuses every request. Run `shadowclone-hub unlock`.")
    try:
        await ask(settings.loopback_url + METADATA)
    except Unreachable as cause:
        raise OwnerError(f"It is running but stuck ({cause}). Restart it with {start}.") from None
    return f"answers on {settings.loopback_url}"


async def _check_allowlist(authority: Authority, settings: HubSettings) -> str | Note:
    """Check that the allowlist lets in those whom the hub is exposed to."""
    if not settings.allow:
        return "any address may try to sign in"
    listed = " ".join(settings.allow)
    if settings.exposure is Exposure.TAILNET:
        if set(settings.allow) <= {"anthropic", "loopback"}:
            raise OwnerError(
                f"It shuts out your tailnet. Run `shadowclone-hub allow {listed} tailnet`."
            )
    elif settings.public_url and not is_allowed(CLAUDE_APP_ADDRESS, settings.allow):
        problem = f"It shuts out the Claude app. Run `shadowclone-hub allow {listed} anthropic`."
        clients = [client for client in authority.approved_clients() if client.active]
        if clients and not any(_CLAUDE_HOSTS & set(client.redirect_hosts) for client in clients):
            return Note(problem)  # the owner uses other clients
        raise OwnerError(problem)
    return listed


async def _check_clients(authority: Authority) -> str | Note:
    clients = authority.approved_clients()
    if active := [client.name for client in clients if client.active]:
        return choices(active)
    lost = f" {clients[-1].name} lost it ({clients[-1].reason})." if clients else ""
    return Note(f"None has access.{lost} Add the connector, and run `shadowclone-hub pair`.")


async def _check_nodes(authority: Authority, running: bool) -> str | Note:
    joined = authority.nodes.members()
    heard = FleetStore(authority.db, authority.clock).nodes()
    current = (node for node in heard if joined.get(node.name) == node.membership)
    if refusals := [node.why_refused for node in current if node.why_refused]:
        raise OwnerError(" ".join(refusals))
    online = {node.name for node in heard if running and node.online}
    if offline := joined.keys() - online:
        return Note(f"Offline: {choices(offline)}. If one is awake, run `doctor` on it.")
    return f"online: {choices(joined)}" if joined else "no other machine has joined"


async def _check_pushes(home: Home) -> str | Note:
    if server := await check_pushes(home):
        return f"{server} would take one"
    return Note("Off. `shadowclone-hub notify` turns them on.")
