"""Puts a backup in the place of a home's `state/`.

It is unpacked beside that, where nothing reads it, and made harmless there. Only then do two
renames bring it in, so a kill at any step leaves no restored access alive.
"""

import contextlib
import fcntl
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import attrs
import trio

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.errors import Damaged, DiskFull, NewerFormat, OwnerError
from shadowclone_hub.base.home import GIVEN_UP, Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.schema import open_clones_database, open_unmigrated
from shadowclone_hub.base.text import one_line
from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.registry import Registry
from shadowclone_hub.clones.schedules import Schedules
from shadowclone_hub.clones.store import Store
from shadowclone_hub.fleet.store import FleetStore
from shadowclone_hub.link.link_file import Membership, read_link_file
from shadowclone_hub.model.schedules import Pause
from shadowclone_hub.node.backup_file import unpack_backup, unusable
from shadowclone_hub.node.operations.restoring import History, all_clones, fit_clones, stop_clones

# A database whose tables are not ours fails in any of these ways. `Malformed` is a `ValueError`.
_UNREADABLE = (OwnerError, RuntimeError, sqlite3.DatabaseError, ValueError)


@attrs.frozen
class _Present:
    """What can still be read of the state that is replaced."""

    clones: dict[str, History]
    is_set_up: bool
    locked: bool


@attrs.define
class Restored:
    """What a restore did, for its report to the owner."""

    memberships: list[Membership]  # whose tokens are yet to be revoked at their hubs
    replaced: Path | None = None
    locked: bool = False
    stopped: list[str] = attrs.Factory(list)
    paused: list[str] = attrs.Factory(list)  # schedules
    set_aside: list[str] = attrs.Factory(list)  # workspaces that are now in `replaced`
    unlisted: list[str] = attrs.Factory(list)  # workspaces of clones that the backup lacks


def replace_state(home: Home, file: Path) -> Restored:
    """Replace a home's state by the backup in `file`, with all of its access ended."""
    home.create()
    staged = Home(home.root / "restoring")
    with _alone(home):
        remove_tree(staged.root)  # what a killed restore left
        staged.create()
        try:
            unpack_backup(file, staged)
            present = _read_present(home)
            restored = _make_harmless(home, staged, present, file)
            _keep_later_files(home, staged, present)
            with _databases_closed(home):
                _swap(home, staged, restored)
        finally:
            with contextlib.suppress(OSError):  # the next restore removes what is left
                remove_tree(staged.root)
    return restored


@contextlib.contextmanager
def _alone(home: Home) -> Iterator[None]:
    """Keep `serve`, `link` and other restores out, or refuse if anything is using the home."""
    stop_job = "Run `shadowclone-hub service --remove`, or press Ctrl-C where it runs"
    users = {
        home.lock_file("restore"): "Another restore is running. Let it end",
        home.serve_lock: f"`serve` is running. {stop_job}",
        home.link_lock: f"`link` is running. {stop_job}",
    }
    with contextlib.ExitStack() as held:
        for path, advice in users.items():
            held.enter_context(_take(path, advice))
        for path in home.serve_lock.parent.glob("clone-*.lock"):
            id = path.stem.removeprefix("clone-")
            advice = f"The clone {id} is at work. Run `shadowclone-hub clone stop {id}`"
            _take(path, advice).close()  # a runner that starts later has the database open
        with _databases_closed(home):
            pass
        yield


def _take(path: Path, advice: str) -> FileLock:
    """Take a lock, or refuse with this advice."""
    lock = FileLock.take(path, patience=1)
    if lock is None:
        raise OwnerError(f"Nothing was restored. {advice}, and then restore again.")
    return lock


@contextlib.contextmanager
def _databases_closed(home: Home) -> Iterator[None]:
    """Refuse if a program has a database open, and keep others from opening one meanwhile.

    Each connection of SQLite's locks a part of its file, which is how this finds them.
    """
    with contextlib.ExitStack() as held:
        for path in filter(Path.is_file, (home.hub_database, home.clones_database)):
            if not _locks_whole(held.enter_context(path.open("r+b"))):
                raise OwnerError(
                    f"Nothing was restored. Another program has {path} open, such as an agent's "
                    "`shadowclone-hub mcp`. End it, and then restore again."
                )
        yield


def _locks_whole(file: IO[bytes]) -> bool:
    """Try for a second, since a clone's runner has the database open just past the clone's end."""
    deadline = time.monotonic() + 1
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError, PermissionError):
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.05)
    return False


