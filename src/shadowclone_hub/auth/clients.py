"""Registered clients (RFC 7591). Anyone may register; only a pairing code gives access."""

import secrets
import unicodedata
from collections.abc import Iterable
from datetime import datetime

import attrs

from shadowclone_hub.auth import redirects
from shadowclone_hub.auth.crowding import make_room
from shadowclone_hub.auth.errors import OAuthError
from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.text import one_line

_NAME_LENGTH = 80
# Persian words and some emoji need these between their visible characters.
_JOINERS = "\u200c\u200d"
# Unicode files these under letters and symbols, but they draw nothing.
_BLANKS = "\u115f\u1160\u2800\u3164\uffa0"


@attrs.frozen
class Client:
    """An MCP client that has registered, and may not be approved yet."""

    id: str
    name: str
    redirect_uris: tuple[str, ...]
    secret_digest: str | None
    source: str
    registered_at: datetime
    approved_at: datetime | None = None

    @property
    def redirect_hosts(self) -> list[str]:
        """The places that a sign-in may return to, as the owner is shown them."""
        return list(dict.fromkeys(map(redirects.destination, self.redirect_uris)))


@attrs.frozen
class Clients:
    """The table of registered clients."""

    db: Database
    clock: Clock

    def register(
        self, name: str, redirect_uris: Iterable[str], secret: Secret | None, source: str
    ) -> Client:
        """Store a new client with its usable redirect URIs. Raises `OAuthError` if none is."""
        usable = tuple(dict.fromkeys(filter(redirects.is_usable, redirect_uris)))
        if not usable:
            raise OAuthError(
                "invalid_redirect_uri",
                "redirect_uris needs an https, loopback http or app address, "
                "with no fragment and no user name.",
            )
        client = Client(
            id=secrets.token_hex(8),
            name=_readable(name),
            redirect_uris=usable,
            secret_digest=secret.digest if secret else None,
            source=source,
            registered_at=self.clock(),
        )
        with self.db.transaction():
            make_room(self.db, "clients")
            self.db.insert("clients", client)
        return client

    def find(self, client_id: str) -> Client | None:
        """Return the client with this id, or None."""
        return self.db.one(Client, "SELECT * FROM clients WHERE id = ?", client_id)

    def approved(self) -> list[Client]:
        """List the clients that were ever approved, oldest first."""
        query = "SELECT * FROM clients WHERE approved_at IS NOT NULL ORDER BY approved_at"
        return self.db.all(Client, query)

    def authenticate(self, client_id: str, secret: Secret) -> Client:
        """Return the client, or raise `OAuthError` if it is unknown or its secret is wrong."""
        client = self.find(client_id)
        if client is None:
            raise OAuthError("invalid_client", "The client is unknown. Register again.")
        if client.secret_digest and not secrets.compare_digest(secret.digest, client.secret_digest):
            raise OAuthError("invalid_client", "The client secret is missing or wrong.")
        return client


def _readable(name: str) -> str:
    """Clean a name of direction marks, controls and other characters that do not show."""
    line = one_line("".join(filter(_belongs_in_a_name, name)), _NAME_LENGTH)
    shows = any(unicodedata.category(each)[0] in "LNPS" for each in line)
    return line if shows else "Unnamed client"


def _belongs_in_a_name(character: str) -> bool:
    if character.isspace() or character in _JOINERS:
        return True
    return unicodedata.category(character) not in ("Cc", "Cf", "Cs") and character not in _BLANKS
