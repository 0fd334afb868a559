"""The bounds on what an agent, a client or a long day can pile up, at each and just past it."""

import base64
from datetime import timedelta

import pytest
import trio

from shadowclone_hub.agents import claude
from shadowclone_hub.agents.kind import Agent, LocalSession
from shadowclone_hub.base import disk
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones import desk_sessions
from shadowclone_hub.clones.log import Log
from shadowclone_hub.clones.recap import recap_of
from shadowclone_hub.clones.records import Delivery, StoredMessage
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.node.operations.trial import try_launch
from shadowclone_hub.runner import agent_pipes, self_test, turn
from shadowclone_hub.runner.journal import Journal
from tests.support.clock import FakeClock
from tests.support.waiting import until

ASKS_FOR_EVER = ("yes", '{"jsonrpc": "2.0", "id": 1, "method": "unknown"}')


@pytest.fixture
def id(own_node):
    own_node.configure(max_clones=0)
    return own_node.start("A task")


def recap_after(own_node, id, *messages):
    for text in messages:
        own_node.store.post(StoredMessage(clone_id=id, text=text, caller="the owner"))
    for message in own_node.store.messages(id, Delivery.PENDING):
        own_node.store.set_delivery(message.id, Delivery.DELIVERED)
    return recap_of(own_node.context, own_node.store.clone(id), None)


def test_a_recap_has_the_last_ten_messages_and_counts_the_others(own_node, id):
    recap = recap_after(own_node, id, "First", *["More"] * 9)
    assert "First" in recap
    assert "left out" not in recap
    recap = recap_after(own_node, id, "Last")
    assert "First" not in recap
    assert "1 message, left out" in recap
    assert "A task" in recap
    assert "Last" in recap


def test_a_recap_cuts_a_long_message_and_says_so(own_node, id):
    assert recap_after(own_node, id, "x" * 3000).endswith("x" * 3000)
    assert recap_after(own_node, id, "y" * 3001).endswith(" " + "y" * 3000 + "[cut]")


def test_warnings_past_the_room_in_a_summary_are_still_in_the_log(own_node, id):
    journal = Journal(own_node.context, id, Log(own_node.owner.home.logs / id))
    for number in range(8):
        journal.warn(Warn.DROPPED, f"{number}" * 599)
    journal.warn(Warn.RECAP, "The last that fits.")
    journal.warn(Warn.FALLBACK, "One more.")
    warnings = own_node.clone(id)["warnings"]
    assert len(warnings) == 9
    assert warnings[-1] == {"code": "recap", "text": "The last that fits."}
    assert "One more." in own_node.text(id, "log")


def test_an_attachment_may_arrive_in_a_hundred_pieces_that_do_not_touch(own_node, id):
    def attach(offset):
        data = base64.b64encode(b"x").decode()
        return own_node.attempt("attach", id=id, name="a", data=data, offset=offset, size=1000)

    assert not any("error" in attach(2 * number) for number in range(100))
    assert attach(200)["error"]["code"] == "limit"
    assert ["error" in attach(offset) for offset in (1, 200)] == [False, False]


def test_sessions_gives_the_newest_twenty_of_the_last_week(own_node, monkeypatch, tmp_path):
    own_node.clock = FakeClock()
    asked_since = []
    own_node.register(sessions=True)
    found = [
        LocalSession(
            id=str(n), title="", updated_at=own_node.clock() - timedelta(hours=n), file=tmp_path
        )
        for n in reversed(range(21))
    ]

    def local_sessions(_environ, _checkout, since):
        asked_since.append(since)
        return found

    monkeypatch.setattr(claude.KIND.conversations, "local_sessions", local_sessions)
    monkeypatch.setattr(desk_sessions, "kind_of", lambda _: claude.KIND)
    assert [each["id"] for each in own_node.call("sessions")["sessions"]] == [*map(str, range(20))]
    assert set(asked_since) == {own_node.clock() - timedelta(days=7)}


@pytest.mark.parametrize(
    ("command", "module", "limit", "value", "words"),
    [
        (("sleep", "1000"), turn, "OPENING_SECONDS", 0.1, "not ready within 0.1 s"),
        (("sleep", "1000"), self_test, "_SECONDS", 0.1, "did not finish within 0.1 s"),
        (ASKS_FOR_EVER, agent_pipes, "_MOST_UNREAD_LINES", 10, "does not read the answers"),
    ],
)
def test_an_agent_that_gets_nowhere_is_ended(
    owner, monkeypatch, command, module, limit, value, words
):
    monkeypatch.setattr(module, limit, value)
    monkeypatch.setattr(agent_pipes, "_FAREWELL_SECONDS", 0)
    with pytest.raises(OwnerError, match=words):
        trio.run(try_launch, owner.home, owner.env, None, Agent(name="odd", command=command))
    until(lambda: not owner.processes(), "every process to be gone")


def test_the_reserve_is_filled_up_again_and_never_grows(owner):
    owner.home.create()
    sizes = []
    for step in (disk.keep_reserve, disk.release_reserve, disk.keep_reserve, disk.keep_reserve):
        step(owner.home)
        sizes.append((owner.home.state / "reserve").stat().st_size / 2**20)
    assert sizes == [8, 6, 8, 8]


def test_a_request_that_cannot_be_read_fails_the_turn_and_does_not_hang_it(own_node):
    line = b'{"jsonrpc":"2.0","id":9,"method":"session/request_permission","params":{"cut'
    assert (
        "cannot be read" in own_node.finish(f"raw: {line!r}\nrun: sleep 1000", "failed")["reason"]
    )
