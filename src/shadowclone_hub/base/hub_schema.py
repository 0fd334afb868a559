"""The migrations of `hub.db`, in order. A released one never changes; add another."""

from shadowclone_hub.base.database import Database
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home

HUB_MIGRATIONS = (
    """
    CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE pairing_codes (
        digest TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        expires_at TEXT NOT NULL,
        used INTEGER NOT NULL DEFAULT 0,
        wrong_tries INTEGER NOT NULL DEFAULT 0,
        last_tried_from TEXT
    );
    CREATE TABLE wrong_tries (source TEXT NOT NULL, at TEXT NOT NULL);
    CREATE INDEX wrong_tries_by_source ON wrong_tries (source, at);
    CREATE TABLE clients (
        id TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        redirect_uris JSON TEXT NOT NULL,
        secret_digest TEXT,
        source TEXT NOT NULL,
        registered_at TEXT NOT NULL,
        approved_at TEXT
    );
    CREATE INDEX unapproved_clients ON clients (source) WHERE approved_at IS NULL;
    CREATE TABLE grants (
        id TEXT PRIMARY KEY,
        client_id TEXT NOT NULL REFERENCES clients,
        issuer TEXT NOT NULL,
        redirect_uri TEXT NOT NULL,
        challenge TEXT NOT NULL,
        approved_at TEXT NOT NULL,
        expires_at TEXT NOT NULL,
        last_used_at TEXT,
        ended TEXT
    );
    CREATE INDEX grants_by_client ON grants (client_id);
    CREATE TABLE consents (
        digest TEXT PRIMARY KEY,
        client_id TEXT NOT NULL REFERENCES clients ON DELETE CASCADE,
        request JSON TEXT NOT NULL,
        source TEXT NOT NULL,
        expires_at TEXT NOT NULL,
        approved_at TEXT,
        code_digest TEXT,
        grant_id TEXT
    );
    CREATE INDEX consents_by_client ON consents (client_id);
    CREATE INDEX open_consents ON consents (source) WHERE approved_at IS NULL;
    CREATE TABLE tokens (
        digest TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        grant_id TEXT NOT NULL REFERENCES grants,
        expires_at TEXT NOT NULL,
        spent INTEGER NOT NULL
    );
    CREATE INDEX tokens_by_grant ON tokens (grant_id);
    CREATE TABLE local_tokens (digest TEXT PRIMARY KEY, expires_at TEXT NOT NULL);
    CREATE TABLE nodes (
        name TEXT PRIMARY KEY,
        token_digest TEXT NOT NULL UNIQUE,
        joined_at TEXT NOT NULL
    );
    CREATE TABLE view_nodes (
        name TEXT PRIMARY KEY,
        membership TEXT NOT NULL,
        status JSON TEXT,
        online INTEGER NOT NULL,
        last_seen TEXT,
        absence_reported INTEGER NOT NULL
    );
    CREATE TABLE view_clones (
        node TEXT NOT NULL,
        id TEXT NOT NULL,
        summary JSON TEXT NOT NULL,
        PRIMARY KEY (node, id)
    );
    CREATE TABLE routes (key TEXT PRIMARY KEY, node TEXT NOT NULL, at TEXT NOT NULL);
    CREATE INDEX routes_by_age ON routes (at);
    CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        kind TEXT NOT NULL,
        facts JSON TEXT NOT NULL,
        at TEXT NOT NULL
    );
    """,
    """
    ALTER TABLE consents ADD COLUMN denied INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE consents ADD COLUMN wrong_guesses JSON TEXT NOT NULL DEFAULT '[]';
    CREATE TABLE tickets (
        id TEXT PRIMARY KEY,
        request TEXT NOT NULL,
        source JSON TEXT NOT NULL,
        target TEXT NOT NULL,
        open INTEGER NOT NULL,
        issued_at TEXT NOT NULL,
        used_at TEXT NOT NULL
    );
    CREATE INDEX tickets_by_request ON tickets (request);
    """,
    """
    ALTER TABLE view_nodes ADD COLUMN refused_protocol INTEGER;
    ALTER TABLE view_nodes ADD COLUMN owed_pauses JSON TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE grants ADD COLUMN end_told INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE grants ADD COLUMN stuck_told INTEGER NOT NULL DEFAULT 0;
    UPDATE grants SET end_told = 1
        WHERE ended IS NOT NULL OR expires_at <= strftime('%Y-%m-%dT%H:%M:%fZ');
    ALTER TABLE nodes ADD COLUMN pool TEXT;
    CREATE TABLE pools (
        name TEXT PRIMARY KEY,
        size INTEGER NOT NULL,
        secret_digest TEXT NOT NULL UNIQUE
    );
    CREATE TABLE pool_codes (
        name TEXT PRIMARY KEY,
        pool TEXT NOT NULL,
        digest TEXT NOT NULL,
        expires_at TEXT NOT NULL
    );
    CREATE TABLE preview_passes (
        digest TEXT PRIMARY KEY,
        is_cookie INTEGER NOT NULL,
        node TEXT NOT NULL,
        clone_id TEXT NOT NULL,
        preview_id TEXT NOT NULL,
        grant_id TEXT,
        membership TEXT,
        expires_at TEXT NOT NULL
    );
    """,
)


def open_hub_database(home: Home) -> Database:
    """Open and migrate `hub.db`, unless this machine is a joined node."""
    if home.link_file.exists():
        raise OwnerError(
            "This machine is a joined node, and this command belongs to the hub. Run it on the "
            "hub's machine, or run `shadowclone-hub leave` to make a hub here."
        )
    home.create()
    return Database(home.hub_database, HUB_MIGRATIONS)
