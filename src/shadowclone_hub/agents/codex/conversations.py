"""Codex's conversations: files called rollouts, of which each may continue another."""

import contextlib
import functools
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import IO

import attrs

from shadowclone_hub.agents.codex.configuration import owners_folder
from shadowclone_hub.agents.codex.open_sessions import state_of, writers
from shadowclone_hub.agents.conversations import (
    AGENT,
    OWNER,
    TAIL_BYTES,
    UUID,
    Conversations,
    Speech,
    folder_of,
    is_plain_file,
    last_records,
    latest_of,
    modified_at,
    records,
)
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import Environ, LocalSession
from shadowclone_hub.agents.shapes import count, table, tables, texts
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import private as private_opener
from shadowclone_hub.base.text import one_line

# A thread that was taken back to an earlier turn goes on in a rollout with an id of its own.
_NAME = re.compile(
    rf"rollout-(\d{{4}})-(\d\d)-(\d\d)T\d\d-\d\d-\d\d-(?P<thread>{UUID})(?:_(?P<own>{UUID}))?\.jsonl",
    re.ASCII,
)
_ROLLOUTS = "sessions/*/*/*/rollout-*"
# An editor's extension puts the open files before the owner's words.
_AFTER_IDE_CONTEXT = "## My request for Codex:"


class CodexConversations(Conversations):
    """Packs a conversation as its rollouts, under their own names."""

    def local_sessions(
        self, environ: Environ, checkout: Path, not_before: datetime
    ) -> list[LocalSession]:
        """List the owner's threads that began in the checkout, without subagents'."""
        folder = owners_folder(environ)
        sessions = []
        open_files = functools.cache(writers)
        index = folder / "session_index.jsonl"
        entries = _records(index) if is_plain_file(index) else ()
        names = {str(entry.get("id")): entry.get("thread_name") for entry in entries}
        for id, file in _newest(folder.glob(_ROLLOUTS)).items():
            with contextlib.suppress(OSError):  # Codex may archive it meanwhile
                updated_at = modified_at(file)
                header = _header(file) if updated_at >= not_before else {}
                cwd = folder_of(header)
                if _is_subagent(header) or cwd is None:
                    continue
                is_here = Path(os.path.realpath(cwd)).is_relative_to(checkout.resolve())
                if is_here and (opening := _opening(file, header)):
                    title = one_line(str(names.get(id) or opening), 80)
                    session = LocalSession(id=id, title=title, updated_at=updated_at, file=file)
                    if writer := open_files().get(file.name):
                        state = state_of(id, _last_records(file), writer)
                        session = attrs.evolve(session, state=state)
                    sessions.append(session)
        return sessions

    def last_folder(self, session: LocalSession) -> Path | None:
        """Read it from the last turn, since a thread can be resumed elsewhere."""
        folder = None
        for record in _records(session.file):
            if record.get("type") in ("session_meta", "turn_context"):
                folder = folder_of(table(record, "payload")) or folder
        return folder

    def last_speeches(self, session: LocalSession) -> list[Speech]:
        return list(_speeches(_last_records(session.file)))

    def pack_local(self, session: LocalSession, environ: Environ, packed: Path) -> str:
        if not self.pack(owners_folder(environ), session.id, packed):
            raise OwnerError("That Codex session, or one that it continues, is gone. Pick another.")
        return session.id

    def pack(self, private: Path, conversation: str, packed: Path) -> bool:
        """Copy a thread's rollout and those that it continues."""
        files = [*private.glob(_ROLLOUTS), *private.glob("archived_sessions/rollout-*")]
        lineage = _lineage(files, conversation)
        for file, _ in lineage:
            with (
                _open(file) as source,
                open(packed / file.name, "xb", opener=private_opener) as copy,
            ):
                # A live session's last line may be half written.
                copy.writelines(line for line in source if line.endswith(b"\n"))
        return bool(lineage)

    def unpack(self, packed: Path, conversation: str, private: Path) -> str:
        """Copy the rollouts in. The fork keeps its id, which nothing else in that folder has."""
        lineage = _lineage(list(packed.iterdir()), conversation)
        if not lineage:
            raise OwnerError("The Codex conversation did not arrive whole. Start the clone again.")
        for file, _ in lineage:
            year, month, day = file.name.split("T")[0].split("-")[1:]
            folder = private / "sessions" / year / month / day
            folder.mkdir(parents=True, exist_ok=True)
            with (
                _open(file) as source,
                open(folder / file.name, "wb", opener=private_opener) as copy,
            ):
                shutil.copyfileobj(source, copy)
        return conversation

    def mark(self, private: Path, conversation: str) -> str | None:
        """Return the length of its rollout, to which Codex only appends."""
        file = _only_rollout(private, conversation)
        return str(file.stat().st_size) if file else None

    def cut(self, private: Path, conversation: str, mark: str) -> str | None:
        """Copy that much of the rollout as a new thread, which needs no running Codex."""
        file = _only_rollout(private, conversation)
        if file is None or file.stat().st_size < int(mark):
            return None
        fork = str(uuid.uuid4())
        target = file.with_name(file.name.replace(conversation, fork))
        with _open(file) as source, open(target, "xb", opener=private_opener) as copy:
            for line in source:
                if source.tell() > int(mark) or not line.endswith(b"\n"):
                    break
                copy.write(line.replace(conversation.encode(), fork.encode()))
        return fork

    def last_spoken_in(self, private: Path, since: datetime) -> str | None:
        spoken = (
            (id, record)
            for id, file in _newest(private.glob(_ROLLOUTS)).items()
            if modified_at(file) >= since and not _is_subagent(_header(file))
            for record in _records(file)
            if any(_speeches([record]))
        )
        return latest_of(spoken, since)

    def speeches(self, packed: Path, conversation: str) -> Iterator[Speech]:
        for file, end in reversed(_lineage(list(packed.iterdir()), conversation)):
            yield from _speeches(_records(file, end))