def _read_present(home: Home) -> _Present:
    """Read what a restore must keep from the present state, as far as that is readable."""
    clones: dict[str, History] = {}
    is_set_up = False
    locked = False
    if home.clones_database.exists():
        with contextlib.suppress(*_UNREADABLE), open_unmigrated(home) as db:
            db.verify()
            db.migrate()  # nothing runs, since a restore holds every lock
            clones = all_clones(Store(db))
            is_set_up = bool(Registry(db, {}).repositories())
    if home.hub_database.exists():
        with contextlib.suppress(*_UNREADABLE), open_hub_database(home) as db:
            settings = Authority(db).settings.read()
            locked = settings.locked
            is_set_up = is_set_up or settings.public_url is not None
    return _Present(clones, is_set_up, locked)


def _make_harmless(home: Home, staged: Home, present: _Present, file: Path) -> Restored:
    """End the unpacked backup's access and stop its clones, or refuse it if it is unreadable."""
    restored = Restored(_memberships(home, staged))
    staged.link_file.unlink(missing_ok=True)
    try:
        if staged.hub_database.exists():
            with open_hub_database(staged) as db:
                _make_usable(db)
                restored.locked = _end_access(db, lock=present.locked)
        with open_clones_database(staged) as db:
            _make_usable(db)
            store = Store(db)
            restored.set_aside = trio.run(
                fit_clones, NodeContext(home, store, os.environ), present.clones
            )
            restored.stopped = stop_clones(store)
            restored.paused = Schedules(db, store.clock).pause(Pause.RESTORED)
            folders = {folder.name for folder in home.work.iterdir() if folder.suffix != GIVEN_UP}
            restored.unlisted = sorted(folders - all_clones(store).keys())
    except DiskFull:
        raise
    except NewerFormat:
        raise unusable(file, "a newer release wrote it", "Upgrade shadowclone-hub.") from None
    except Damaged as error:
        raise unusable(file, f"its {error.path.name} cannot be read ({error.cause})") from None
    except _UNREADABLE as error:
        cause = one_line(str(error).replace(f"{staged.state}/", ""))
        raise unusable(file, f"a database in it cannot be read ({cause})") from None
    return restored


def _memberships(*homes: Home) -> list[Membership]:
    """List the tokens with which these homes are joined to a hub."""
    found = []
    for home in homes:
        with contextlib.suppress(OwnerError):  # `join` says how to free the name of a damaged one
            membership = read_link_file(home)
            if membership and membership not in found:
                found.append(membership)
    return found


def _make_usable(db: Database) -> None:
    """Refuse a restored database that is damaged or has a trigger, and put it in WAL mode."""
    db.verify()
    # A trigger could put back what is ended here.
    if db.value("SELECT 1 FROM sqlite_master WHERE type IN ('trigger', 'view')"):
        raise db.damaged("it holds a trigger or a view")
    db.run("PRAGMA journal_mode = WAL")  # a copy has lost it


def _end_access(db: Database, *, lock: bool) -> bool:
    """End all grants, codes and node tokens, and return whether the hub is locked."""
    authority = Authority(db)
    authority.end_restored_access()
    FleetStore(db, utc_now).forget_all()
    if lock:
        authority.settings.change(locked=True)
    return authority.settings.read().locked


def _keep_later_files(home: Home, staged: Home, present: _Present) -> None:
    """Copy the present push settings, environment, secrets and logs over the backup's.

    The owner may have given up an ntfy topic or a key, and a later secret must stay masked.
    """
    if present.is_set_up:
        staged.notify_file.unlink(missing_ok=True)
    later = [home.notify_file, home.state / "environment.json"]
    later += home.state.glob("secrets/*")
    for id in present.clones:
        later += home.logs.glob(f"{id}/*")
    for path in filter(Path.is_file, later):
        copy = staged.root / path.relative_to(home.root)
        copy.parent.mkdir(mode=0o700, exist_ok=True)
        shutil.copy(path, copy)


def _swap(home: Home, staged: Home, restored: Restored) -> None:
    """Move the present state aside, and the unpacked one into its place."""
    # The same files, so that they stay locked until the end.
    for lock in (home.lock_file("restore"), home.serve_lock, home.link_lock):
        (staged.root / lock.relative_to(home.root)).hardlink_to(lock)
    for path in (*staged.state.rglob("*"), staged.state):
        _flush(path)
    prefix = f"replaced-{utc_now():%Y%m%d-%H%M%S}-"
    replaced = Home(tempfile.mkdtemp(dir=home.root, prefix=prefix))
    for id in restored.set_aside:
        replaced.workspace(id).parent.mkdir(exist_ok=True)
        shutil.move(home.workspace(id), replaced.workspace(id))
    home.state.rename(replaced.state)
    staged.state.rename(home.state)
    _flush(home.root)
    restored.replaced = replaced.root


def _flush(path: Path) -> None:
    """Write a file or a folder through to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
