"""Claude Code's conversations: one file of JSON lines each, under `projects/`."""

import json
import os
import re
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from shadowclone_hub.agents.claude.configuration import config_folder
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.history import AGENT, OWNER, UUID, recap_of, records
from shadowclone_hub.agents.kind import Conversations, Environ, LocalSession
from shadowclone_hub.agents.shapes import without
from shadowclone_hub.base import home
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import LONGEST_LINE
from shadowclone_hub.base.text import one_line

_ID = re.compile(UUID)
# The other kinds of entry restore a session's state, such as its folder, its mode or its agent.
_HISTORY = ("user", "assistant", "system", "attachment", "progress", "summary")
_PACKED = "conversation.jsonl"
_LONGEST_FOLDER_NAME = 200  # Claude Code cuts a longer one, and adds a hash
_TITLE_BYTES = 64 * 1024


def is_id(text: str | None) -> bool:
    return _ID.fullmatch(text or "") is not None


def find(private: Path, conversation: str | None) -> Path | None:
    if not is_id(conversation):
        return None
    files = private.glob(f"projects/*/{conversation}.jsonl")
    return max(files, key=lambda file: file.stat().st_mtime, default=None)


def users_messages(transcript: Path) -> dict[str, str]:
    """Their words, by their id."""
    messages = {}
    for entry in _entries(transcript):
        match entry:
            case {"type": "user", "uuid": str(id)} | {"attachment": {"source_uuid": str(id)}}:
                messages[id] = said[1] if (said := _words(entry)) else ""
    return messages


def project_folders(config: Path, start: Path, *, exact: bool = False) -> list[Path]:
    """Those that may hold the sessions begun in `start`, or unless `exact`, below it."""
    name = re.sub(r"[^A-Za-z0-9]", "-", str(start))
    open_ended = not exact or len(name) > _LONGEST_FOLDER_NAME
    return sorted(config.glob(f"projects/{name[:_LONGEST_FOLDER_NAME]}{'*' * open_ended}"))


def local_sessions(environ: Environ, checkout: Path, not_before: datetime) -> list[LocalSession]:
    sessions = []
    for folder in project_folders(config_folder(environ), checkout):
        for file in folder.glob("*.jsonl"):
            try:
                updated_at = datetime.fromtimestamp(file.stat().st_mtime, UTC)
                recent = updated_at >= not_before and is_id(file.stem)
                title = _title(file, checkout) if recent else None
            except OSError:
                continue  # Claude Code has just cleaned it up, or root ran that session
            if title:
                session = LocalSession(id=file.stem, title=title, updated_at=updated_at, file=file)
                sessions.append(session)
    return sorted(sessions, key=lambda session: session.updated_at, reverse=True)


def pack_local(session: LocalSession, _: Environ, folder: Path) -> str:
    _copy_history(session.file, folder / _PACKED, session.id)
    return session.id


def pack(private: Path, conversation: str, folder: Path) -> bool:
    transcript = find(private, conversation)
    return transcript is not None and _copy_history(transcript, folder / _PACKED, conversation)


def unpack(folder: Path, _: str, private: Path) -> str:
    """No name in the folder or in its lines is used as a path, and its id is not kept."""
    fork = str(uuid.uuid4())
    target = private / "projects" / "forked" / f"{fork}.jsonl"
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not _copy_history(_packed(folder), target, fork):
        target.unlink()
        raise OwnerError("The conversation is empty or damaged. Start without `from`.")
    return fork


def recap(folder: Path, _: str) -> str:
    return recap_of(filter(None, map(_words, _entries(_packed(folder)))))


def _packed(folder: Path) -> Path:
    file = folder / _PACKED
    if file.is_symlink() or not file.is_file():
        raise OwnerError("The conversation did not arrive whole. Start without `from`.")
    return file


def _copy_history(source: Path, target: Path, id: str) -> bool:
    """Whether it has a message."""
    _require_short_lines(source)
    has_a_message = False
    with open(target, "w", encoding="ascii", opener=home.private) as copy:
        for entry in _entries(source):
            if entry.get("type") in _HISTORY:
                has_a_message |= entry["type"] == "user"
                kept = without(entry, "permissionMode", "slug")  # a slug names the plan's file
                copy.write(json.dumps(kept | {"sessionId": id}, separators=(",", ":")) + "\n")
    return has_a_message


def _require_short_lines(transcript: Path) -> None:
    """A longer one is not read, and a copy without it would lose all that came before."""
    with transcript.open("rb") as file:
        while line := file.readline(LONGEST_LINE + 1):
            if len(line) > LONGEST_LINE:
                raise OwnerError(
                    f"The conversation has a message of over {LONGEST_LINE >> 20} MiB, so it "
                    "cannot be forked. Start without `from`; a `base` can name a clone's branch."
                )


def _title(transcript: Path, checkout: Path) -> str | None:
    """None if it began elsewhere: the names of two folders can differ only in punctuation."""
    for entry in _entries(transcript):
        if isinstance(cwd := entry.get("cwd"), str) and not Path(cwd).is_relative_to(checkout):
            return None
        if (words := _words(entry)) and entry["type"] == "user":
            return one_line(_given_title(transcript) or words[1], 100)
    return None


def _given_title(transcript: Path) -> str | None:
    """Claude Code keeps a session's name near the end of its file."""
    titles: dict[str, str] = {}
    for entry in _entries(transcript, last_bytes=_TITLE_BYTES):
        titles |= {k: entry[k] for k in ("customTitle", "aiTitle") if isinstance(entry.get(k), str)}
    return titles.get("customTitle") or titles.get("aiTitle")


def _words(entry: Json) -> tuple[str, str] | None:
    """Who spoke, and what they said. Tools' output and Claude Code's own notes are not words."""
    match entry:
        case {"isSidechain": True} | {"isMeta": True} | {"isApiErrorMessage": True}:
            return None
        case {"type": "user" | "assistant", "message": {"content": content}}:
            pass
        case {"attachment": {"type": "queued_command", "prompt": content}}:
            pass
        case _:
            return None
    blocks = content if isinstance(content, list) else [{"text": content}]
    parts = [b["text"] for b in blocks if isinstance(b, dict) and isinstance(b.get("text"), str)]
    text = "\n".join(p for p in parts if not re.match(r"<(local-command|system-|ide_)", p)).strip()
    return (AGENT if entry.get("type") == "assistant" else OWNER, text) if text else None


def _entries(transcript: Path, last_bytes: int | None = None) -> Iterator[Json]:
    with transcript.open("rb") as file:
        if last_bytes:
            file.seek(max(0, file.seek(0, os.SEEK_END) - last_bytes))
        yield from (entry for entry in records(file) if isinstance(entry.get("type"), str))


CONVERSATIONS = Conversations(
    local_sessions=local_sessions, pack_local=pack_local, pack=pack, unpack=unpack, recap=recap
)
