"""The migrations of `clones.db`, in order. A released one never changes; add another.

They only add, because a runner of the last release may still be writing.
"""

from shadowclone_hub.base.database import BUSY_SECONDS, Database
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import HUB_MIGRATIONS, open_hub_database

__all__ = ["CLONES_MIGRATIONS", "HUB_MIGRATIONS", "open_clones_database", "open_hub_database"]

CLONES_MIGRATIONS = (
    """
    CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE repositories (key TEXT PRIMARY KEY, spec JSON TEXT NOT NULL);
    CREATE TABLE agents (name TEXT PRIMARY KEY, spec JSON TEXT NOT NULL);
    CREATE TABLE clones (
        id TEXT PRIMARY KEY,
        repository JSON TEXT NOT NULL,
        agent JSON TEXT NOT NULL,
        model TEXT,
        title TEXT NOT NULL,
        task TEXT NOT NULL,
        base JSON TEXT NOT NULL,
        created_at TEXT NOT NULL,
        updated_at TEXT NOT NULL,
        state TEXT NOT NULL,
        reason TEXT,
        ending TEXT,
        wake INTEGER NOT NULL,
        rescues INTEGER NOT NULL,
        activity TEXT,
        report TEXT,
        usage JSON TEXT,
        meter JSON TEXT NOT NULL,
        last_check JSON TEXT,
        conversation TEXT,
        always JSON TEXT NOT NULL,
        workspace JSON TEXT,
        set_up INTEGER NOT NULL,
        branch TEXT,
        saved TEXT,
        offered JSON TEXT NOT NULL,
        new_files INTEGER NOT NULL,
        unsaved TEXT,
        pull_request TEXT,
        revision INTEGER NOT NULL
    );
    CREATE INDEX clones_by_state ON clones (state, updated_at);
    CREATE INDEX clones_by_age ON clones (created_at);
    CREATE TABLE messages (
        id TEXT PRIMARY KEY,
        clone_id TEXT NOT NULL REFERENCES clones ON DELETE CASCADE,
        text TEXT NOT NULL,
        caller TEXT,
        delivery TEXT NOT NULL
    );
    CREATE INDEX messages_by_clone ON messages (clone_id, delivery);
    CREATE TABLE questions (
        id TEXT NOT NULL,
        clone_id TEXT NOT NULL REFERENCES clones ON DELETE CASCADE,
        kind TEXT NOT NULL,
        text TEXT NOT NULL,
        options JSON TEXT NOT NULL,
        answer TEXT,
        caller TEXT,
        PRIMARY KEY (clone_id, id)
    );
    CREATE TABLE requests (
        id TEXT PRIMARY KEY,
        fingerprint TEXT NOT NULL,
        clone_id TEXT NOT NULL REFERENCES clones ON DELETE CASCADE,
        caller TEXT NOT NULL,
        at TEXT NOT NULL,
        absorbs INTEGER NOT NULL
    );
    CREATE INDEX requests_by_fingerprint ON requests (fingerprint);
    CREATE INDEX requests_by_clone ON requests (clone_id);
    CREATE TABLE routes (key TEXT PRIMARY KEY, node TEXT NOT NULL, at TEXT NOT NULL);
    CREATE INDEX routes_by_age ON routes (at);
    """,
)


def open_clones_database(home: Home, busy_seconds: float = BUSY_SECONDS) -> Database:
    home.create()
    return Database(home.clones_database, CLONES_MIGRATIONS, busy_seconds)
