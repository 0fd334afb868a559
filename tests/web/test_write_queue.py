"""Sign-in while the database is busy."""

import contextlib
import sqlite3
import threading

import pytest
import trio

from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.web.write_queue import QUEUE_SECONDS, queued_write
from tests.support.racing import at_once
from tests.support.sign_in import CALLBACK, refusal


@contextlib.contextmanager
def locked(hub):
    with contextlib.closing(sqlite3.connect(hub.home.hub_database)) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        yield


async def test_a_write_that_waits_too_long_never_runs_and_one_that_began_finishes(mock_clock):
    release = threading.Event()
    done = []

    async def slow_write():
        done.append(await queued_write(release.wait))

    async def late_write():
        with pytest.raises(StorageError, match="locked or flooded"):
            await queued_write(done.append, "late")
        release.set()

    async with trio.open_nursery() as nursery:
        for write in (slow_write, late_write):
            nursery.start_soon(write)
            await trio.testing.wait_all_tasks_blocked()
        mock_clock.jump(QUEUE_SECONDS)
    assert done == [True]


def test_a_made_up_token_is_answered_without_the_write_lock(hub):
    client = hub.sign_in()
    with locked(hub):
        assert refusal(client.refresh(refresh_token="made up")) == (400, "invalid_grant")
        assert client.revoke("made up").status_code == 200


def test_a_locked_database_gives_503_and_spends_nothing(hub, caplog):
    client = hub.sign_in()
    with locked(hub):
        assert client.has_access()
        answers = at_once(
            client.refresh, lambda: hub.http.post("/register", json={"redirect_uris": CALLBACK})
        )
    for answer in answers:
        assert refusal(answer) == (503, "temporarily_unavailable")
        assert "Retry-After" in answer.headers
        assert str(hub.home.root) not in answer.text
    assert "locked by another program" in caplog.text
    assert client.refresh().status_code == 200
