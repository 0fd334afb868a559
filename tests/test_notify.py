"""From the outbox to the real ntfy server."""

import contextlib
import re
import sqlite3

import pytest
import trio

from shadowclone_hub.base.database import Database
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import HUB_MIGRATIONS
from shadowclone_hub.base.outbox import Event, EventKind, Outbox
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.notify.delivery import check_pushes, deliver_pushes
from shadowclone_hub.notify.settings import PushSettings, write_push_settings
from shadowclone_hub.notify.wording import compose
from shadowclone_hub.system.ntfy import NtfyTopic
from tests.support.clock import FakeClock
from tests.support.ntfy import PRIVATE, TOKEN, Ntfy

pytestmark = pytest.mark.programs


class Pusher:
    """`deliver_pushes` on a home of its own."""

    def __init__(self, folder, caplog):
        self.home = Home(folder)
        self.home.create()
        self.db = Database(self.home.hub_database, HUB_MIGRATIONS, busy_seconds=0.05)
        self.clock = FakeClock()
        self._caplog = caplog

    def turn_on(self, url, token=None, text=False):
        write_push_settings(self.home, PushSettings(NtfyTopic(url, token and Secret(token)), text))

    def tell(self, kind, **facts):
        Outbox(self.db).add(Event(kind, facts, self.clock()))

    def tell_of_clone(self, state="done", **facts):
        usual = {"id": "abcd1234", "node": "desk", "title": "", "question": "", "pull_request": ""}
        self.tell(EventKind.CLONE_CHANGED, state=state, **usual | facts)

    async def drained(self):
        while Outbox(self.db).oldest():
            await trio.sleep(0.01)

    async def next_warning(self):
        while not self._caplog.messages:
            await trio.sleep(0.01)
        [message] = self._caplog.messages
        self._caplog.clear()
        return message

    async def next_pause(self):
        return int(re.search(r"tried again in (\d+) s", await self.next_warning())[1])


@pytest.fixture
async def pusher(tmp_path, caplog, mock_clock, nursery):
    mock_clock.rate = 1  # for the tests that skip a pause
    made = Pusher(tmp_path / "home", caplog)
    nursery.start_soon(deliver_pushes, made.home, made.db, made.clock)
    return made


@pytest.fixture
def ntfy(tmp_path):
    with Ntfy(tmp_path / "ntfy") as server:
        yield server


def titles(ntfy):
    return [push["title"] for push in ntfy.pushes()]


async def test_a_push_holds_a_clones_words_only_if_the_owner_asked(pusher, ntfy):
    for text in (False, True):
        pusher.turn_on(ntfy.url, text=text)
        pusher.tell_of_clone("waiting", title="Fix the {login}", question="Run \x1b[2J it?")
        await pusher.drained()
    bare, full = ntfy.pushes()
    assert bare["title"] == full["title"] == "Clone abcd1234 on desk: waiting"
    assert "login" not in str(bare)
    assert "Run" not in str(bare)
    assert full["message"] == "Fix the {login}\nRun \\x1b[2J it?\nIt needs your answer."


async def test_a_tap_opens_claude_or_a_finished_clones_pull_request(pusher, ntfy):
    pull_request = "https://github.example/owner/project/pull/7"
    pusher.turn_on(ntfy.url)
    pusher.tell_of_clone("done", pull_request=pull_request)
    pusher.tell_of_clone("done", pull_request="intent://chosen-by-a-node")
    for state in ("done", "waiting", "failed", "limited", "interrupted"):
        pusher.tell_of_clone(state, pull_request=pull_request * (state != "done"))
    await pusher.drained()
    chat = "https://claude.ai/new?q=Show%20me%20shadowclone%20abcd1234%20on%20desk."
    assert [push["click"] for push in ntfy.pushes()] == [pull_request] + [chat] * 6
    assert len({push["sequence_id"] for push in ntfy.pushes()}) == 7


async def test_an_absent_node_is_named_with_its_clones(pusher, ntfy):
    pusher.turn_on(ntfy.url)
    pusher.tell(EventKind.NODE_ABSENT, node="laptop", clones="2")
    await pusher.drained()
    [push] = ntfy.pushes()
    assert push["title"] == "Node laptop is offline"
    assert push["message"].endswith("Unfinished clones there: 2.")


async def test_a_push_says_when_a_clone_resumes_how_a_race_ended_or_what_is_wrong(pusher, ntfy):
    pusher.turn_on(ntfy.url)
    pusher.tell_of_clone("limited", resume_at="2030-01-01T03:05:00.000Z")
    pusher.tell_of_clone("interrupted", resume_at="2030-01-01T00:00:30.000Z")
    results = "1. abcd1234: done\n2. efgh5678: failed"
    pusher.tell(EventKind.RACE_ENDED, id="abcd1234", node="desk", title="Secret", results=results)
    pusher.tell(EventKind.HUB_WARNING, text="The {key} expires. " + "Renew it. " * 30)
    await pusher.drained()
    limited, interrupted, race, warning = (push["message"] for push in ntfy.pushes())
    assert limited.endswith("limit. It goes on by itself in about 3 h, at 2030-01-01 03:05 UTC.")
    assert interrupted == "It goes on by itself in about 1 min, at 2030-01-01 00:00 UTC."
    assert race == results
    assert warning.startswith("The {key} expires.") is True
    assert warning.count("Renew it.") == 30
    assert titles(ntfy)[2:] == ["A race on desk has ended", "The hub needs attention"]


