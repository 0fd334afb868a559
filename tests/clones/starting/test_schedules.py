"""Schedules on one node: what is refused, repeats, firings, and the clock."""

import contextlib
import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from shadowclone_hub.base.clock import format_time, parse_time
from shadowclone_hub.clones.schedules import Schedules
from shadowclone_hub.model.results import Quota
from shadowclone_hub.node.local import LocalNode
from shadowclone_hub.node.triggers import firing
from tests.support.puppet import HOLD

NIGHTLY = "0 3 * * *"
EVENING = "2030-01-01T20:00:00Z"


@pytest.fixture
def idle_node(own_node):
    """A node with no slots, whose clones stay queued until the test stops them."""
    own_node.configure(max_clones=0)
    own_node.at(EVENING)
    return own_node


def schedule(node, when=NIGHTLY, task="say: hello", **arguments):
    return node.call("schedule", when=when, task=task, **arguments)["schedule"]


def listed(node):
    [only] = node.call("list")["schedules"]
    return only


def started(node):
    return node.db.value("SELECT count(*) FROM clones")


def next_firing(node):
    node.at(listed(node)["next_at"])
    node.upkeep()
    return listed(node)


@pytest.mark.parametrize(
    ("when", "timezone", "next_at"),
    [
        (NIGHTLY, "Asia/Tokyo", "2030-01-02T18:00"),
        (' "0  3 * * mon" ', " america/new york", "2030-01-07T08:00"),
        ("@Daily", "utc", "2030-01-02T00:00"),
        ("*/10 * * * *", "UTC", "2030-01-01T20:10"),
        ("5,59 3 * * *", "UTC", "2030-01-02T03:05"),
        ("2030-06-01t12:00:00z", "Asia/Tokyo", "2030-06-01T12:00"),
        ("2030-06-01T12:00:00+02:00", None, "2030-06-01T10:00"),
        ("2030-06-01 12:00", "Asia/Tokyo", "2030-06-01T03:00"),
    ],
)
def test_a_time_is_read_as_people_type_it(idle_node, when, timezone, next_at):
    assert schedule(idle_node, when, timezone=timezone)["next_at"].startswith(next_at)


def test_the_zone_is_the_nodes_and_the_result_says_when_it_runs(idle_node):
    idle_node.owner.env["TZ"] = "Europe/Berlin"
    result = idle_node.call("schedule", when=NIGHTLY, task="say: hello")
    assert result["schedule"]["timezone"] == "Europe/Berlin"
    assert "Wednesday 2 January 2030 at 03:00" in result["notice"]


def test_a_bad_time_or_zone_is_refused_with_an_example(idle_node):
    too_often = ("* * * * *", "*/9 * * * *", "5,59 * * * *", "0,55 0,23 * * *")
    unreadable = ("", "at night", "0 0 3 * * *", "61 3 * * *", "0 3 31 2 *", "2030-13-01T00:00Z")
    for when in (*too_often, *unreadable, "2029-01-01T00:00:00Z", "9999-12-31T23:59:59-12:00"):
        error = idle_node.refusal("schedule", when=when, task="say: hello")
        assert error["code"] == "invalid", when
        assert '"0 3 * * ' in error["message"], when
    for zone in ("Mars/Olympus", "../../etc/passwd", "+02:00"):
        error = idle_node.refusal("schedule", when=NIGHTLY, timezone=zone, task="say: hello")
        assert "Europe/Berlin" in error["message"]
    assert idle_node.call("list")["schedules"] == []


@pytest.mark.parametrize(
    "mistake", [{"agent": "nobody"}, {"base": "gone"}, {"repository": "other"}, {"publish": True}]
)
def test_what_a_start_would_refuse_is_refused_at_once(idle_node, mistake):
    code = idle_node.refusal("start", task="say: hello", **mistake)["code"]
    assert idle_node.refusal("schedule", when=NIGHTLY, task="say: hello", **mistake)["code"] == code


def test_a_start_with_a_time_runs_nothing(idle_node):
    assert idle_node.refusal("start", task="say: hello", when=NIGHTLY)["code"] == "invalid"


