"""Who a bearer token stands for."""

from datetime import datetime
from enum import StrEnum

import attrs

from shadowclone_hub.auth.nodes import JoinedNodes
from shadowclone_hub.base.clock import parse_time
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.secret import Secret


class IdentityKind(StrEnum):
    """Who holds a token: an approved client, a joined node, or a program on the hub's machine."""

    CLIENT = "client"
    NODE = "node"
    LOCAL = "local"


@attrs.frozen
class Identity:
    """The caller that a valid token stands for."""

    kind: IdentityKind
    name: str
    grant_id: str | None = None
    last_used_at: datetime | None = None
    # Set only for a pool's member, whose token reaches that one node (rule 11).
    confined_to: str | None = None

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


@attrs.frozen
class Callers:
    """Looks up bearer tokens of every kind."""

    db: Database
    nodes: JoinedNodes

    def identify(self, token: Secret, issuer: str, at: datetime) -> Identity | None:
        """Return the caller, if the token had not expired `at` that time and is not revoked."""
        return self._client(token, issuer, at) or self._node(token) or self.local(token, at)

    def local(self, token: Secret, at: datetime) -> Identity | None:
        """Return the caller, if the token is a local program's and had not expired `at` then."""
        query = "SELECT 1 FROM local_tokens WHERE digest = ? AND expires_at > ?"
        found = self.db.value(query, token.digest, at)
        return Identity(IdentityKind.LOCAL, "program") if found else None

    def _client(self, token: Secret, issuer: str, at: datetime) -> Identity | None:
        for name, client_id, grant_id, last_used_at in self.db.rows(
            "SELECT clients.name, clients.id, grants.id, grants.last_used_at FROM tokens"
            " JOIN grants ON grants.id = tokens.grant_id"
            " JOIN clients ON clients.id = grants.client_id"
            " WHERE tokens.digest = ? AND tokens.kind = 'access' AND tokens.expires_at > ?"
            " AND grants.ended IS NULL AND grants.issuer = ?",
            token.digest,
            at,
            issuer,
        ):
            label = f"{name} ({client_id})"
            return Identity(IdentityKind.CLIENT, label, grant_id, parse_time(last_used_at))
        return None

    def _node(self, token: Secret) -> Identity | None:
        node = self.nodes.find(token)
        if node is None:
            return None
        membership = token.digest if node.pool else None
        return Identity(IdentityKind.NODE, node.name, confined_to=membership)
