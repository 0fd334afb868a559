"""When the process or its storage fails, nothing acknowledged is lost and the owner gets in."""

import concurrent.futures
import contextlib
import random
import signal
import sqlite3
import time

import httpx2
import pytest

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.pairing import CodeKind
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.schema import open_clones_database
from tests.support.hub import ServedHub
from tests.support.sign_in import connect, register, rpc, sign_in
from tests.support.waiting import until


def keep_signing_in(http, code, kept):
    """Write until the hub dies. `kept` gets a check for each write that it acknowledged."""
    with contextlib.suppress(httpx2.TransportError):
        client = register(http)
        kept.append(lambda: client.consent_page().status_code == 200)
        client.keep(client.exchange(client.authorize(code)))
        while True:
            kept.append(lambda token=client.access_token: rpc(http, token, "ping").is_success)
            client.keep(client.refresh())


@pytest.mark.slow
def test_kill_9_during_sign_ins_loses_nothing_that_was_acknowledged(owner):
    chance = random.Random(1)
    kept = []
    hub = owner.serve()
    with open_hub_database(owner.home) as db, connect(owner.url) as http:

        def new_code():
            return Authority(db).pairing.issue(CodeKind.CLIENT).code.reveal()

        signed_out = sign_in(http, new_code())
        assert signed_out.revoke(signed_out.access_token).status_code == 200
        for _ in range(3):
            with concurrent.futures.ThreadPoolExecutor(4) as pool:
                enough = len(kept) + chance.randrange(3, 20)
                writers = [pool.submit(keep_signing_in, http, new_code(), kept) for _ in range(4)]
                try:
                    until(lambda enough=enough: len(kept) >= enough, "some sign-ins")
                    time.sleep(chance.random() / 50)
                finally:
                    hub.end(signal.SIGKILL)
            for writer in writers:
                writer.result()
            hub = owner.serve(port=None)

        assert [number for number, check in enumerate(kept) if not check()] == []
        assert not signed_out.has_access()
        assert sign_in(http, new_code()).has_access()


@pytest.mark.programs
def test_a_full_disk_refuses_writes_and_spends_no_token(owner):
    hub, home = owner.serve_on_small_disk("4m")
    ballast = home / "ballast"

    with connect(owner.url) as http:
        client = sign_in(http, owner.pairing_code())
        with pytest.raises(OSError, match="No space"):
            ballast.write_bytes(bytes(4 * 2**20))

        refused = client.refresh()
        assert refused.status_code == 503
        assert refused.json()["error"] == "temporarily_unavailable"
        assert client.result("shadowclone_sessions", operation="list")["clones"] == []
        assert "Free some disk space" in owner.run("pair", exits=1).stderr

        ballast.unlink()
        client.keep(client.refresh())
        assert sign_in(http, owner.pairing_code()).has_access()
    assert hub.end() == 0
    assert "Free some disk space" in hub.output
    assert "Traceback" not in hub.output


def test_a_locked_database_holds_up_no_call_and_spends_no_token(tmp_path):
    with ServedHub(tmp_path) as hub, concurrent.futures.ThreadPoolExecutor() as pool:
        client = hub.sign_in()
        hub.clock.advance(minutes=2)  # so that each call has its time of use to note
        with contextlib.closing(sqlite3.connect(hub.home.hub_database)) as other:
            other.execute("BEGIN EXCLUSIVE")
            refresh = pool.submit(client.refresh)
            assert client.result("shadowclone_sessions", operation="list")["clones"] == []
            assert refresh.result().status_code == 503
            assert "Retry-After" in refresh.result().headers

        client.keep(client.refresh())
        assert client.has_access()


def test_a_database_that_is_damaged_under_a_running_hub_lets_nobody_in(tmp_path, caplog):
    with ServedHub(tmp_path) as hub:
        client = hub.sign_in()
        hub.authority.db.run("REPLACE INTO settings VALUES ('locked', '{')")
        assert client.rpc("tools/list").status_code == 503
        assert "hub.db is damaged" in caplog.text
        hub.authority.db.run("DELETE FROM settings WHERE key = 'locked'")

        caplog.clear()
        hub.authority.db.run("ALTER TABLE settings RENAME TO mislaid")  # as a typo of ours would
        assert client.rpc("tools/list").status_code == 500
        assert "faulty query" in caplog.text
        assert "damaged (" not in caplog.text
        hub.authority.db.run("ALTER TABLE mislaid RENAME TO settings")
        assert client.has_access()


def from_a_newer_release(db):
    db.run("PRAGMA user_version = 999")
    db.close()


def with_a_torn_page(db):
    db.close()
    db.path.write_bytes(db.path.read_bytes()[:-4096] + b"\xff" * 4096)


@pytest.mark.parametrize(
    ("open_database", "spoil", "advice"),
    [
        (open_hub_database, from_a_newer_release, "Upgrade shadowclone-hub"),
        (open_hub_database, with_a_torn_page, "Restore it from a backup"),
        (open_clones_database, with_a_torn_page, "Restore it from a backup"),
    ],
)
def test_serve_refuses_an_unusable_database_and_leaves_it(owner, open_database, spoil, advice):
    db = open_database(owner.home)
    spoil(db)
    before = db.path.read_bytes()

    [line] = owner.run("serve", "--port", 0, exits=1).stderr.splitlines()

    assert str(db.path) in line
    assert advice in line
    assert db.path.read_bytes() == before
