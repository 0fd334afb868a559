"""What the kinds of agent share: recaps, keys and broken lines."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowclone_hub.agents.conversations import dialogue_of
from shadowclone_hub.agents.driver import Dropped, Emit, Ended, Heard, Outcome, UnreadableMessage
from shadowclone_hub.agents.login import holds_a_secret
from shadowclone_hub.agents.messages import events_of_broken, parse_message
from tests.agents.acp import test_driver as acp
from tests.agents.claude import test_driver as claude
from tests.agents.codex import test_driver as codex


@pytest.mark.parametrize(("more", "gap"), [(0, []), (1, ["(Messages left out here: 1.)"])])
def test_a_recap_keeps_the_task_and_the_last_40000_characters(more, gap):
    last = [f"{number:x>3993}" for number in range(10)]
    last[-1] += "x" * more
    recap = dialogue_of(("Owner", text) for text in ["The task", *last])
    assert recap.split("\n\n") == ["Owner: The task", *gap, *(f"Owner: {t}" for t in last[more:])]


@pytest.mark.parametrize(("length", "ellipsis"), [(4000, ""), (4001, "…")])
def test_a_recap_marks_a_message_that_it_cuts(length, ellipsis):
    assert dialogue_of([("Agent", "x" * length)]) == f"Agent: {'x' * 4000}{ellipsis}"


@pytest.mark.parametrize(("secret", "held"), [("123456", True), ("12345", False)])
def test_a_value_of_under_six_characters_is_no_secret(secret, held):
    assert holds_a_secret("KEY=1234567", [secret]) == held


@pytest.mark.parametrize("line", [b"", b"Loading", b"[]", b"9" * 5000, b"[" * 100_000], ids=len)
def test_a_line_that_is_no_object_is_unreadable(line):
    with pytest.raises(UnreadableMessage):
        parse_message(line)


def at_work(agent):
    if agent is acp:
        return acp.Talk().started().driver
    if agent is claude:
        return claude.play()[0]
    driver = codex.new_driver()
    codex.play(driver, codex.OPENING)
    return driver


AWAITED = [
    (acp, acp.permission(title="DAMAGE")),
    (acp, {"jsonrpc": "2.0", "id": 3, "result": {"stopReason": "DAMAGE"}}),
    (claude, claude.request("Bash", {"command": "DAMAGE"})),
    (claude, {"type": "result", "result": "DAMAGE", "is_error": True}),
    (codex, codex.call("item/commandExecution/requestApproval", 1, command="DAMAGE")),  # id last
    (codex, codex.end(status="failed", message="DAMAGE")),
]


@pytest.mark.parametrize(("agent", "message"), AWAITED)
def test_a_broken_request_or_result_fails_the_turn(agent, message):
    whole = json.dumps(message).encode()
    for damage in (b"[" * 100_000, b"9" * 5000 + b"x", b'"a "quote', b'"\xff\t"'):
        [ended] = events_of_broken(whole.replace(b'"DAMAGE"', damage), at_work(agent))
        assert isinstance(ended, Ended)
        assert ended.outcome == Outcome.FAILED


def test_a_cut_request_that_no_clone_serves_is_refused():
    line = b'{"jsonrpc":"2.0","id":"w","method":"fs/write_text_file","params":{"content":"cu'
    [sent] = events_of_broken(line, at_work(acp))
    assert sent.message["id"] == "w"
    assert "error" in sent.message


@pytest.mark.parametrize("agent", [acp, claude, codex])
def test_other_broken_lines_mean_nothing(agent):
    lines = [b"", b"Loading", b"{", b"{ id: 1 }", b'{"level":1,"words":"cu']
    lines += [b'{"method":"item/completed","params":{"id":1,', b'{"type":"user","message":{']
    assert [events_of_broken(line, at_work(agent)) for line in lines] == [[]] * len(lines)


@given(st.sampled_from(AWAITED), st.integers(0, 250), st.integers(0, 250), st.binary(max_size=8))
def test_no_broken_line_raises_or_asks_the_owner(awaited, start, length, junk):
    whole = json.dumps(awaited[1]).encode()
    line = whole[:start] + junk + whole[start + length :]
    for event in events_of_broken(line, at_work(awaited[0])):
        assert isinstance(event, Ended | Emit | Heard | Dropped)
