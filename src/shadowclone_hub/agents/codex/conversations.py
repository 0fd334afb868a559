"""Codex's conversations: files called rollouts, of which each may continue another."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from shadowclone_hub.agents.codex.settings import owners_folder
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.history import AGENT, OWNER, UUID, recap_of, records
from shadowclone_hub.agents.kind import Conversations, Environ, LocalSession
from shadowclone_hub.agents.shapes import count, table, tables, texts
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import private as private_opener
from shadowclone_hub.base.text import one_line

# A thread that was taken back to an earlier turn goes on in a rollout with an id of its own.
_NAME = re.compile(
    rf"rollout-(\d{{4}})-(\d\d)-(\d\d)T\d\d-\d\d-\d\d-(?P<thread>{UUID})(?:_(?P<own>{UUID}))?\.jsonl",
    re.ASCII,
)


def local_sessions(environ: Environ, checkout: Path, not_before: datetime) -> list[LocalSession]:
    folder, sessions = owners_folder(environ), []
    index = folder / "session_index.jsonl"
    entries = _records(index) if _is_plain(index) else ()
    names = {str(entry.get("id")): entry.get("thread_name") for entry in entries}
    for id, file in _newest(folder.glob("sessions/*/*/*/rollout-*")).items():
        with contextlib.suppress(OSError):  # Codex may archive it meanwhile
            updated_at = datetime.fromtimestamp(file.stat().st_mtime, UTC)
            header = _header(file) if updated_at >= not_before else {}
            cwd, is_subagent = header.get("cwd"), "subagent" in table(header, "source")
            if is_subagent or not isinstance(cwd, str) or "\0" in cwd:
                continue
            if Path(os.path.realpath(cwd)).is_relative_to(checkout.resolve()):
                asked = (text for role, text in _messages(file) if role == OWNER)
                title = one_line(str(names.get(id) or next(asked, "(untitled)")), 80)
                sessions.append(LocalSession(id=id, title=title, updated_at=updated_at, file=file))
    return sessions


def pack_local(session: LocalSession, environ: Environ, packed: Path) -> str:
    if not pack(owners_folder(environ), session.id, packed):
        raise OwnerError("That Codex session, or one that it continues, is gone. Pick another.")
    return session.id


def pack(private: Path, conversation: str, packed: Path) -> bool:
    files = [
        *private.glob("sessions/*/*/*/rollout-*"),
        *private.glob("archived_sessions/rollout-*"),
    ]
    lineage = _lineage(files, conversation)
    for file, _ in lineage:
        with _open(file) as source, open(packed / file.name, "xb", opener=private_opener) as copy:
            # A live session's last line may be half written.
            copy.writelines(line for line in source if line.endswith(b"\n"))
    return bool(lineage)


def unpack(packed: Path, conversation: str, private: Path) -> str:
    """The copy is the fork: it keeps its id, in a folder where nothing else has that id."""
    lineage = _lineage(list(packed.iterdir()), conversation)
    if not lineage:
        raise OwnerError("The Codex conversation did not arrive whole. Start the clone again.")
    for file, _ in lineage:
        folder = private.joinpath("sessions", *file.name.removeprefix("rollout-")[:10].split("-"))
        folder.mkdir(parents=True, exist_ok=True)
        with _open(file) as source, open(folder / file.name, "wb", opener=private_opener) as copy:
            shutil.copyfileobj(source, copy)
    return conversation


def recap(packed: Path, conversation: str) -> str:
    lineage = reversed(_lineage(list(packed.iterdir()), conversation))
    return recap_of(said for file, end in lineage for said in _messages(file, end))


def _lineage(files: list[Path], thread: str) -> list[tuple[Path, int | None]]:
    """A thread's rollout and its ancestors, with where each ends. Empty if one is missing."""
    by_id = {
        name["own"] or name["thread"]: file
        for file in files
        if (name := _NAME.fullmatch(file.name)) and _is_plain(file)
    }
    file, end = _newest(by_id.values()).get(thread), None
    lineage: list[tuple[Path, int | None]] = []
    while file and (header := _header(file)):
        if str(header.get("id")) not in file.name:
            break
        lineage.append((file, end))
        if not (base := table(header, "history_base")):
            return lineage
        # Each is taken once, so a loop ends.
        file, end = by_id.pop(str(base.get("thread_id")), None), count(base.get("end_byte_offset"))
    return []


def _newest(files: Iterable[Path]) -> dict[str, Path]:
    """Each thread's latest rollout. Names sort by time."""
    named = ((_NAME.fullmatch(file.name), file) for file in sorted(files, key=lambda f: f.name))
    return {name["thread"]: file for name, file in named if name and _is_plain(file)}


def _header(file: Path) -> Json:
    with _open(file) as lines:
        first = next(records(lines), {})
    return table(first, "payload") if first.get("type") == "session_meta" else {}


def _messages(file: Path, end: int | None = None) -> Iterator[tuple[str, str]]:
    for record in _records(file, end):
        match record.get("type"), record.get("payload"):
            case "event_msg", {"type": "user_message", "message": str(text)}:
                yield OWNER, text
            case "event_msg", {"type": "agent_message", "message": str(text)}:
                yield AGENT, text
            case "event_msg", {
                "type": "item_completed",
                "item": {"type": "Plan", "text": str(text)},
            }:
                yield AGENT, text
            case "event_msg", {
                "type": "item_completed",
                "item": {"type": "UserMessage" | "AgentMessage" as kind, "content": content},
            }:
                parts = texts([part.get("text") for part in tables(content)])
                yield OWNER if kind == "UserMessage" else AGENT, "\n".join(parts)


def _records(file: Path, end: int | None = None) -> Iterator[Json]:
    with _open(file) as lines:
        yield from records(lines, end)


def _is_plain(file: Path) -> bool:
    return file.is_file() and not file.is_symlink()


def _open(file: Path) -> IO[bytes]:
    return open(file, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NOFOLLOW))


CONVERSATIONS = Conversations(
    local_sessions=local_sessions, pack_local=pack_local, pack=pack, unpack=unpack, recap=recap
)
