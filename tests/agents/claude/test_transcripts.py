"""Conversations as files: the owner's sessions, and folders that another machine packed."""

import json
import os
import re
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowclone_hub.agents.claude import KIND
from shadowclone_hub.agents.claude.conversations import project_folders
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import LONGEST_LINE
from tests.support.files import write

CONVERSATIONS = KIND.conversations


def said(text, kind="user", **more):
    return {"type": kind, "message": {"content": text}, **more}


def lines(*entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def test_the_sessions_of_a_checkout_are_those_begun_in_it_or_below_it(tmp_path):
    def session(cwd, text, *more, at=2000):
        name = f".claude/projects/{re.sub(r'[^a-z]', '-', cwd)}/{uuid.uuid4()}.jsonl"
        note = said("<local-command-caveat>", cwd=cwd)
        write(tmp_path, {name: lines(note, said(text, cwd=cwd), *more) + '{"half a li'})
        os.utime(tmp_path / name, (at, at))

    session("/code/app", "At the\nroot \x1b[2J")
    session("/code/app/web", "Below", {"type": "custom-title", "customTitle": "Named"}, at=3000)
    session("/code/app-web", "A neighbor with the same folder name")
    session("/code/app", "Too old", at=999)
    session("/code/app", "")
    since = datetime.fromtimestamp(1000, UTC)
    found = CONVERSATIONS.local_sessions({"HOME": str(tmp_path)}, Path("/code/app"), since)
    assert [each.title for each in found] == ["Named", "At the root \\x1b[2J"]


def test_a_packed_folder_gives_only_its_history(tmp_path):
    state = [{"type": kind} for kind in ("worktree-state", "permission-mode", "agent-setting")]
    history = said("Hello", permissionMode="bypassPermissions", sessionId="../old", slug="../x")
    files = {"conversation.jsonl": lines(*state, history), "settings.json": "{}"}
    write(tmp_path / "packed", files)
    fork = CONVERSATIONS.unpack(tmp_path / "packed", "../../escape", tmp_path / "private")
    [file] = (path for path in (tmp_path / "private").rglob("*") if path.is_file())
    assert file.stem == fork
    assert json.loads(file.read_text()) == said("Hello", sessionId=fork)
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_message_too_long_to_read_is_not_left_out_of_a_fork_in_silence(tmp_path):
    line = lines(said("Hello")).strip().ljust(LONGEST_LINE - 1) + "\n"
    write(tmp_path, {"conversation.jsonl": line})
    assert CONVERSATIONS.unpack(tmp_path, "id", tmp_path / "private")
    write(tmp_path, {"conversation.jsonl": f" {line}"})
    with pytest.raises(OwnerError, match="over 32 MiB"):
        CONVERSATIONS.unpack(tmp_path, "id", tmp_path / "private")


@pytest.mark.parametrize("content", [None, "", "junk", "-> ../other.jsonl", "-> /dev/zero"])
def test_a_damaged_folder_is_refused(tmp_path, content):
    write(tmp_path, {"other.jsonl": lines(said("Private")), "packed/file": ""})
    write(tmp_path, {} if content is None else {"packed/conversation.jsonl": content})
    with pytest.raises(OwnerError, match="Start without `from`"):
        CONVERSATIONS.unpack(tmp_path / "packed", "id", tmp_path / "private")
    assert list((tmp_path / "private").rglob("*.jsonl")) == []


@pytest.mark.parametrize("id", ["*", "../../x", str(uuid.UUID(int=1))])
def test_an_unknown_conversation_is_not_packed(tmp_path, id):
    write(tmp_path, {f"projects/a/{uuid.UUID(int=2)}.jsonl": lines(said("Another"))})
    assert not CONVERSATIONS.pack(tmp_path, id, tmp_path)


@pytest.mark.parametrize(("length", "found"), [(200, False), (201, True)])
def test_a_folder_name_that_claude_code_cuts_is_found_with_its_hash(tmp_path, length, found):
    (tmp_path / f"projects/-{'a' * 199}-hash").mkdir(parents=True)
    assert bool(project_folders(tmp_path, Path("/" + "a" * (length - 1)), exact=True)) == found


@pytest.mark.parametrize(("more", "title"), [(0, "Named"), (1, "Task")])
def test_a_sessions_name_is_sought_in_its_last_64_kib(tmp_path, more, title):
    end = lines({"type": "custom-title", "customTitle": "Named"}).ljust(64 * 1024 + more)
    write(tmp_path, {f".claude/projects/-app/{uuid.uuid4()}.jsonl": lines(said("Task")) + end})
    since = datetime.fromtimestamp(0, UTC)
    [session] = CONVERSATIONS.local_sessions({"HOME": str(tmp_path)}, Path("/app"), since)
    assert session.title == title


WORDS = st.sampled_from(["type", "user", "message", "content", "text", "attachment", "\ud800"])
VALUES = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda part: st.lists(part, max_size=2) | st.dictionaries(WORDS, part, max_size=3),
    max_leaves=8,
)


@given(entries=st.lists(VALUES | st.builds(said, VALUES), max_size=4))
def test_any_lines_unpack_and_give_a_recap(tmp_path, entries):
    write(tmp_path, {"conversation.jsonl": lines(said("Task"), *entries) + "[" * 100_000})
    assert uuid.UUID(CONVERSATIONS.unpack(tmp_path, "id", tmp_path / "private"))
    assert CONVERSATIONS.recap(tmp_path, "id").encode().startswith(b"Owner: Task")
