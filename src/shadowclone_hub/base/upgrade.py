"""An upgrade drains, and then migrates, so that no program ever meets another release's format.

    order ──▶ wait ──▶ migrate, and queue again
      ▲         │
      └─────────┘ while a runner lives

The order and the note of whom it went to are one transaction, and so is the last step. So a kill
leaves either the old format, which the next upgrade takes up where it was, or the finished new one.

Before the migration, only what every format has is used: a clone's `id`, `state` and `ending`, its
lock, and the arguments of its runner.
"""

import contextlib
import re
import time
import uuid
from collections.abc import Callable, Iterator

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.database import BUSY_SECONDS, Database
from shadowclone_hub.base.errors import UpgradeDue
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import FileLock, is_held
from shadowclone_hub.base.text import choices
from shadowclone_hub.base.work_folder import move_out_of_dot_folder

RUNNER_MODULE = "shadowclone_hub.runner"

_ANY_RELEASES_RUNNER = re.compile(r"shadowclone_hub(\.clones)?\.runner")
_POLL_SECONDS = 0.1
# Longer than a runner gives its save.
_DRAIN_SECONDS = 1800
_FIRST_FORMAT_THAT_PARKS = 2
_FOR_THE_AGENT = (
    "Your work was broken off while the hub was upgraded. Your last command may have half run, so "
    "look at what it left. Then go on with the task."
)
_RESTART = (
    "shadowclone-hub was upgraded, and the earlier release still runs on this home. Run "
    "`shadowclone-hub service`, or restart `serve` or `link`. That saves the clones, upgrades "
    "their records and lets them go on."
)
_UNDER_WAY = "This home is being upgraded, once its clones are saved. Try again in a moment."


def migrate_if_idle(home: Home, db: Database) -> None:
    """Migrate `clones.db` if nothing is running, and else raise `UpgradeDue`."""
    with _alone(home, db, BUSY_SECONDS) as is_due:
        if not is_due:
            return
        if _busy(home):
            raise UpgradeDue(_RESTART)
        _migrate(home, db)


def drain(home: Home, db: Database, tell: Callable[[str], None]) -> None:
    """Have every runner save and leave, then migrate, and queue those clones again. It blocks."""
    if db.is_migrated:
        return
    with _alone(home, db, _DRAIN_SECONDS) as is_due:
        if not is_due:
            return
        require_no_open_clone(home, db)
        deadline = time.monotonic() + _DRAIN_SECONDS
        told: set[str] = set()
        while busy := _busy(home):
            _order_to_leave(db, busy)
            if busy != told:
                tell(f"Upgrading: waiting for {choices(busy)} to be saved, which can take minutes.")
                told = busy
            if time.monotonic() > deadline:
                raise UpgradeDue(
                    f"The upgrade has waited half an hour for {choices(busy)}. End the process "
                    "that has that id among its arguments, and try again. Its workspace is kept."
                )
            time.sleep(_POLL_SECONDS)
        _migrate(home, db)
        tell("Upgraded the records of this home's clones.")


def require_no_open_clone(home: Home, db: Database) -> None:
    """Raise `UpgradeDue` if a terminal holds a working clone's lock in place of a runner."""
    working = {id for (id,) in db.rows("SELECT id FROM clones WHERE state = 'working'")}
    without_runner = working - _runners(home)
    if opened := [id for id in without_runner if is_held(home.clone_lock(id))]:
        raise UpgradeDue(
            f"This home cannot be upgraded while {choices(opened)} is open in a terminal. Quit "
            "that `shadowclone-hub clone open`, and try again."
        )