def _opening(file: Path, header: Json) -> str | None:
    """Return the owner's first words in a rollout. None if nothing was ever said in its thread."""
    is_empty = not header.get("history_base")
    for speaker, text in _speeches(_records(file)):
        is_empty = False
        if speaker == OWNER and (words := text.rpartition(_AFTER_IDE_CONTEXT)[2].strip()):
            return words
    return None if is_empty else "(untitled)"


def _only_rollout(private: Path, thread: str) -> Path | None:
    """Find a thread's rollout, unless it was taken back at a terminal and so has several."""
    file = _newest(private.glob(_ROLLOUTS)).get(thread)
    return file if file and file.stem.endswith(f"-{thread}") else None


def _lineage(files: list[Path], thread: str) -> list[tuple[Path, int | None]]:
    """List a thread's rollout and its ancestors, with where each ends. Empty if one is gone."""
    by_id = {}
    for each in files:
        name = _NAME.fullmatch(each.name)
        if name and is_plain_file(each):
            by_id[name["own"] or name["thread"]] = each
    lineage: list[tuple[Path, int | None]] = []
    file = _newest(by_id.values()).get(thread)
    end = None
    while file:
        header = _header(file)
        if str(header.get("id")) not in file.name:
            break
        lineage.append((file, end))
        base = table(header, "history_base")
        if not base:
            return lineage
        file = by_id.pop(str(base.get("thread_id")), None)  # each is taken once, so a loop ends
        end = count(base.get("end_byte_offset"))
    return []


def _newest(files: Iterable[Path]) -> dict[str, Path]:
    """Find each thread's latest rollout. Names sort by time."""
    named = ((_NAME.fullmatch(file.name), file) for file in sorted(files, key=lambda f: f.name))
    return {name["thread"]: file for name, file in named if name and is_plain_file(file)}


def _header(file: Path) -> Json:
    """Read the facts about a rollout that are in its first line."""
    with _open(file) as lines:
        first = next(records(lines), {})
    return table(first, "payload") if first.get("type") == "session_meta" else {}


def _is_subagent(header: Json) -> bool:
    return "subagent" in table(header, "source")


def _speeches(rollout: Iterable[Json]) -> Iterator[Speech]:
    """Yield what was said in these records of a rollout."""
    for record in rollout:
        match record.get("type"), record.get("payload"):
            case "event_msg", {"type": "user_message", "message": str(text)}:
                yield Speech(OWNER, text)
            case "event_msg", {"type": "agent_message", "message": str(text)}:
                yield Speech(AGENT, text)
            case "event_msg", {
                "type": "item_completed",
                "item": {"type": "Plan", "text": str(text)},
            }:
                yield Speech(AGENT, text)
            case "event_msg", {
                "type": "item_completed",
                "item": {"type": "UserMessage" | "AgentMessage" as kind, "content": content},
            }:
                parts = texts([part.get("text") for part in tables(content)])
                yield Speech(OWNER if kind == "UserMessage" else AGENT, "\n".join(parts))


def _records(file: Path, end: int | None = None) -> Iterator[Json]:
    with _open(file) as lines:
        yield from records(lines, end)


def _last_records(file: Path) -> Iterator[Json]:
    with _open(file) as lines:
        yield from last_records(lines, TAIL_BYTES)


def _open(file: Path) -> IO[bytes]:
    """Open a file for reading, but not through a symlink."""
    return open(file, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NOFOLLOW))
