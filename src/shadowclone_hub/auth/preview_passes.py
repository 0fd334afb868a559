"""Who may open a preview: a ticket that works once, and the cookie that it is traded for."""

from datetime import datetime, timedelta

import attrs

from shadowclone_hub.auth.callers import Identity, IdentityKind
from shadowclone_hub.auth.grants import Grant
from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.secret import Secret

TICKET_LIFETIME = timedelta(minutes=10)
# A cookie opens one preview only, which nearly always ends long before this.
COOKIE_LIFETIME = timedelta(hours=24)
MOST_TICKETS = 200  # unspent ones. The oldest gives way.


@attrs.frozen(kw_only=True)
class PreviewPass:
    """A ticket or a cookie for one preview. It lasts only while whoever asked has access."""

    digest: str
    is_cookie: bool = False
    node: str
    clone_id: str
    preview_id: str
    grant_id: str | None  # if a client asked
    membership: str | None  # if a joined node did
    expires_at: datetime


@attrs.frozen
class PreviewPasses:
    """The table of tickets and cookies."""

    db: Database
    clock: Clock

    def issue(
        self, caller: Identity, node: str, clone_id: str, preview_id: str
    ) -> tuple[Secret, datetime]:
        """Make a ticket, and return it with the time at which it expires."""
        ticket = Secret.mint()
        membership = None
        if caller.kind == IdentityKind.NODE:
            sql = "SELECT token_digest FROM nodes WHERE name = ?"
            membership = self.db.value(sql, caller.name) or "removed"
        issued = PreviewPass(
            digest=ticket.digest,
            node=node,
            clone_id=clone_id,
            preview_id=preview_id,
            grant_id=caller.grant_id,
            membership=membership,
            expires_at=self.clock() + TICKET_LIFETIME,
        )
        with self.db.transaction():
            self.db.insert("preview_passes", issued)
            self.db.run(
                "DELETE FROM preview_passes WHERE rowid IN (SELECT rowid FROM preview_passes"
                " WHERE NOT is_cookie ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                MOST_TICKETS,
            )
        return ticket, issued.expires_at

    def find(self, secret: Secret, issuer: str, *, is_cookie: bool) -> PreviewPass | None:
        """Return the pass of a ticket or a cookie, if it is valid now. This only reads."""
        sql = "SELECT * FROM preview_passes WHERE digest = ? AND is_cookie = ? AND expires_at > ?"
        found = self.db.one(PreviewPass, sql, secret.digest, is_cookie, self.clock())
        return found if found and self._asker_has_access(found, issuer) else None

    def redeem(self, ticket: Secret, issuer: str, earlier: list[Secret]) -> Secret | None:
        """Spend a ticket for a cookie, which ends the browser's `earlier` ones. None if invalid."""
        with self.db.transaction():
            if self.find(ticket, issuer, is_cookie=False) is None:
                return None
            for each in earlier:
                self.db.run(
                    "DELETE FROM preview_passes WHERE digest = ? AND is_cookie", each.digest
                )
            cookie = Secret.mint()
            self.db.run(
                "UPDATE preview_passes SET digest = ?, is_cookie = 1, expires_at = ?"
                " WHERE digest = ?",
                cookie.digest,
                self.clock() + COOKIE_LIFETIME,
                ticket.digest,
            )
            return cookie

    def prune(self) -> None:
        """Delete those that have expired."""
        self.db.run("DELETE FROM preview_passes WHERE expires_at <= ?", self.clock())

    def _asker_has_access(self, found: PreviewPass, issuer: str) -> bool:
        if found.grant_id:
            grant = self.db.one(Grant, "SELECT * FROM grants WHERE id = ?", found.grant_id)
            return grant is not None and grant.why_dead(issuer, self.clock()) is None
        sql = "SELECT 1 FROM nodes WHERE token_digest = ?"
        return found.membership is None or bool(self.db.value(sql, found.membership))
