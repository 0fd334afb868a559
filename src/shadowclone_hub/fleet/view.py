"""The first release's names for what is now in `roster`."""

from shadowclone_hub.fleet.roster import NodeRecord

__all__ = ["NodeRecord"]
