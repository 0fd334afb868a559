"""A grant is one approval, with the authorization code and all the tokens that come of it."""

import base64
import hashlib
import logging
import secrets
from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum

import attrs

from shadowclone_hub.auth import redirects
from shadowclone_hub.auth.clients import Client
from shadowclone_hub.auth.errors import Denial
from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.outbox import Event, EventKind, Outbox
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.settings import HubSettings, Settings

log = logging.getLogger(__name__)

CODE_LIFETIME = timedelta(minutes=5)
REFRESH_LIFETIME = timedelta(days=30)
# A call that is under way has its access token looked up again, even after that has expired.
_LONGER_THAN_ANY_CALL = timedelta(minutes=5)
REUSE_ADVICE = (
    "Either it leaked, or the client sent it again, as the Claude app is reported to. Pair again. "
    "A higher access-token-minutes makes refreshes rarer, and agents on a node can use "
    "`shadowclone-hub mcp`, which needs no sign-in."
)


class TokenKind(StrEnum):
    """What a stored secret of a grant is good for."""

    CODE = "code"
    ACCESS = "access"
    REFRESH = "refresh"


class Reason(StrEnum):
    """Why a grant gives no access any more."""

    REVOKED = "revoked"
    TOKEN_REUSED = "token reused"
    EXPIRED = "expired"
    ISSUER_CHANGED = "issuer changed"
    RESTORED = "backup restored"


@attrs.frozen
class Grant:
    """One approval of a client by the owner."""

    id: str
    client_id: str
    issuer: str
    redirect_uri: str
    challenge: str
    approved_at: datetime
    expires_at: datetime
    last_used_at: datetime | None = None
    ended: Reason | None = None
    end_told: bool = False  # these two keep `Lockouts` from pushing twice
    stuck_told: bool = False

    def why_dead(self, issuer: str, now: datetime) -> Reason | None:
        """Return why this grant gives no access, or None while it does."""
        if self.ended:
            return self.ended
        if self.expires_at <= now:
            return Reason.EXPIRED
        return Reason.ISSUER_CHANGED if self.issuer != issuer else None


@attrs.frozen
class _Token:
    digest: str
    kind: TokenKind
    grant_id: str
    expires_at: datetime
    spent: bool = False


@attrs.frozen
class Tokens:
    """A new pair of tokens, and how long the access token lasts."""

    access: Secret
    refresh: Secret
    lifetime: timedelta


