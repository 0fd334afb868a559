"""Ends a node's token at its hub, for `leave` and `restore`."""

import trio

from shadowclone_hub.cli.output import say
from shadowclone_hub.client.exchange import HubSilent
from shadowclone_hub.client.hub_client import revoke_token
from shadowclone_hub.link.link_file import Membership


def revoke(membership: Membership) -> None:
    """Ask the hub to revoke a node's token, or say what to run there if it does not answer."""
    try:
        trio.run(revoke_token, membership)
    except HubSilent as silence:
        say_how_to_revoke(membership.name, str(silence))
    except KeyboardInterrupt:
        say_how_to_revoke(membership.name, "The hub had not answered yet.")
        raise
    else:
        say(f"The token of the node {membership.name} is revoked.")


def say_how_to_revoke(name: str, cause: str) -> None:
    """Say why a node's token was not revoked, and the command that does it on the hub."""
    say(
        f"{cause} So a copy of this node's token may still work. To revoke it, run "
        f"`shadowclone-hub nodes remove {name}` on the hub's machine."
    )
