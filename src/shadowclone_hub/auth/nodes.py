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
    db: Database
    clock: Clock
    pairing: Pairing

    def join(self, code: Secret, name: str, hub_name: str, source: str) -> Secret | Denial:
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
        query = "SELECT name FROM nodes WHERE token_digest = ?"
        name: str | None = self.db.value(query, token.digest)
        return name

    def members(self) -> dict[str, str]:
        """Each name with its token's digest, which tells a node from a later one of that name."""
        return dict(map(tuple, self.db.rows("SELECT name, token_digest FROM nodes")))

    def remove(self, name: str) -> bool:
        return bool(self.db.rows("DELETE FROM nodes WHERE name = ? RETURNING name", name))

    def leave(self, token: Secret) -> None:
        """By its token, so that a later node of the same name stays."""
        query = "DELETE FROM nodes WHERE token_digest = ? RETURNING name"
        for (name,) in self.db.rows(query, token.digest):
            log.info("node %s left", name)