def test_a_repeat_makes_no_second_schedule_until_the_first_is_removed(idle_node):
    first = schedule(idle_node)
    idle_node.owner.commit(idle_node.repository, {"later": "x"})
    again = idle_node.call("schedule", when=NIGHTLY, task="say: hello")
    assert again["repeated"]
    assert again["schedule"] == first

    assert idle_node.call("stop", id=first["id"], request_id="1")["schedule"]["next_at"] is None
    assert idle_node.call("stop", id=first["id"], request_id="1")["repeated"]
    assert idle_node.refusal("stop", id=first["id"])["code"] == "not_found"
    assert idle_node.refusal("start", task="say: hello", request_id="1")["code"] == "invalid"
    assert schedule(idle_node)["id"] != first["id"]


def test_a_node_takes_fifty_and_pages_them(idle_node):
    for number in range(50):
        schedule(idle_node, title=f"{number} {'語' * 100}")
    assert idle_node.refusal("schedule", when=NIGHTLY, task="one more")["code"] == "limit"

    first = idle_node.call("list", state="scheduled")
    rest = idle_node.call("list", state="scheduled", cursor=first["cursor"])
    assert first["more_schedules"] == len(rest["schedules"])
    assert len({each["id"] for each in first["schedules"] + rest["schedules"]}) == 50
    assert (
        idle_node.call("list", search=rest["schedules"][0]["id"])["schedules"]
        == rest["schedules"][:1]
    )
    assert idle_node.call("list", search="nothing")["schedules"] == []


def test_one_time_fires_once_and_is_gone(idle_node):
    made = schedule(idle_node, "2030-01-02T00:00:00Z")
    for time in ("2030-03-01T00:00:00Z", EVENING, "2030-01-02T00:00:00Z"):
        idle_node.at(time)
        idle_node.upkeep()
    listing = idle_node.call("list")
    assert [clone["schedule"] for clone in listing["clones"]] == [made["id"]]
    assert listing["schedules"] == []


def test_a_clock_that_was_years_ahead_neither_ends_a_schedule_nor_repeats_a_firing(idle_node):
    schedule(idle_node, timezone="UTC")
    idle_node.at("2090-01-01T00:00:00Z")
    idle_node.upkeep()
    idle_node.call("stop", id=listed(idle_node)["last_clone"])
    idle_node.at(EVENING)
    idle_node.upkeep()
    assert listed(idle_node)["next_at"].startswith("2030-01-03T03:00")


def test_a_start_that_fails_is_named_and_tried_again(idle_node):
    idle_node.git("branch", "release")
    schedule(idle_node, base="release")
    idle_node.git("branch", "-D", "release")
    assert next_firing(idle_node)["held_up"] == "failed"
    idle_node.git("branch", "release")
    idle_node.clock.now += firing.RETRY_AFTER
    idle_node.upkeep()
    assert listed(idle_node)["held_up"] is None
    assert started(idle_node) == 1


def test_schedules_leave_half_of_the_days_clones_to_the_owner(idle_node):
    idle_node.configure(daily_clones=4)
    schedule(idle_node, "@hourly")
    for _ in range(2):
        idle_node.call("stop", id=next_firing(idle_node)["last_clone"])
    assert next_firing(idle_node)["held_up"] == "daily_clones"
    idle_node.start("say: mine")
    idle_node.clock.advance(days=1)
    idle_node.upkeep()
    assert started(idle_node) == 4


def test_a_schedule_waits_until_its_own_agents_quota_resets(idle_node):
    reset = parse_time("2030-01-02T05:00:00Z")
    idle_node.store.note_quota(Quota("puppet", 81, reset))
    idle_node.store.note_quota(Quota("claude", 100, None))
    schedule(idle_node, timezone="UTC")
    assert next_firing(idle_node)["held_up"] == "quota"
    idle_node.clock.now = reset
    idle_node.upkeep()
    assert started(idle_node) == 1


def test_a_pause_holds_until_it_is_resumed_and_is_not_made_up_for(idle_node):
    id = schedule(idle_node, timezone="UTC")["id"]
    idle_node.node.forget_remembered("an order of a lock")
    idle_node.clock.advance(days=3)
    idle_node.upkeep()
    assert listed(idle_node)["paused"] == "locked"
    assert idle_node.refusal("schedule", id=id, when="@hourly")["code"] == "invalid"

    assert idle_node.call("schedule", id=id)["schedule"]["next_at"].startswith("2030-01-05T03:00")
    idle_node.node.forget_remembered("an order of a lock")
    idle_node.upkeep()
    assert listed(idle_node)["paused"] is None
    assert started(idle_node) == 0


