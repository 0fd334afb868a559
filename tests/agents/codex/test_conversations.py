"""Conversations from a local session, and from one clone to another."""

import itertools
import json
import os
import subprocess
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowclone_hub.agents.codex import KIND
from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.errors import OwnerError
from tests.support.model import Run, Say

CONVERSATIONS = KIND.conversations
THREAD = str(uuid.UUID(int=1))
PARENT = str(uuid.UUID(int=2))


def folder(path):
    path.mkdir(parents=True)
    return path


def rollout(packed, id, *said, **header):
    lines = [{"type": "session_meta", "payload": {"id": id, **header}}]
    lines += [
        {"type": "event_msg", "payload": {"type": "user_message", "message": s}} for s in said
    ]
    file = packed / f"rollout-2026-01-02T03-04-05-{id}.jsonl"
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return file


@pytest.mark.programs
async def test_a_live_local_session_goes_on_in_a_clone_with_the_clones_rights(
    harness, model, tmp_path
):
    harness.commit({"app/file": ""})
    environ = harness.env
    since = datetime.now(UTC) - timedelta(days=7)
    headless = [harness.owner.bin / "codex", "exec", "--skip-git-repo-check", "A headless task"]
    for place in (harness.checkout, harness.home):
        subprocess.run(headless, env=environ, cwd=place, stdin=subprocess.DEVNULL, check=True)
    async with harness.local_session("app") as local:
        parent = await local.start(sandbox="danger-full-access", approvalPolicy="never")
        await local.turn(parent, "The first words " + model.script(Say("The first answer")))
        fork = (await local.call("thread/fork", threadId=parent, excludeTurns=True))["thread"]["id"]
        await local.turn(parent, "Only in the parent")
        await local.turn(fork, "The second words")
        await local.turn(fork, "Taken back")
        last, *_ = (await local.call("thread/turns/list", threadId=fork))["data"]
        await local.call("thread/revert", threadId=fork, beforeTurnId=last["id"])
        await local.turn(fork, "The third words")
        await local.call("thread/name/set", threadId=fork, name="My fork")

        sessions = {
            s.title[:15]: s for s in CONVERSATIONS.local_sessions(environ, harness.checkout, since)
        }
        assert set(sessions) == {"A headless task", "The first words", "My fork"}
        assert (
            CONVERSATIONS.local_sessions(environ, harness.checkout, since + timedelta(days=8)) == []
        )
        packed = folder(tmp_path / "packed")
        id = CONVERSATIONS.pack_local(sessions["My fork"], environ, packed)
    before = sessions["My fork"].file.read_bytes()
    harness.config_file.write_text(harness.config_file.read_text().replace("scripted", "renamed"))

    conversation = CONVERSATIONS.unpack(packed, id, harness.private)
    look = Run("pwd")
    turn = await harness.turn(model.script(look), Mode.ASK, conversation=conversation)
    assert not turn[0].fresh
    conversation = turn.conversation
    for history in (model.heard, CONVERSATIONS.recap(packed, id)):
        places = [
            history.index(f"The {n}")
            for n in ("first words", "first answer", "second words", "third words")
        ]
        assert places == sorted(places)
        assert "Only in the parent" not in history
        assert "Taken back" not in history
    assert f"{harness.workspace}\n" in harness.outputs()[-1]
    assert model.heard.rindex("`workspace-write`") > model.heard.rindex("`danger-full-access`")
    assert sessions["My fork"].file.read_bytes() == before

    again = folder(tmp_path / "again")
    assert CONVERSATIONS.pack(harness.private, conversation, again)
    harness.private = harness.private.with_name("second")
    await harness.turn(
        "On", conversation=CONVERSATIONS.unpack(again, conversation, harness.private)
    )
    assert "The first words" in model.heard
    assert f"{harness.workspace}\n" in harness.outputs()[-1]


