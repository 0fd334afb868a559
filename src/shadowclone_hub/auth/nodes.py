"""The machines that have joined this hub, and their tokens."""

import logging

import attrs

from shadowclone_hub.auth.errors import Denial
from shadowclone_hub.auth.pairing import CodeKind, Pairing
from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.outbox import Event, EventKind, Outbox
from shadowclone_hub.base.secret import Secret

log = logging.getLogger(__name__)


@attrs.frozen
class JoinedNodes:
    """The table of joined nodes."""

    db: Database
    clock: Clock
    pairing: Pairing

    def join(self, code: Secret, name: str, hub_name: str, source: str) -> Secret | Denial:
        """Trade a node's pairing code for its token, if the name is free."""
        # The code comes first, so that no stranger learns which names are taken.
        with self.db.transaction():
            if denial := self.pairing.check(code, CodeKind.NODE, source):
                return denial
            if name == hub_name or self.db.value("SELECT 1 FROM nodes WHERE name = ?", name):
                return Denial.NAME_TAKEN
            self.pairing.spend(code)
            token = Secret.mint()
            self.db.run("INSERT INTO nodes VALUES (?, ?, ?)", name, token.digest, self.clock())
            facts = {"node": name, "source": source}
            Outbox(self.db).add(Event(EventKind.NODE_APPROVED, facts, self.clock()))
        log.info("node %s joined from %s", name, source)
        return token

    def name_of(self, token: Secret) -> str | None:
        """Return the name of the node that has this token, or None."""
        query = "SELECT name FROM nodes WHERE token_digest = ?"
        name: str | None = self.db.value(query, token.digest)
        return name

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
