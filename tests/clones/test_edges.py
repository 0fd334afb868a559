"""A node's smaller limits, each at it and past it."""

from datetime import UTC, datetime, timedelta

from shadowclone_hub.clones import schedules
from shadowclone_hub.clones.records import Delivery


def test_the_gaps_in_an_attachment(own_node):
    own_node.configure(max_clones=0)
    part = {"id": own_node.start("A task"), "name": "a.txt", "data": "eA==", "size": 300}
    for offset in range(0, 200, 2):
        own_node.call("attach", **part, offset=offset)
    assert own_node.refusal("attach", **part, offset=200)["code"] == "limit"
    own_node.call("attach", **part, offset=1)


def test_the_lines_that_go_with_a_comment(own_node):
    clone = own_node.finish("run: seq -f row%g 60 > rows; printf '%0200d\\n%0201d\\n' 1 1 > long")
    own_node.wait_for_runners()
    own_node.configure(max_clones=0)
    own_node.call("send", id=clone["id"], comments=["rows:1-41:Why?", "long:1:Why?"])
    [message] = own_node.store.messages(clone["id"], Delivery.PENDING)
    assert "row40" in message.text
    assert "row41" not in message.text
    assert f"1 | {1:0200}\n" in message.text
    assert f"2 | {0:0200}…\n" in message.text


def test_the_firings_that_a_schedule_remembers(own_node, monkeypatch):
    monkeypatch.setattr(schedules, "_MOST_FIRINGS", 2)
    id = own_node.call("schedule", task="a", when="@yearly", timezone="UTC")["schedule"]["id"]
    stored = schedules.Schedules(own_node.db, own_node.clock)
    times = [datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days) for days in range(3)]
    for time in times:
        stored.note_firing(id, time)
    assert [stored.has_fired(id, time) for time in times] == [False, True, True]
