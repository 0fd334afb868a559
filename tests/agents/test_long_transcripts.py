"""Of a session at the desk, only the last 8 MiB are read for its last messages."""

import json
from types import SimpleNamespace

import pytest

from shadowclone_hub.agents.kind import BUILT_IN
from shadowclone_hub.agents.kinds import kind_of

TAIL = 8 * 1024 * 1024
SAID = {
    "claude": lambda text: {"type": "user", "message": {"content": text}},
    "codex": lambda text: {
        "type": "event_msg",
        "payload": {"type": "user_message", "message": text},
    },
}


@pytest.mark.parametrize("agent", BUILT_IN, ids=lambda agent: agent.name)
@pytest.mark.parametrize(("size", "heard"), [(TAIL, ["first", "last"]), (TAIL + 1, ["last"])])
def test_a_message_counts_if_it_lies_whole_in_the_tail(tmp_path, agent, size, heard):
    first, last = (json.dumps(SAID[agent.name](text)) for text in ("first", "last"))
    file = tmp_path / "session.jsonl"
    file.write_text(f"{first}\n{{}}".ljust(size - len(last) - 2) + f"\n{last}\n")
    speeches = kind_of(agent).conversations.last_speeches(SimpleNamespace(file=file))
    assert [speech.text for speech in speeches] == heard