@pytest.mark.parametrize(
    ("kind", "fact", "size"),
    [(EventKind.HUB_WARNING, "text", 1000), (EventKind.NODE_ABSENT, "clones", 200)],
)
def test_a_long_fact_is_cut(kind, fact, size):
    def message(length):
        event = Event(kind, {"node": "laptop", fact: "x" * length}, FakeClock()())
        return compose(event, text=False).message

    assert "x" * size in message(size)
    assert message(size + 1) == message(size).replace("x" * size, "x" * (size - 1) + "…")


async def test_what_happened_while_pushes_were_off_is_never_pushed(pusher, ntfy):
    pusher.tell_of_clone("failed")
    await pusher.drained()
    pusher.turn_on(ntfy.url)
    pusher.tell_of_clone("done")
    await pusher.drained()
    assert titles(ntfy) == ["Clone abcd1234 on desk: done"]


async def test_pushes_wait_out_an_outage_in_order_with_longer_pauses(pusher, ntfy, mock_clock):
    ntfy.stop()
    pusher.turn_on(ntfy.url)
    pusher.tell_of_clone("waiting")
    pusher.tell_of_clone("done")
    pauses = [await pusher.next_pause()]
    while len(pauses) < 8:
        mock_clock.jump(pauses[-1])
        pauses.append(await pusher.next_pause())
    assert pauses == [5, 10, 20, 40, 80, 160, 300, 300]
    ntfy.start()
    mock_clock.jump(300)
    await pusher.drained()
    assert [title.split()[-1] for title in titles(ntfy)] == ["waiting", "done"]


async def test_a_spent_quota_waits_an_hour_unless_the_settings_change(pusher, ntfy, tmp_path):
    with Ntfy(tmp_path / "small", visitor_message_daily_limit=1) as small:
        pusher.turn_on(small.url)
        pusher.tell_of_clone("waiting")
        pusher.tell_of_clone("done")
        assert await pusher.next_pause() == 3600
    pusher.turn_on(ntfy.url)
    await pusher.drained()
    assert titles(ntfy) == ["Clone abcd1234 on desk: done"]


async def test_a_push_that_is_a_day_old_gives_way_to_newer_ones(pusher, ntfy):
    pusher.turn_on(ntfy.url)
    pusher.tell_of_clone("waiting")
    pusher.clock.advance(days=1)
    pusher.tell_of_clone("done")
    await pusher.drained()
    assert "within a day" in await pusher.next_warning()
    assert titles(ntfy) == ["Clone abcd1234 on desk: done"]


async def test_a_refused_token_is_not_tried_again_or_logged(pusher, tmp_path):
    with Ntfy(tmp_path / "private", **PRIVATE) as private:
        pusher.turn_on(private.url, "tk_wrong")
        pusher.tell_of_clone("waiting")
        await pusher.drained()
        warning = await pusher.next_warning()
        assert "refused the token" in warning
        assert "tk_wrong" not in warning
        pusher.turn_on(private.url, TOKEN)
        pusher.tell_of_clone("done")
        await pusher.drained()
        assert titles(private) == ["Clone abcd1234 on desk: done"]


async def test_damaged_settings_lose_no_push(pusher, ntfy):
    pusher.home.notify_file.write_text('{"topic": 7}')
    pusher.tell_of_clone()
    assert "notify --off" in await pusher.next_warning()
    pusher.turn_on(ntfy.url)
    await pusher.drained()
    assert titles(ntfy) == ["Clone abcd1234 on desk: done"]


async def test_a_locked_database_repeats_no_push(pusher, ntfy, mock_clock):
    pusher.turn_on(ntfy.url)
    pusher.tell_of_clone()
    with contextlib.closing(sqlite3.connect(pusher.home.hub_database)) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        assert "is locked" in await pusher.next_warning()
    mock_clock.jump(5)
    await pusher.drained()
    assert titles(ntfy) == ["Clone abcd1234 on desk: done"]


async def test_the_check_names_the_server_or_what_is_wrong(pusher, ntfy):
    assert await check_pushes(pusher.home) is None
    pusher.turn_on(ntfy.url)
    assert await check_pushes(pusher.home) == ntfy.server
    assert ntfy.pushes() == []
    ntfy.stop()
    with pytest.raises(OwnerError, match="out of reach"):
        await check_pushes(pusher.home)
