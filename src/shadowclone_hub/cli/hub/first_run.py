"""What `serve` tells its owner while the hub runs."""

import contextlib
import logging
import sys

import trio

from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.settings import Exposure, HubSettings
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.base.wakeups import until_slow_poll
from shadowclone_hub.cli.access.address import Address
from shadowclone_hub.cli.hub.next_step import ALL_SET, Guide
from shadowclone_hub.cli.output import say, warn
from shadowclone_hub.hub import create_hub
from shadowclone_hub.serve import serve_hub
from shadowclone_hub.system.parking import move_mounts
from shadowclone_hub.system.probe import is_listening

log = logging.getLogger(__name__)


async def serve_and_guide(guide: Guide, port: int | None) -> None:
    """Run the hub until cancelled, and print its address and the steps of set-up."""
    hub = create_hub(guide.home)
    address = Address(hub.home, hub.authority)
    before = hub.authority.settings.read()
    signed_in = address.signed_in()
    await _hide_a_stranger(address, before)
    async with trio.open_nursery() as nursery:
        bound = await nursery.start(serve_hub, hub, port)
        log.info("shadowclone-hub %s is listening on 127.0.0.1:%d", VERSION, bound)
        _warn_of_moved_ports(hub.authority.settings.read(), before)
        address.name_the_cut_off(before, signed_in)
        settings = hub.authority.settings.read()
        board = f"\nBoard: {settings.board_url}" if settings.board else ""
        say(f"Connector URL: {settings.connector_url}{board}")
        await _show_steps(guide)


async def _hide_a_stranger(address: Address, settings: HubSettings) -> None:
    """Park the mounts if another program has the hub's port, as it may after a power cut."""
    port = settings.tailscale_port
    if not port or is_held(address.home.serve_lock) or not await is_listening(port):
        return
    if problem := await move_mounts(address.home, address.authority.settings):
        warn(
            f"Another program listens on port {port}, and Tailscale may publish it at "
            f"{settings.issuer}. {problem}"
        )


def _warn_of_moved_ports(now: HubSettings, before: HubSettings) -> None:
    """Tell the owner to move their proxy to the hub's new ports.

    Whatever takes the old port would be published in the hub's place, and sent its tokens.
    """
    if now.exposure is Exposure.PROXY and now.port != before.port:
        warn(f"The port changed from {before.port}. Point your proxy at {now.loopback_url}.")
    has_moved = now.port_of_previews != before.port_of_previews
    if now.exposure is Exposure.PROXY and now.preview_url and has_moved:
        warn(
            f"The previews' port changed from {before.port_of_previews}. Point your proxy's "
            f"{now.preview_url} at {now.preview_loopback_url}."
        )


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
