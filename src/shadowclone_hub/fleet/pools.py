"""Which nodes are members of which pool."""

from collections.abc import Mapping, Sequence


class PoolIndex:
    """Looks up a pool's members, and a node's pool."""

    def __init__(self, members: Mapping[str, Sequence[str]] | None = None) -> None:
        self.members = dict(members or {})
        self._pools = {node: pool for pool, nodes in self.members.items() for node in nodes}

    def of(self, node: str) -> str | None:
        """Return the pool of which this node is a member, or None."""
        return self._pools.get(node)
