"""The migrations of `clones.db`, in order. A released one never changes; add another."""

from shadowclone_hub.base import upgrade
from shadowclone_hub.base.database import BUSY_SECONDS, Database
from shadowclone_hub.base.errors import UpgradeDue
from shadowclone_hub.base.home import Home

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
    """
    ALTER TABLE clones ADD kind TEXT NOT NULL DEFAULT 'change';
    ALTER TABLE clones ADD effort TEXT;
    ALTER TABLE clones ADD source JSON TEXT;
    ALTER TABLE clones ADD topic JSON TEXT;
    ALTER TABLE clones ADD from_fork INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE clones ADD race TEXT;
    ALTER TABLE clones ADD rank INTEGER;
    ALTER TABLE clones ADD hold TEXT;
    ALTER TABLE clones ADD began INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE clones ADD old_runner INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE clones ADD resume_at TEXT;
    ALTER TABLE clones ADD resumes INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE clones ADD following JSON TEXT;
    ALTER TABLE clones ADD archived INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE clones ADD switch JSON TEXT;
    ALTER TABLE clones ADD remark TEXT;
    ALTER TABLE clones ADD progress JSON TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE clones ADD reports JSON TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE clones ADD inherited TEXT;
    ALTER TABLE clones ADD recap_due INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE clones ADD once JSON TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE clones ADD new_bytes INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE clones ADD own JSON TEXT;
    ALTER TABLE clones ADD check_mark TEXT;
    ALTER TABLE clones ADD turn_start TEXT;
    ALTER TABLE clones ADD changes JSON TEXT;
    ALTER TABLE clones ADD behind INTEGER;
    ALTER TABLE clones ADD merged INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE clones ADD published TEXT;
    ALTER TABLE clones ADD news_seen JSON TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE clones ADD merged_head TEXT;
    UPDATE clones SET old_runner = 1 WHERE state IN ('working', 'waiting');
    CREATE INDEX clones_by_race ON clones (race) WHERE race NOT NULL;
    CREATE INDEX held_clones ON clones (hold) WHERE hold NOT NULL;
    CREATE INDEX resuming_clones ON clones (resume_at) WHERE resume_at NOT NULL;
    CREATE INDEX followed_clones ON clones (id) WHERE following NOT NULL;
    CREATE INDEX absorbing_requests ON requests (at) WHERE absorbs;
    ALTER TABLE requests ADD caveat TEXT;
    ALTER TABLE messages ADD images JSON TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE questions ADD fingerprint TEXT;
    CREATE TABLE attachments (
        clone_id TEXT NOT NULL REFERENCES clones ON DELETE CASCADE,
        name TEXT NOT NULL,
        folder TEXT NOT NULL,
        size INTEGER NOT NULL,
        spans JSON TEXT NOT NULL,
        PRIMARY KEY (clone_id, name)
    );
    CREATE TABLE quota (agent TEXT PRIMARY KEY, used_percent REAL NOT NULL, resets_at TEXT);
    """,
    """
    UPDATE clones SET hold = NULL WHERE state != 'stopped';
    UPDATE clones SET state = iif(hold = 'parked', 'waiting', 'queued') WHERE hold NOT NULL;
    UPDATE clones SET reason = NULL WHERE state = 'queued' AND hold IS NULL;
    ALTER TABLE clones ADD job JSON TEXT NOT NULL DEFAULT '{"job": "TakeTurns"}';
    ALTER TABLE clones ADD pending_settings JSON TEXT NOT NULL DEFAULT '{}';
    UPDATE clones SET pending_settings = switch WHERE switch NOT NULL;
    ALTER TABLE clones ADD warnings JSON TEXT NOT NULL DEFAULT '[]';
    UPDATE clones SET warnings = json_array(json_object('code', 'other', 'text', remark))
        WHERE remark NOT NULL;
    ALTER TABLE clones ADD lasting JSON TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE clones ADD ledger JSON TEXT NOT NULL DEFAULT '{}';
    UPDATE clones SET ledger = json_object(
        'branch', branch, 'saved', saved, 'offered', json(offered),
        'own', json(own)
    );
    ALTER TABLE clones ADD origin_branch JSON TEXT;
    ALTER TABLE clones ADD ci JSON TEXT;
    ALTER TABLE clones ADD not_secret JSON TEXT;
    ALTER TABLE clones ADD private_files JSON TEXT NOT NULL DEFAULT '{}';
    ALTER TABLE clones RENAME check_mark TO checkpoint;
    ALTER TABLE clones RENAME workspace TO layout;
    ALTER TABLE clones RENAME conversation TO session;
    ALTER TABLE requests RENAME caveat TO warning;
    ALTER TABLE messages ADD turn INTEGER;
    ALTER TABLE messages ADD said TEXT;
    ALTER TABLE questions ADD multiple INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE questions ADD host TEXT;
    ALTER TABLE questions ADD command TEXT;
    ALTER TABLE questions ADD by_proxy INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE questions ADD after_turn INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE questions ADD note TEXT;
    CREATE TABLE turns (
        clone_id TEXT NOT NULL REFERENCES clones ON DELETE CASCADE,
        number INTEGER NOT NULL,
        agent TEXT NOT NULL,
        began_at TEXT,
        ended_at TEXT,
        start_commit TEXT,
        end_commit TEXT,
        exchanges JSON TEXT NOT NULL DEFAULT '[]',
        approved_plan TEXT,
        last_check JSON TEXT,
        check_command TEXT,
        end_check JSON TEXT,
        findings JSON TEXT,
        finished_report TEXT,
        report TEXT,
        usage JSON TEXT,
        follows INTEGER,
        undone INTEGER NOT NULL DEFAULT 0,
        at_start JSON TEXT,
        at_end JSON TEXT,
        PRIMARY KEY (clone_id, number)
    );
    INSERT INTO turns (clone_id, number, agent, report)
        SELECT clones.id, earlier.key + 1, json_extract(agent, '$.name'), earlier.value
        FROM clones, json_each(reports) AS earlier
        WHERE earlier.key + 1 < json_array_length(reports) OR earlier.value IS NOT report;
    INSERT INTO turns (clone_id, number, agent, start_commit, end_commit, last_check, report)
        SELECT id, 1 + (SELECT count(*) FROM turns WHERE clone_id = clones.id),
            json_extract(agent, '$.name'), turn_start, saved, last_check, report
        FROM clones WHERE coalesce(turn_start, session, last_check, report) NOT NULL;
    UPDATE turns SET check_command = (
        SELECT json_extract(repository, '$.check') FROM clones WHERE id = clone_id
    ) WHERE last_check NOT NULL;
    ALTER TABLE clones ADD last_run JSON TEXT;
    ALTER TABLE clones ADD last_run_on TEXT;
    ALTER TABLE clones ADD retouched_tests JSON TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE clones ADD answer_failed INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE clones ADD turn_failed INTEGER NOT NULL DEFAULT 0;
    UPDATE clones SET turn_failed = 1 WHERE state = 'failed' AND kind = 'change'
        AND json_extract(last_check, '$.passed') IS NOT 0;
    UPDATE turns SET (end_commit, at_end) = (
        SELECT coalesce(saved, json_extract(base, '$.commit')), json_object(
            'state', state, 'turn_failed', json(iif(turn_failed, 'true', 'false')), 'kind', kind,
            'agent', turns.agent, 'model', model, 'effort', effort, 'base', json(base),
            'lasting', json_array(), 'retouched_tests', json_array(), 'rewrites', 0,
            'first_turn', 1, 'session', session, 'recap_due', json(iif(recap_due, 'true', 'false'))
        ) FROM clones WHERE id = clone_id
    ) WHERE clone_id IN (SELECT id FROM clones WHERE state NOT IN ('queued', 'working'))
        AND (clone_id, number) IN (SELECT clone_id, max(number) FROM turns GROUP BY clone_id);
    ALTER TABLE clones DROP old_runner;
    ALTER TABLE clones DROP rescues;
    ALTER TABLE clones DROP switch;
    ALTER TABLE clones DROP remark;
    ALTER TABLE clones DROP branch;
    ALTER TABLE clones DROP saved;
    ALTER TABLE clones DROP offered;
    ALTER TABLE clones DROP new_files;
    ALTER TABLE clones DROP new_bytes;
    ALTER TABLE clones DROP own;
    ALTER TABLE clones DROP reports;
    ALTER TABLE clones DROP report;
    ALTER TABLE clones DROP turn_start;
    ALTER TABLE clones DROP last_check;
    ALTER TABLE clones ADD merged_at TEXT;
    ALTER TABLE clones ADD mergeable INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE clones ADD taken_in JSON TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE clones ADD merge JSON TEXT;
    ALTER TABLE clones ADD has_secrets INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX listed_clones ON clones (state) WHERE NOT archived;
    CREATE INDEX clones_in_reported_order
        ON clones (state IN ('queued', 'working', 'waiting') DESC, archived, updated_at DESC);
    CREATE TABLE previews (
        clone_id TEXT PRIMARY KEY REFERENCES clones ON DELETE CASCADE,
        id TEXT NOT NULL,
        supervisor TEXT NOT NULL,
        asked_at TEXT NOT NULL,
        state TEXT NOT NULL,
        command TEXT NOT NULL,
        services JSON TEXT NOT NULL,
        confined INTEGER NOT NULL,
        reason TEXT,
        port INTEGER NOT NULL,
        output TEXT NOT NULL
    );
    CREATE INDEX previews_by_state ON previews (state);
    ALTER TABLE clones ADD schedule TEXT;
    ALTER TABLE clones ADD plan JSON TEXT;
    CREATE INDEX clones_to_publish ON clones (state) WHERE plan NOT NULL;
    CREATE TABLE costs (at TEXT NOT NULL, usd REAL NOT NULL);
    CREATE INDEX costs_by_age ON costs (at);
    CREATE TABLE schedules (
        id TEXT PRIMARY KEY,
        start JSON TEXT NOT NULL,
        repository TEXT NOT NULL,
        title TEXT NOT NULL,
        expression TEXT NOT NULL,
        timezone TEXT NOT NULL,
        maker TEXT NOT NULL,
        counted_from TEXT NOT NULL,
        next_at TEXT NOT NULL,
        last_clones JSON TEXT NOT NULL,
        paused TEXT,
        held_up TEXT,
        reason TEXT,
        failed_at TEXT,
        ended_at TEXT
    );
    CREATE TABLE firings (
        schedule_id TEXT NOT NULL REFERENCES schedules ON DELETE CASCADE,
        due_at TEXT NOT NULL,
        UNIQUE (schedule_id, due_at)
    );
    ALTER TABLE requests RENAME TO earlier_requests;
    CREATE TABLE requests (
        id TEXT PRIMARY KEY,
        fingerprint TEXT NOT NULL,
        clone_id TEXT REFERENCES clones ON DELETE CASCADE,
        schedule_id TEXT REFERENCES schedules ON DELETE CASCADE,
        caller TEXT NOT NULL,
        at TEXT NOT NULL,
        absorbs INTEGER NOT NULL,
        warning TEXT,
        attached TEXT,
        base_commit TEXT,
        after_turn INTEGER
    );
    INSERT INTO requests (id, fingerprint, clone_id, caller, at, absorbs, warning)
        SELECT id, fingerprint, clone_id, caller, at, absorbs, warning FROM earlier_requests;
    DROP TABLE earlier_requests;
    CREATE INDEX requests_by_fingerprint ON requests (fingerprint);
    CREATE INDEX requests_by_clone ON requests (clone_id);
    ALTER TABLE attachments ADD again JSON TEXT NOT NULL DEFAULT '[]';
    CREATE TABLE confirm_key (key BLOB NOT NULL);
    INSERT INTO confirm_key VALUES (randomblob(32));
    """,
)


def open_clones_database(
    home: Home, busy_seconds: float = BUSY_SECONDS, *, may_migrate: bool = True
) -> Database:
    """Open `clones.db`. An earlier format is migrated if nothing runs, and else refused."""
    db = open_unmigrated(home, busy_seconds)
    if not db.is_migrated:
        if not may_migrate:
            raise UpgradeDue(f"{db.path} has an earlier release's format.")
        upgrade.migrate_if_idle(home, db)
    return db


def open_unmigrated(home: Home, busy_seconds: float = BUSY_SECONDS) -> Database:
    """Open `clones.db` in whichever format it has, which only an upgrade can work with."""
    home.create()
    return Database(home.clones_database, CLONES_MIGRATIONS, busy_seconds, migrate=False)


def confirm_key(clones: Database) -> bytes:
    """Return the key that signs confirmations. It is made in advance, so a full disk has one."""
    return bytes(clones.value("SELECT key FROM confirm_key"))
