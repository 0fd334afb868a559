"""Whatever a desk session's files hold, it is listed, read and forked, or left out or refused."""

import contextlib
import json
import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub.agents import claude, codex
from shadowclone_hub.agents.codex import conversations as rollouts
from shadowclone_hub.base.errors import OwnerError
from tests.support.fuzzing import mangled, spoiled, spoilt

ID = "0a1b2c3d-0000-4000-8000-000000000001"
SOUND = "0a1b2c3d-0000-4000-8000-000000000002"
EVER = datetime.fromtimestamp(0, UTC)
NOW = "2027-01-02T10:00:00Z"
WORDS = [{"type": "text", "text": "Fix it"}]
JUNK = [None, [], 10**400, "/app/\0", "/app/\ud800", "\x1b[2J", "0001-01-01T00:00:00+01:00"]


def claudes_files(id):
    entry = {"uuid": id, "cwd": "/app", "timestamp": NOW}
    note = {"sessionId": id, "pid": os.getpid(), "startedAt": 2**42, "status": "busy"}
    transcript = [
        entry | {"type": "user", "message": {"content": "Fix it"}},
        entry | {"type": "assistant", "message": {"content": WORDS}},
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "And this"}},
        {"type": "custom-title", "customTitle": "A name"},
    ]
    return {f".claude/projects/-app/{id}.jsonl": transcript, f".claude/sessions/{id}.json": [note]}


def rollout_of(id):
    return f"rollout-2027-01-02T10-00-00-{id}.jsonl"


def codexs_files(id):
    base = {"history_base": {"thread_id": SOUND, "end_byte_offset": 500}} if id == ID else {}
    payloads = [
        ("session_meta", {"id": id, "cwd": "/app", "source": "cli", **base}),
        ("turn_context", {"cwd": "/app", "approval_policy": "on-request"}),
        ("event_msg", {"type": "user_message", "message": "Fix it"}),
        (
            "event_msg",
            {"type": "item_completed", "item": {"type": "AgentMessage", "content": WORDS}},
        ),
        ("response_item", {"type": "function_call", "call_id": "a", "input": "require_escalated"}),
    ]
    rollout = [{"type": type, "timestamp": NOW, "payload": payload} for type, payload in payloads]
    return {
        f".codex/sessions/2027/01/02/{rollout_of(id)}": rollout,
        ".codex/session_index.jsonl": [{"id": id, "thread_name": "A name"}],
    }


def line_of(record):
    return json.dumps(record).encode()


@pytest.fixture(params=[(claude, claudes_files), (codex, codexs_files)], ids=["claude", "codex"])
def desk(request, tmp_path, monkeypatch):
    """The records of one session by their places, and a check with another line in one place."""
    agent, files_of = request.param
    conversations = agent.KIND.conversations
    monkeypatch.setattr(rollouts, "writers", lambda: {rollout_of(ID): psutil.Process()})
    environ = {"HOME": str(tmp_path)}
    files = files_of(SOUND) | files_of(ID)

    def write(name, lines):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"".join(line + b"\n" for line in lines))

    def fork(session):
        with tempfile.TemporaryDirectory() as packed, tempfile.TemporaryDirectory() as private:
            id = conversations.pack_local(session, environ, Path(packed))
            assert len(conversations.recap(Path(packed), id).encode()) < 200_000
            copy = conversations.unpack(Path(packed), id, Path(private))
            assert conversations.last_spoken_in(Path(private), EVER) in (copy, SOUND, None)

    def check(place, line):
        name, number = place
        lines = [line_of(record) for record in files[name]]
        write(name, [*lines[:number], line, *lines[number + 1 :]])
        try:
            found = conversations.local_sessions(environ, Path("/app"), EVER)
            assert SOUND in [session.id for session in found]
            for session in (each for each in found if each.id == ID):
                assert len(session.title.encode().decode()) <= 100
                assert "\x1b" not in session.title
                if folder := conversations.last_folder(session):
                    assert b"\0" not in bytes(folder)
                assert all(type(each.text) is str for each in conversations.last_speeches(session))
                with contextlib.suppress(OwnerError):
                    fork(session)
        finally:
            write(name, lines)

    for name, records in files.items():
        write(name, map(line_of, records))
    assert len(conversations.local_sessions(environ, Path("/app"), EVER)) == 2
    own = files_of(ID).items()
    return {(name, at): each for name, records in own for at, each in enumerate(records)}, check


def test_junk_in_each_field(desk):
    records, check = desk
    for place, record in records.items():
        check(place, b"[" * 100_000)
        for other in spoiled(JUNK, record):
            check(place, line_of(other))


def test_any_damage_to_a_line(desk):
    records, check = desk
    lines = {at: spoilt([it]).map(str.encode) | mangled(line_of(it)) for at, it in records.items()}

    @settings(max_examples=60)
    @given(st.sampled_from(list(lines)), st.data())
    def damage(place, data):
        check(place, data.draw(lines[place]))

    damage()
