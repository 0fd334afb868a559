import concurrent.futures
import contextlib
import os
import sqlite3
import stat
import threading
from datetime import UTC, datetime

import attrs
import pytest

from shadowclone_hub.base.database import Database
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.base.secret import Secret

FIRST = "CREATE TABLE notes (text TEXT, tags JSON TEXT, at TEXT);\n"
SECOND = "ALTER TABLE notes ADD COLUMN seen INTEGER DEFAULT 0;\nCREATE TABLE more (x);\n"


@attrs.frozen
class Note:
    text: str
    tags: tuple[str, ...] = ("a", "b")
    at: datetime = datetime(2030, 1, 2, 3, 4, 5, 6000, UTC)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "notes.db"


@pytest.fixture
def db(path):
    with Database(path, [FIRST], busy_seconds=0.05) as db:
        yield db


def notes(db):
    return db.all(Note, "SELECT * FROM notes")


def in_thread(work):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.mark.parametrize("text", ["plain", "007", "'); DROP TABLE notes; --", "a\0b", "日本\u2028"])
def test_a_model_comes_back_as_it_went_in(db, text):
    db.insert("notes", Note(text))
    assert notes(db) == [Note(text)]


def test_half_a_surrogate_pair_is_stored_as_a_question_mark(db):
    db.insert("notes", Note("a\ud83d"))
    assert notes(db) == [Note("a?")]


def test_a_secret_cannot_be_stored(db):
    with pytest.raises(TypeError, match="secret"):
        db.run("INSERT INTO notes (text) VALUES (?)", Secret.mint())


def test_a_failed_transaction_leaves_nothing_even_of_an_inner_one(db):
    with contextlib.suppress(ZeroDivisionError), db.transaction():
        with db.transaction():
            db.insert("notes", Note("inner"))
        raise ZeroDivisionError
    assert notes(db) == []


def test_a_snapshot_does_not_see_a_later_write(db):
    with db.snapshot():
        assert notes(db) == []
        in_thread(lambda: db.insert("notes", Note("later")))
        assert notes(db) == []
    assert notes(db) == [Note("later")]


def test_the_version_changes_with_any_write_and_only_then(db):
    seen = [db.version(), db.version()]
    db.insert("notes", Note("here"))
    seen.append(db.version())
    in_thread(lambda: db.insert("notes", Note("elsewhere")))
    seen.append(db.version())
    assert seen[0] == seen[1]
    assert len(set(seen)) == 3


def test_files_are_private_whatever_the_umask(path):
    umask = os.umask(0)
    try:
        with Database(path, [FIRST]):
            modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    finally:
        os.umask(umask)
    assert modes == dict.fromkeys(["notes.db", "notes.db-wal", "notes.db-shm"], 0o600)


def test_a_migration_keeps_the_rows(db, path):
    db.insert("notes", Note("old"))
    with Database(path, [FIRST, SECOND]) as upgraded:
        assert upgraded.value("PRAGMA user_version") == 2
        assert upgraded.value("SELECT seen FROM notes WHERE text = 'old'") == 0


def test_a_migration_that_fails_halfway_changes_nothing(db, path):
    with pytest.raises(RuntimeError, match=r"faulty query.*unharmed"):
        Database(path, [FIRST, SECOND + "CREATE TABLE notes (again)"])
    assert db.value("PRAGMA user_version") == 1
    assert db.value("SELECT count(*) FROM sqlite_master") == 1


def test_many_programs_may_create_one_file_at_once(path):
    together = threading.Barrier(8)

    def open_and_write(number):
        together.wait()
        with Database(path, [FIRST], busy_seconds=60) as db:
            db.insert("notes", Note(str(number)))

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(open_and_write, range(8)))
    with Database(path, [FIRST]) as db:
        assert sorted(note.text for note in notes(db)) == list("01234567")


def newer(path):
    Database(path, [FIRST, SECOND]).close()


def foreign(path):
    with contextlib.closing(sqlite3.connect(path)) as other:
        other.execute("CREATE TABLE theirs (x)")


def not_sqlite(path):
    path.write_text("These are my notes.\n" * 100)


def filled(path):
    with Database(path, [FIRST]) as db:
        db.insert("notes", Note("x" * 50_000))
    return path.read_bytes()


def cut_short(path):
    path.write_bytes(filled(path)[:10_000])


def overwritten(path):
    whole = filled(path)
    path.write_bytes(whole[:8192] + b"\xff" * 4096 + whole[12288:])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (newer, "newer release.*Upgrade"),
        (foreign, "another program's tables"),
        (not_sqlite, "damaged.*backup"),
        (cut_short, "damaged.*backup"),
        (overwritten, "damaged.*backup"),
    ],
)
def test_an_unusable_file_is_refused_and_left_as_it_is(path, make, cause):
    make(path)
    before = path.read_bytes()
    with pytest.raises(StorageError, match=f"notes.db.*{cause}"), Database(path, [FIRST]) as db:
        db.verify()
    assert path.read_bytes() == before


def test_damage_that_a_new_thread_meets_is_explained(db, path):
    db.close()
    not_sqlite(path)
    with pytest.raises(StorageError, match="damaged"):
        in_thread(db.transaction().__enter__)


def test_a_locked_file_can_be_read_and_a_write_says_why_it_failed(db, path):
    db.insert("notes", Note("before"))
    with contextlib.closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert notes(db) == [Note("before")]
        with pytest.raises(StorageError, match="locked by another program"):
            db.insert("notes", Note("during"))
    db.insert("notes", Note("after"))
    assert notes(db) == [Note("before"), Note("after")]


def test_a_full_file_says_so_and_undoes_the_transaction(db):
    def write_both():
        with db.transaction():
            db.insert("notes", Note("small"))
            db.insert("notes", Note("x" * 50_000))

    db.run("PRAGMA max_page_count = 3")
    with pytest.raises(StorageError, match="Free some disk space"):
        write_both()
    assert notes(db) == []