def stop_unmigrated(home: Home, db: Database, seconds: float) -> tuple[set[str], set[str]] | None:
    """Stop every clone in an earlier format, since `lock --stop-clones` cannot wait for an upgrade.

    Returns the clones that were unfinished, and those that have not left in time. Returns None if
    an upgrade has ended meanwhile.
    """
    with db.transaction():
        if db.is_migrated:
            return None
        db.run("DROP TABLE IF EXISTS drained")
        columns = {name for (name,) in db.rows("SELECT name FROM pragma_table_info('clones')")}
        is_held_back = "hold NOT NULL" if "hold" in columns else "0"
        unfinished = f"state IN ('queued', 'working', 'waiting') OR {is_held_back}"
        ids = {id for (id,) in db.rows(f"SELECT id FROM clones WHERE {unfinished}")}
        db.run(
            "UPDATE clones SET state = 'stopped', reason = 'The owner stopped it.' "
            f"WHERE state = 'queued' OR {is_held_back}"
        )
        db.run("UPDATE clones SET ending = 'stopped' WHERE state IN ('working', 'waiting')")
        plans = "".join(f"{name} = NULL, " for name in columns & {"hold", "resume_at", "following"})
        db.run(f"UPDATE clones SET {plans}wake = 0, revision = revision + 1")
        db.run("DELETE FROM questions")
    deadline = time.monotonic() + seconds
    while (left := ids & _busy(home)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return ids, left


@contextlib.contextmanager
def _alone(home: Home, db: Database, patience: float) -> Iterator[bool]:
    """Keep out `serve`, `link` and other upgrades. Gives False if one has done the work."""
    with contextlib.ExitStack() as held:
        held.enter_context(_take(FileLock.take(home.lock_file("upgrade"), patience), _UNDER_WAY))
        is_due = not db.is_migrated
        if is_due:
            held.enter_context(_take(FileLock.take(home.serve_lock), _RESTART))
            held.enter_context(_take(FileLock.take(home.link_lock), _RESTART))
        yield is_due


def _take(lock: FileLock | None, otherwise: str) -> FileLock:
    if lock is None:
        raise UpgradeDue(otherwise)
    return lock


def _busy(home: Home) -> set[str]:
    """Name the clones that a process works on. A runner still writes after leaving its lock."""
    locks = home.clone_lock("*")
    held = (lock for lock in locks.parent.glob(locks.name) if is_held(lock))
    return {lock.stem.removeprefix("clone-") for lock in held} | _runners(home)


def _runners(home: Home) -> set[str]:
    """Name the clones whose runner lives. Its arguments end in module, home, id and descriptor."""
    import psutil  # slow to import, and every command imports this module

    ids = set()
    for process in psutil.process_iter(["cmdline"]):
        match process.info["cmdline"]:
            case [*_, module, root, id, _] if _ANY_RELEASES_RUNNER.fullmatch(module):
                ids |= {id} if root == str(home.root) else set()
    return ids


def _order_to_leave(db: Database, ids: set[str]) -> None:
    """Order these runners to leave. One that waits is parked, and so keeps its questions."""
    may_park = db.format >= _FIRST_FORMAT_THAT_PARKS
    sql = "SELECT id, state FROM clones WHERE state IN ('working', 'waiting') AND ending IS NULL"
    with db.transaction():
        db.run("CREATE TABLE IF NOT EXISTS drained (id TEXT PRIMARY KEY, at TEXT NOT NULL)")
        for id, state in db.rows(sql):
            if id in ids:
                ending = "waiting" if state == "waiting" and may_park else "interrupted"
                db.run("UPDATE clones SET ending = ? WHERE id = ?", ending, id)
                db.run("REPLACE INTO drained VALUES (?, ?)", id, utc_now())


def _migrate(home: Home, db: Database) -> None:
    # Each release chooses anew which variables it stores, and 0.2.0 stored them all.
    for file in home.state.glob(f"*{home.environment_file.name}*"):
        file.unlink()
    move_out_of_dot_folder(home.work_entry)
    with db.transaction():
        db.migrate()
        if db.value("SELECT 1 FROM sqlite_master WHERE name = 'drained'"):
            _queue_again(db)
            db.run("DROP TABLE drained")


def _queue_again(db: Database) -> None:
    """Queue the drained clones, unless told anything since, as by an `mcp` that still runs."""
    untouched = db.rows(
        "SELECT clones.id FROM drained JOIN clones USING (id) "
        "WHERE state = 'interrupted' AND NOT EXISTS "
        "(SELECT 1 FROM requests WHERE clone_id = clones.id AND requests.at > drained.at)"
    )
    for (id,) in untouched:
        db.run(
            "UPDATE clones SET state = 'queued', reason = NULL, resume_at = NULL WHERE id = ?", id
        )
        sql = "INSERT INTO messages (id, clone_id, text, delivery) VALUES (?, ?, ?, 'pending')"
        db.run(sql, str(uuid.uuid4()), id, _FOR_THE_AGENT)