@attrs.frozen
class Grants:
    """Opens and ends grants, and issues their codes and tokens."""

    db: Database
    clock: Clock
    settings: Settings[HubSettings]

    def open(self, client: Client, redirect_uri: str, challenge: str) -> Grant:
        """Record that the owner approved a client. The grant has no code or token yet."""
        now = self.clock()
        issuer = self.settings.read().issuer
        grant = Grant(secrets.token_hex(8), client.id, issuer, redirect_uri, challenge, now, now)
        self.db.insert("grants", grant)
        self.db.run("UPDATE clients SET approved_at = ? WHERE id = ?", now, client.id)
        return grant

    def issue_code(self, grant_id: str) -> Secret | None:
        """Make one more authorization code for a grant, or None once one has been traded."""
        unused = "SELECT 1 FROM grants WHERE id = ? AND last_used_at IS NULL AND ended IS NULL"
        if not self.db.value(unused, grant_id):
            return None
        return self._mint(TokenKind.CODE, grant_id, CODE_LIFETIME)

    def knows(self, secret: Secret) -> bool:
        """Tell whether a code or token is stored.

        This only reads, so that a made-up token costs neither a thread nor the write lock.
        """
        return bool(self.db.value("SELECT 1 FROM tokens WHERE digest = ?", secret.digest))

    def exchange(
        self, code: Secret, client: Client, verifier: Secret, redirect_uri: str | None
    ) -> Tokens | Denial:
        """Trade an authorization code for tokens, if the PKCE verifier and the redirect match."""
        with self.db.transaction():
            grant = self._present(code, TokenKind.CODE, client)
            if grant is None or not _proves(verifier, grant):
                return Denial.INVALID_GRANT
            if redirect_uri is not None and not redirects.are_equal(
                redirect_uri, grant.redirect_uri
            ):
                return Denial.INVALID_GRANT
            other_codes = "DELETE FROM tokens WHERE grant_id = ? AND digest != ?"
            self.db.run(other_codes, grant.id, code.digest)
            return self._trade(code, grant)

    def refresh(self, token: Secret, client: Client, salt: Secret | None = None) -> Tokens | Denial:
        """Trade a refresh token for new tokens. It works once.

        With a `salt`, the next refresh token follows from that and this one. A client that loses
        the answer can then work it out, and need not send this one again.
        """
        successor = token.derive(salt) if salt else None
        with self.db.transaction():
            grant = self._present(token, TokenKind.REFRESH, client)
            return self._trade(token, grant, successor) if grant else Denial.INVALID_GRANT

    def revoke_token(self, token: Secret, client: Client) -> None:
        """End the grant that a token belongs to, if that is this client's."""
        holder = "id = (SELECT grant_id FROM tokens WHERE digest = ?) AND client_id = ?"
        if self._end(Reason.REVOKED, holder, token.digest, client.id):
            log.info("client %s (%s) signed out", client.name, client.id)

    def revoke_client(self, client: Client) -> None:
        """End every grant of a client."""
        self._end(Reason.REVOKED, "client_id = ?", client.id)

    def end_all(self, reason: Reason) -> None:
        """End every grant, and delete all codes and tokens."""
        self._end(reason, "1")
        self.db.run("DELETE FROM tokens")

    def of(self, client: Client) -> list[Grant]:
        """List a client's grants, oldest first, ended ones included."""
        query = "SELECT * FROM grants WHERE client_id = ? ORDER BY rowid"
        return self.db.all(Grant, query, client.id)

    def is_signed_in_at(self, redirect_uri: str) -> bool:
        """Tell whether a client that returned to this address has tokens that still work."""
        query = "SELECT * FROM grants WHERE redirect_uri = ? AND last_used_at IS NOT NULL"
        issuer = self.settings.read().issuer
        grants = self.db.all(Grant, query, redirect_uri)
        return any(not grant.why_dead(issuer, self.clock()) for grant in grants)

    def note_use(self, times: Mapping[str, datetime]) -> None:
        """Store when each grant, given by its id, was last used."""
        with self.db.transaction():
            for grant_id, time in times.items():
                self.db.run("UPDATE grants SET last_used_at = ? WHERE id = ?", time, grant_id)

    def prune(self) -> None:
        """Delete expired access tokens, and all tokens of dead grants.

        Spent codes and refresh tokens stay while their grant lives, to catch a second use. So does
        its newest access token, to know a client that never refreshes.
        """
        now = self.clock()
        self.db.run(
            "DELETE FROM tokens WHERE (kind = 'access' AND expires_at <= ? AND rowid NOT IN"
            " (SELECT max(rowid) FROM tokens WHERE kind = 'access' GROUP BY grant_id))"
            " OR grant_id IN"
            " (SELECT id FROM grants WHERE ended IS NOT NULL OR expires_at <= ?)",
            now - _LONGER_THAN_ANY_CALL,
            now,
        )

    def _present(self, secret: Secret, kind: TokenKind, client: Client) -> Grant | None:
        """Return the live grant of an unused token.

        A second use means that the token leaked, so its grant ends.
        """
        query = "SELECT * FROM tokens WHERE digest = ? AND kind = ?"
        token = self.db.one(_Token, query, secret.digest, kind)
        if token is None:
            return None
        [grant] = self.db.all(Grant, "SELECT * FROM grants WHERE id = ?", token.grant_id)
        if token.spent:
            self._end_for_reuse(grant, kind)
            return None
        now = self.clock()
        dead = token.expires_at <= now or grant.why_dead(self.settings.read().issuer, now)
        return None if dead or grant.client_id != client.id else grant

    def _trade(self, spent: Secret, grant: Grant, successor: Secret | None = None) -> Tokens:
        """Spend a code or a refresh token, and issue the next pair of tokens."""
        lifetime = timedelta(minutes=self.settings.read().access_token_minutes)
        self.db.run("UPDATE tokens SET spent = 1 WHERE digest = ?", spent.digest)
        self.note_use({grant.id: self.clock()})
        access = self._mint(TokenKind.ACCESS, grant.id, lifetime)
        refresh = self._mint(TokenKind.REFRESH, grant.id, REFRESH_LIFETIME, successor)
        return Tokens(access, refresh, lifetime)

    def _mint(
        self, kind: TokenKind, grant_id: str, lifetime: timedelta, secret: Secret | None = None
    ) -> Secret:
        """Store a new token, and let its grant live at least as long."""
        secret = secret or Secret.mint()
        end = self.clock() + lifetime
        self.db.insert("tokens", _Token(secret.digest, kind, grant_id, end))
        self.db.run("UPDATE grants SET expires_at = max(expires_at, ?) WHERE id = ?", end, grant_id)
        return secret

    def _end_for_reuse(self, grant: Grant, kind: TokenKind) -> None:
        if not self._end(Reason.TOKEN_REUSED, "id = ?", grant.id):
            return
        name = self.db.value("SELECT name FROM clients WHERE id = ?", grant.client_id)
        facts = {"client": name, "client_id": grant.client_id}
        Outbox(self.db).add(Event(EventKind.TOKEN_REUSED, facts, self.clock()))
        what = "an authorization code" if kind is TokenKind.CODE else "a refresh token"
        log.warning(
            "client %s (%s) lost access: %s was reused. %s",
            name,
            grant.client_id,
            what,
            REUSE_ADVICE,
        )

    def _end(self, reason: Reason, condition: str, *parameters: object) -> bool:
        """End the grants that meet an SQL condition, and tell whether there were any."""
        update = f"UPDATE grants SET ended = ? WHERE ended IS NULL AND {condition} RETURNING id"
        return bool(self.db.rows(update, reason, *parameters))


def _proves(verifier: Secret, grant: Grant) -> bool:
    """Tell whether a verifier matches the grant's challenge, by PKCE with S256 (RFC 7636)."""
    digest = hashlib.sha256(verifier.reveal().encode(errors="replace")).digest()
    challenge = base64.urlsafe_b64encode(digest).rstrip(b"=")
    return bool(verifier.reveal()) and secrets.compare_digest(challenge, grant.challenge.encode())
