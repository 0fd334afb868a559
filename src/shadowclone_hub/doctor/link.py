"""A joined node's way to its hub."""

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.client.exchange import HubSilent, OtherRelease
from shadowclone_hub.client.hub_client import HubClient
from shadowclone_hub.link.link_file import Membership, read_link_file
from shadowclone_hub.model.calls import ListClones
from shadowclone_hub.model.results import Listing
from shadowclone_hub.system.service import Service


async def check_link(home: Home) -> str:
    """Check that the hub answers, and sees this node online."""
    membership = read_link_file(home)
    if membership is None:
        raise OwnerError("This machine has just left its hub. Run `shadowclone-hub doctor` again.")
    if await _is_online(membership):
        return f"{membership.url} sees {membership.name} online"
    service = Service(home)
    if not is_held(home.link_lock):
        command = "service" if service.is_installed else "link"
        raise OwnerError(f"The link is not running. Start it with `shadowclone-hub {command}`.")
    raise OwnerError(
        f"The link is running and the hub answers, yet it sees this node offline. If that lasts a "
        f"minute, have the hub's proxy pass on WebSockets; `tail {service.log_file}` says more."
    )


async def _is_online(membership: Membership) -> bool:
    async def locate() -> tuple[str, Secret]:
        return membership.url, membership.token

    try:
        listing = await HubClient(locate).call(ListClones(node=membership.name), "doctor")
    except OtherRelease as mismatch:
        raise OwnerError(str(mismatch)) from None
    except HubSilent as silence:
        raise OwnerError(
            f"{silence} Run `shadowclone-hub doctor` on its machine. If it has removed this node "
            "or has a new address, run `shadowclone-hub leave` here, and join again."
        ) from None
    assert isinstance(listing, Listing)
    return any(node.online for node in listing.nodes if node.name == membership.name)