def test_a_joined_node_that_wakes_hears_its_hub_before_it_fires(idle_node):
    schedule(idle_node)
    idle_node.owner.home.link_file.write_text("{}")
    assert next_firing(idle_node)["last_clone"] is None
    idle_node.node.pause_revoked([])
    idle_node.upkeep()
    assert started(idle_node) == 1


def test_a_node_that_returns_to_a_locked_hub_waits_for_it(idle_node, monkeypatch):
    schedule(idle_node)
    idle_node.owner.home.link_file.write_text("{}")
    next_firing(idle_node)
    idle_node.node.note_dial(is_locked=True)
    monkeypatch.setattr(firing, "HUB_SECONDS", 0)
    monkeypatch.setattr(firing, "time", SimpleNamespace(monotonic=lambda: 1e12))
    idle_node.upkeep()
    assert started(idle_node) == 0
    idle_node.node.note_dial(is_locked=False)
    idle_node.upkeep()
    assert started(idle_node) == 1


def test_the_next_firing_archives_only_a_clone_that_changed_nothing(own_node):
    schedule(own_node, task=HOLD + "; rm holding go")
    ids = []
    for makes_a_file in (False, True, False):
        ids.append(id := next_firing(own_node)["last_clone"])
        own_node.wait_for_file(id, "holding")
        if makes_a_file:
            (own_node.workspace(id) / "work").touch()
        (own_node.workspace(id) / "go").touch()
        own_node.reaches(id, "done")
    assert [own_node.clone(id)["archived"] for id in ids] == [True, False, False]


class Killed(BaseException):
    """Ends a firing as a kill would: nothing handles it, and its transaction is lost."""


def times_of(hour, minute, zone, first, days):
    """When a rule fires, worked out minute by minute and without the library."""
    times, days_done = [], set()
    for step in range(1, days * 48):
        moment = first + timedelta(minutes=30 * step)
        local = moment.astimezone(zone)
        if hour is None and local.minute == minute:
            times.append(moment)
        elif hour is not None and (local.hour, local.minute) >= (hour, minute):
            if local.date() not in days_done:
                times.append(moment)
            days_done.add(local.date())
    return times


@pytest.mark.parametrize("hour", [2, None], ids=["in the hour that changes", "hourly"])
@pytest.mark.parametrize("first_day", ["2030-03-30", "2030-10-26"], ids=["spring", "autumn"])
def test_each_firing_starts_one_clone_whatever_the_clock_does(
    idle_node, monkeypatch, first_day, hour
):
    node = idle_node
    chance = random.Random(f"{first_day} {hour}")
    zone = ZoneInfo("Europe/Berlin")
    began = datetime.fromisoformat(first_day).replace(tzinfo=zone).astimezone(UTC)
    clock = node.at(format_time(began))
    node.configure(daily_clones=1000)
    schedule(node, f"30 {hour or '*'} * * *", timezone=zone.key)
    to_come = times_of(hour, 30, zone, began, days=6)
    change = began + timedelta(hours=26)
    expected = 0
    is_unfinished = False
    seen = set()

    def die(*_, **__):
        raise Killed

    def look():
        nonlocal expected, is_unfinished, to_come
        node.upkeep()
        if to_come[0] <= clock.now and not is_unfinished:
            expected += 1
            is_unfinished = True
            to_come = [time for time in to_come if time > clock.now]
        now = listed(node)
        seen.add(now["held_up"])
        assert started(node) == expected, clock.now
        assert parse_time(now["next_at"]) == to_come[0], clock.now

    while clock.now < began + timedelta(days=3):
        is_near_change = abs(clock.now - change) < timedelta(hours=4)
        clock.advance(minutes=chance.randint(10, 40) if is_near_change else chance.randint(30, 150))
        happening = chance.choice(["nothing", "step back", "sleep", "kill", "kill"])
        if happening == "step back":
            look()
            clock.advance(minutes=-(chance.randint(1, 70)))
        elif happening == "sleep" and clock.now > change + timedelta(hours=4):
            clock.advance(hours=chance.randint(3, 12))
        elif happening == "kill":
            with monkeypatch.context() as patch, contextlib.suppress(Killed):
                patch.setattr(Schedules, "note_firing", die)  # after its clone was added
                node.upkeep()
            node.node = LocalNode(node.owner.home, node.db, clock, node.owner.env)
        look()
        if is_unfinished and chance.random() < 0.6:
            node.call("stop", id=listed(node)["last_clone"])
            is_unfinished = False
    assert expected >= 3
    assert hour or "unfinished" in seen
