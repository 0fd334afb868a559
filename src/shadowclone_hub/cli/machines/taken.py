"""Whether this home is free to join a hub."""

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.cli import resources
from shadowclone_hub.system.service import Service


def refuse_if_taken() -> None:
    """Refuse to join from a home that is in use. A home is a hub or a joined node, never both."""
    home = resources.home()
    if home.link_file.exists():
        raise OwnerError(
            "This machine has joined a hub already. Run `shadowclone-hub leave` first."
        )
    if Service(home).is_installed:
        raise OwnerError(
            "This home has a service already. Run `shadowclone-hub service --remove` first, or "
            "set SHADOWCLONE_HUB_HOME to another folder."
        )
    if not home.hub_database.exists():
        return
    authority = resources.authority()
    has_clients = any(client.active for client in authority.approved_clients())
    exposed = authority.settings.read().public_url
    if is_held(home.serve_lock) or has_clients or exposed or authority.nodes.members():
        raise OwnerError(
            f"{home.root} is a hub's home, and a home is a hub or a joined node, never both. "
            "Set SHADOWCLONE_HUB_HOME to another folder, and join from there."
        )
