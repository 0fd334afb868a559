"""The machines that have joined this hub, and their tokens."""

import logging

import attrs

from shadowclone_hub.auth.errors import Denial
from shadowclone_hub.auth.pairing import CodeKind, Pairing
from shadowclone_hub.auth.pools import Pools
from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.outbox import Event, EventKind, Outbox
from shadowclone_hub.base.secret import Secret

log = logging.getLogger(__name__)


@attrs.frozen
class JoinedNode:
    """A node's name, and the pool of which it is a member."""

    name: str
    pool: str | None


@attrs.frozen
class JoinedNodes:
    """The table of joined nodes."""

    db: Database
    clock: Clock
    pairing: Pairing
    pools: Pools

    def join(
        self, code: Secret, name: str, hub_name: str, source: str, *, is_online: bool = False
    ) -> Secret | Denial:
        """Trade a node code for its token, if the name is free.

        A pool's code also takes the name from a member, unless that `is_online`.
        """
        # The code comes first, so that no stranger learns which names are taken.
        with self.db.transaction():
            pool = self.pools.of_code(code, name)
            if pool is None and (denial := self.pairing.check(code, CodeKind.NODE, source)):
                return denial
            if name == hub_name or (is_online if pool else self.is_taken(name)):
                return Denial.NAME_TAKEN
            (self.pools if pool else self.pairing).spend(code)
            replaces = self.remove(name)
            token = Secret.mint()
            sql = "INSERT INTO nodes VALUES (?, ?, ?, ?)"
            self.db.run(sql, name, token.digest, self.clock(), pool)
            facts = {"node": name, "source": source}
            Outbox(self.db).add(Event(EventKind.NODE_APPROVED, facts, self.clock()))
        log.info("node %s joined from %s%s", name, source, ", as a replacement" if replaces else "")
        return token

    def is_taken(self, name: str) -> bool:
        """Tell whether a joined node has this name, or a pool reserves it."""
        has_node = self.db.value("SELECT 1 FROM nodes WHERE name = ?", name)
        return bool(has_node) or self.pools.is_reserved(name)

    def find(self, token: Secret) -> JoinedNode | None:
        """Return the node that has this token, or None."""
        sql = "SELECT name, pool FROM nodes WHERE token_digest = ?"
        return self.db.one(JoinedNode, sql, token.digest)

    def name_of(self, token: Secret) -> str | None:
        """Return the name of the node that has this token, or None."""
        node = self.find(token)
        return node.name if node else None

    def members(self) -> dict[str, str]:
        """Return each name with its token's digest, which tells it from a later namesake."""
        return dict(map(tuple, self.db.rows("SELECT name, token_digest FROM nodes")))

    def remove(self, name: str) -> bool:
        """End a node's membership, and tell whether it had one."""
        return bool(self.db.rows("DELETE FROM nodes WHERE name = ? RETURNING name", name))

    def leave(self, token: Secret) -> None:
        """Remove the node that has this token. A later node of the same name stays."""
        query = "DELETE FROM nodes WHERE token_digest = ? RETURNING name"
        for (name,) in self.db.rows(query, token.digest):
            log.info("node %s left", name)
