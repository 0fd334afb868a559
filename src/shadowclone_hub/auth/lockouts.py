"""Telling the owner, once, of what shuts one of their clients out while they do not look.

Only a grant that was approved and then used counts, so no stranger can cause a push.
"""

import logging
from datetime import datetime, timedelta

import attrs

from shadowclone_hub.auth.grants import Grant, Grants, Reason
from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.outbox import Event, EventKind, Outbox
from shadowclone_hub.base.secret import Secret

log = logging.getLogger(__name__)

LOOK_SECONDS = 30
# A sound client refreshes right after its first 401.
_TIME_TO_REFRESH = timedelta(minutes=1)
# Revoking is the owner's own doing, and a token that comes twice has a push of its own.
_CAUSES = {
    Reason.EXPIRED: "it has not refreshed its tokens for 30 days or more",
    Reason.ISSUER_CHANGED: "the hub's address has changed",
    Reason.RESTORED: "a backup was restored",
}
# The grant whose newest access token this is, if that has expired: no refresh has followed it.
_NOT_REFRESHED = (
    "SELECT grant_id FROM tokens AS sent WHERE digest = ? AND kind = 'access' AND expires_at <= ?"
    " AND rowid ="
    " (SELECT max(rowid) FROM tokens WHERE grant_id = sent.grant_id AND kind = 'access')"
)


@attrs.frozen
class _Refused:
    """How an expired token has kept coming."""

    first_at: datetime
    times: int


@attrs.frozen
class Lockouts:
    """Notices grants that have ended, and clients that never refresh."""

    db: Database
    clock: Clock
    grants: Grants
    _refused: dict[str, _Refused] = attrs.field(factory=dict, init=False)  # by the token's digest

    def note_refused(self, token: Secret) -> None:
        """Count a token that opened nothing. This only reads, whoever sent it."""
        now = self.clock()
        if self.db.value(_NOT_REFRESHED, token.digest, now):
            earlier = self._refused.get(token.digest, _Refused(now, 0))
            self._refused[token.digest] = _Refused(min(earlier.first_at, now), earlier.times + 1)

    def look(self) -> None:
        """Queue a push for each lock-out that is new. It blocks."""
        now = self.clock()
        issuer = self.grants.settings.read().issuer
        stuck = self._stuck_grants(now)
        used = "SELECT * FROM grants WHERE last_used_at IS NOT NULL AND NOT end_told"
        for grant in self.db.all(Grant, used):
            if reason := grant.why_dead(issuer, now):
                self._tell_of_end(grant, reason, issuer)
            elif grant.id in stuck and not grant.stuck_told:
                with self.db.transaction():
                    self.db.run("UPDATE grants SET stuck_told = 1 WHERE id = ?", grant.id)
                    self._tell(EventKind.NEVER_REFRESHES, grant, "it never refreshes its token")

    def _stuck_grants(self, now: datetime) -> set[str]:
        stuck = set()
        for digest, refused in self._refused.copy().items():
            grant_id = self.db.value(_NOT_REFRESHED, digest, now)
            if grant_id is None:
                self._refused.pop(digest, None)
            elif refused.times > 1 and now - refused.first_at >= _TIME_TO_REFRESH:
                stuck.add(grant_id)
        return stuck

    def _tell_of_end(self, grant: Grant, reason: Reason, issuer: str) -> None:
        """Say nothing if the owner has signed that app in again, perhaps as a new client."""
        with self.db.transaction():
            self.db.run("UPDATE grants SET end_told = 1 WHERE id = ?", grant.id)
            query = "SELECT * FROM grants WHERE client_id = ? AND last_used_at IS NOT NULL"
            its_grants = self.db.all(Grant, query, grant.client_id)
            has_another = any(not each.why_dead(issuer, self.clock()) for each in its_grants)
            is_replaced = has_another or self.grants.is_signed_in_at(grant.redirect_uri)
            if reason in _CAUSES and not is_replaced:
                self._tell(EventKind.GRANT_ENDED, grant, _CAUSES[reason])

    def _tell(self, kind: EventKind, grant: Grant, cause: str) -> None:
        name = self.db.value("SELECT name FROM clients WHERE id = ?", grant.client_id)
        facts = {"client": name, "client_id": grant.client_id, "cause": cause}
        Outbox(self.db).add(Event(kind, facts, self.clock()))
        log.warning("client %s (%s) is shut out: %s. Pair it again.", name, grant.client_id, cause)
