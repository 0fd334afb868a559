"""What `serve` tells its owner while the hub runs."""

import contextlib
import logging
import sys

import trio

from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.settings import Exposure, HubSettings
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.base.wakeups import until_slow_poll
from shadowclone_hub.cli.access.address import Address
from shadowclone_hub.cli.hub.next_step import ALL_SET, Guide
from shadowclone_hub.cli.output import say, warn
from shadowclone_hub.hub import create_hub
from shadowclone_hub.serve import serve_hub
from shadowclone_hub.system.probe import is_listening

log = logging.getLogger(__name__)

_MOVE_SECONDS = 20


async def serve_and_guide(guide: Guide, port: int | None) -> None:
    """Run the hub until cancelled, and print its address and the steps of set-up."""
    hub = create_hub(guide.home)
    address = Address(hub.home, hub.authority)
    before = hub.authority.settings.read()
    signed_in = address.signed_in()
    await _warn_of_a_stranger(address, before)
    async with trio.open_nursery() as nursery:
        bound = await nursery.start(serve_hub, hub, port)
        log.info("shadowclone-hub %s is listening on 127.0.0.1:%d", VERSION, bound)
        await _follow_port(address, before)
        address.name_the_cut_off(before, signed_in)
        settings = hub.authority.settings.read()
        board = f"\nBoard: {settings.board_url}" if settings.board else ""
        say(f"Connector URL: {settings.connector_url}{board}")
        await _show_steps(guide)


async def _warn_of_a_stranger(address: Address, settings: HubSettings) -> None:
    """Warn if Tailscale publishes another program on the hub's port."""
    port = settings.tailscale_port
    if port and not is_held(address.home.serve_lock) and await is_listening(port):
        warn(
            f"Another program listens on port {port}, and Tailscale publishes it at "
            f"{settings.issuer}. Serving on another --port ends that, as does `expose --off`."
        )


async def _follow_port(address: Address, before: HubSettings) -> None:
    """Move Tailscale to the hub's new port, or tell the owner to move their proxy.

    Whatever takes the old port would be published in the hub's place, and sent its tokens.
    """
    now = address.authority.settings.read()
    if now.exposure is Exposure.PROXY and now.port != before.port:
        warn(f"The port changed from {before.port}. Point your proxy at {now.loopback_url}.")
    has_moved = now.port_of_previews != before.port_of_previews
    if now.exposure is Exposure.PROXY and now.preview_url and has_moved:
        warn(
            f"The previews' port changed from {before.port_of_previews}. Point your proxy's "
            f"{now.preview_url} at {now.preview_loopback_url}."
        )
    mounts = {now.port: now.tailscale_port, now.port_of_previews: now.tailscale_preview_port}
    stale = [mounted for port, mounted in mounts.items() if mounted not in (None, port)]
    if now.exposure is None or not stale:
        return
    cause = "Tailscale did not answer."
    with trio.move_on_after(_MOVE_SECONDS):
        try:
            await address.use_tailscale(now.exposure)
        except OwnerError as error:
            cause = str(error)
        else:
            log.info("Tailscale now leads to the hub, and no longer to port %d", stale[0])
            return
    log.warning("Tailscale may still publish port %d, not the hub. %s", stale[0], cause)


async def _show_steps(guide: Guide) -> None:
    """Print the next step of set-up, and at a terminal each later one as it comes due."""
    shown = guide.next_step()
    shown.show()
    if shown == ALL_SET or not sys.stdout.isatty():
        return
    say("\nLeave this running, and use another terminal.")
    while shown != ALL_SET:
        await trio.sleep(until_slow_poll())
        with contextlib.suppress(StorageError, OSError):  # no hint is worth the hub
            step = guide.next_step()
            if step != shown:
                shown = step
                step.show()
