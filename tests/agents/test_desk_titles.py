"""What a desk session is called, and which are too empty to be listed."""

import uuid
from datetime import UTC, datetime
from pathlib import Path

import pytest

from shadowclone_hub.agents import claude, codex
from tests.agents.claude.test_transcripts import lines, said
from tests.support.desk import Desk
from tests.support.files import write
from tests.support.waiting import until

# As Claude Code 2.1.358 wrote them at a terminal.
CLEAR = (
    "<command-name>/clear</command-name>\n            <command-message>clear</command-message>\n"
    "            <command-args></command-args>"
)
SHELL = ["<bash-input>ls</bash-input>", "<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>"]


def titles(agent, home, checkout=Path("/app")):
    since = datetime.fromtimestamp(0, UTC)
    found = agent.KIND.conversations.local_sessions({"HOME": str(home)}, checkout, since)
    return [session.title for session in found]


@pytest.mark.programs
def test_a_session_that_began_with_a_command_is_called_as_that_was_typed(owner, model):
    checkout = owner.repository()
    write(owner.user_home, {".claude/commands/tidy.md": "Tidy up $ARGUMENTS"})
    with Desk(owner, checkout, "claude", model, "/tidy the imports"):
        found = until(lambda: titles(claude, owner.user_home, checkout), "the session")
    assert found == ["/tidy the imports"]


@pytest.mark.parametrize(
    ("messages", "expected"),
    [([CLEAR], []), ([CLEAR, "Fix the login"], ["Fix the login"]), (SHELL, ["!ls"])],
)
def test_claude_codes_own_commands_are_no_title(tmp_path, messages, expected):
    entries = (said(text, cwd="/app") for text in messages)
    write(tmp_path, {f".claude/projects/-app/{uuid.uuid4()}.jsonl": lines(*entries)})
    assert titles(claude, tmp_path) == expected


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([], []),
        ([""], ["(untitled)"]),  # only a picture
        (["# Context from my IDE setup:\n\n## My request for Codex:\nFix it\n"], ["Fix it"]),
    ],
)
def test_a_codex_thread_is_called_by_the_owners_words(tmp_path, messages, expected):
    id = str(uuid.uuid4())
    header = {"type": "session_meta", "payload": {"id": id, "cwd": "/app"}}
    payloads = ({"type": "user_message", "message": text} for text in messages)
    rollout = lines(header, *({"type": "event_msg", "payload": each} for each in payloads))
    write(tmp_path, {f".codex/sessions/2027/01/02/rollout-2027-01-02T10-00-00-{id}.jsonl": rollout})
    assert titles(codex, tmp_path) == expected