def test_only_the_threads_own_plain_files_are_unpacked(tmp_path):
    packed = folder(tmp_path / "packed")
    private = tmp_path / "private"
    base = {"history_base": {"thread_id": PARENT, "end_byte_offset": 1000}}
    files = [rollout(packed, THREAD, **base), rollout(packed, PARENT)]
    rollout(packed, str(uuid.UUID(int=3)))
    (packed / "config.toml").write_text("planted")
    assert CONVERSATIONS.unpack(packed, THREAD, private) == THREAD
    unpacked = {path for path in private.rglob("*") if path.is_file()}
    assert unpacked == {private / "sessions/2026/01/02" / file.name for file in files}


@pytest.mark.parametrize("fault", ["no parent", "link", "pipe", "loop", "other id", "path as id"])
def test_a_conversation_that_is_not_whole_is_refused(tmp_path, fault):
    packed = folder(tmp_path / "packed")
    parent = THREAD if fault == "loop" else PARENT
    file = rollout(packed, THREAD, history_base={"thread_id": parent})
    if fault == "link":
        (packed / rollout(tmp_path, PARENT).name).symlink_to(rollout(tmp_path, PARENT))
    elif fault == "pipe":
        os.mkfifo(packed / rollout(tmp_path, PARENT).name)
    elif fault == "other id":
        rollout(tmp_path, PARENT).replace(file)
    with pytest.raises(OwnerError, match="did not arrive whole"):
        CONVERSATIONS.unpack(
            packed, "../*" if fault == "path as id" else THREAD, tmp_path / "private"
        )
    assert not (tmp_path / "private").exists()


def test_a_half_written_line_is_not_packed(tmp_path):
    file = rollout(folder(tmp_path / "private/sessions/2026/01/02"), THREAD, "Whole")
    whole = file.read_text()
    file.write_text(whole + '{"half')
    packed = folder(tmp_path / "packed")
    assert not CONVERSATIONS.pack(tmp_path / "private", PARENT, packed)
    assert CONVERSATIONS.pack(tmp_path / "private", THREAD, packed)
    assert (packed / file.name).read_text() == whole


def test_a_conversation_has_any_number_of_ancestors(tmp_path):
    ids = [str(uuid.UUID(int=number)) for number in range(1, 1003)]
    rollout(tmp_path, ids[-1], "The task")
    for id, parent in itertools.pairwise(ids):
        rollout(tmp_path, id, history_base={"thread_id": parent, "end_byte_offset": 1000})
    assert CONVERSATIONS.recap(tmp_path, THREAD) == "Owner: The task"


_WORDS = st.sampled_from(
    "type payload id history_base thread_id end_byte_offset item content text message session_meta "
    f"event_msg item_completed UserMessage user_message cwd source {THREAD}".split()
)
_VALUES = st.recursive(
    st.none() | st.integers() | _WORDS | st.sampled_from(["", "\0", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_WORDS, inner, max_size=4),
    max_leaves=8,
)


@given(
    header=st.dictionaries(_WORDS, _VALUES, max_size=3),
    payloads=st.lists(_VALUES, max_size=3),
    junk=st.binary(),
)
def test_any_packed_file_is_taken_or_refused(tmp_path_factory, header, payloads, junk):
    packed = tmp_path_factory.mktemp("packed")
    lines = [{"type": "session_meta", "payload": {"id": THREAD} | header}]
    lines += [{"type": "event_msg", "payload": payload} for payload in payloads]
    text = "".join(json.dumps(line) + "\n" for line in lines).encode() + junk
    rollout(packed, THREAD).write_bytes(text)
    assert isinstance(CONVERSATIONS.recap(packed, THREAD), str)
    try:
        CONVERSATIONS.unpack(packed, THREAD, packed / "private")
    except OwnerError:
        assert not (packed / "private").exists()
    else:
        assert [file.read_bytes() for file in packed.glob("private/**/*.jsonl")] == [text]
