"""Settings and the outbox, on a real hub.db."""

import pytest

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.outbox import MOST_EVENTS, Event, EventKind, Outbox
from shadowclone_hub.base.settings import HubSettings, Settings, name_from_host


@pytest.fixture
def db(tmp_path):
    with open_hub_database(Home(tmp_path)) as db:
        yield db


def test_a_setting_that_another_program_changes_counts_at_once(db, tmp_path):
    settings = Settings(db, HubSettings)
    assert settings.read().connector_url == "http://127.0.0.1:4517/mcp"
    with open_hub_database(Home(tmp_path)) as other:
        Settings(other, HubSettings).change(public_url="https://hub.example", allow=["tailnet"])
    assert settings.read() == HubSettings(public_url="https://hub.example", allow=("tailnet",))


def test_a_setting_of_a_later_release_is_ignored(db):
    db.run("INSERT INTO settings VALUES ('colour', '1')")
    assert Settings(db, HubSettings).read() == HubSettings()


@pytest.mark.parametrize("stored", ["{", "null", '"many"'])
def test_a_garbled_setting_is_damage_and_never_the_default(db, stored):
    db.run("INSERT INTO settings VALUES ('port', ?)", stored)
    with pytest.raises(StorageError, match=r"hub\.db is damaged"):
        Settings(db, HubSettings).read()


@pytest.mark.parametrize(
    ("host", "name"),
    [("Ann's MacBook.local", "ann-s-macbook"), ("_", "node"), ("x" * 40, "x" * 32)],
)
def test_any_host_name_gives_a_node_name(monkeypatch, host, name):
    monkeypatch.setattr("socket.gethostname", lambda: host)
    assert name_from_host() == name


def test_a_full_outbox_drops_its_oldest_event(db):
    outbox = Outbox(db)
    with db.transaction():
        for number in range(MOST_EVENTS + 1):
            outbox.add(Event(EventKind.NODE_APPROVED, {"node": str(number)}, utc_now()))

    assert outbox.oldest().facts == {"node": "1"}
    outbox.remove(outbox.oldest())
    assert outbox.oldest().facts == {"node": "2"}
