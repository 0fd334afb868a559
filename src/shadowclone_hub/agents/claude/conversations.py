"""Claude Code's conversations: one file of JSON lines each, under `projects/`."""

import json
import re
import uuid
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from shadowclone_hub.agents.claude.configuration import owners_folder
from shadowclone_hub.agents.claude.open_sessions import open_sessions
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
from shadowclone_hub.agents.shapes import tables, texts, without
from shadowclone_hub.base import home
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import LONGEST_LINE
from shadowclone_hub.base.text import one_line
from shadowclone_hub.model.sessions import SessionState

_ID = re.compile(UUID)
# The other kinds of entry restore a session's state, such as its folder, its mode or its agent.
_HISTORY = ("user", "assistant", "system", "attachment", "progress", "summary")
# A command that Claude Code itself carries out, such as /clear, begins with its name.
_OWN_NOTE = re.compile(r"<(local-command|command-name>|bash-std|task-notification>|system-|ide_)")
_TYPED = re.compile(r"<(command-name|command-args|bash-input)>(.*?)</\1>", re.DOTALL)
_PACKED = "conversation.jsonl"
_LONGEST_FOLDER_NAME = 200  # Claude Code cuts a longer one, and adds a hash
_TITLE_BYTES = 64 * 1024


class ClaudeConversations(Conversations):
    """Packs a conversation as one transcript that holds only its history."""

    def local_sessions(
        self, environ: Environ, checkout: Path, not_before: datetime
    ) -> list[LocalSession]:
        """List the sessions in the checkout's folders of transcripts, the newest first."""
        sessions = []
        states = open_sessions(owners_folder(environ))
        for folder in project_folders(owners_folder(environ), checkout):
            for file in folder.glob("*.jsonl"):
                try:
                    updated_at = modified_at(file)
                    recent = updated_at >= not_before and is_id(file.stem)
                    title = _title(file, checkout) if recent else None
                except OSError:
                    continue  # Claude Code has just cleaned it up, or root ran that session
                if title:
                    session = LocalSession(
                        id=file.stem,
                        title=title,
                        updated_at=updated_at,
                        file=file,
                        state=states.get(file.stem, SessionState.CLOSED),
                    )
                    sessions.append(session)
        return sorted(sessions, key=lambda session: session.updated_at, reverse=True)

    def last_folder(self, session: LocalSession) -> Path | None:
        """Read it from the last entry, since a session can enter and leave a worktree."""
        folder = None
        for entry in _entries(session.file):
            if not entry.get("isSidechain"):
                folder = folder_of(entry) or folder
        return folder

    def last_speeches(self, session: LocalSession) -> list[Speech]:
        return list(filter(None, map(_speech, _entries(session.file, TAIL_BYTES))))

    def pack_local(self, session: LocalSession, environ: Environ, packed: Path) -> str:
        _copy_history(session.file, packed / _PACKED, session.id)
        return session.id

    def pack(self, private: Path, conversation: str, packed: Path) -> bool:
        transcript = find(private, conversation)
        return transcript is not None and _copy_history(transcript, packed / _PACKED, conversation)

    def unpack(self, packed: Path, conversation: str, private: Path) -> str:
        """Copy the conversation under a new id. No name in it is used as a path."""
        fork = str(uuid.uuid4())
        target = private / "projects" / "forked" / f"{fork}.jsonl"
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _copy_history(_packed(packed), target, fork):
            target.unlink()
            raise OwnerError("The conversation is empty or damaged. Start without `from`.")
        return fork

    def mark(self, private: Path, conversation: str) -> str | None:
        """Return the id of its last entry."""
        transcript = find(private, conversation)
        ids = [_id_in_history(entry) for entry in _entries(transcript)] if transcript else []
        return next(filter(None, reversed(ids)), None)

    def cut(self, private: Path, conversation: str, mark: str) -> str | None:
        """Copy the history up to that entry. Unlike a flag, this holds for every later reader."""
        transcript = find(private, conversation)
        if transcript is None or mark not in map(_id_in_history, _entries(transcript)):
            return None
        fork = str(uuid.uuid4())
        target = transcript.with_stem(fork)
        return fork if _copy_history(transcript, target, fork, last=mark) else None

    def last_spoken_in(self, private: Path, since: datetime) -> str | None:
        files = filter(is_plain_file, private.glob("projects/*/*.jsonl"))
        recent = [file for file in files if is_id(file.stem) and modified_at(file) >= since]
        entries = ((file.stem, entry) for file in recent for entry in _entries(file))
        return latest_of(((id, entry) for id, entry in entries if _speech(entry)), since)

    def speeches(self, packed: Path, conversation: str) -> Iterator[Speech]:
        return filter(None, map(_speech, _entries(_packed(packed))))


def is_id(text: str | None) -> bool:
    """Whether a text can be a conversation's id, and so is safe in a file's name."""
    return _ID.fullmatch(text or "") is not None


def find(private: Path, conversation: str | None) -> Path | None:
    """Find a conversation's transcript in a clone's private folder."""
    if not is_id(conversation):
        return None
    files = private.glob(f"projects/*/{conversation}.jsonl")
    return max(files, key=lambda file: file.stat().st_mtime, default=None)


def users_messages(transcript: Path) -> dict[str, str]:
    """Return the words of each message that the agent was given, by its id."""
    messages = {}
    for entry in _entries(transcript):
        match entry:
            case {"type": "user", "uuid": str(id)} | {"attachment": {"source_uuid": str(id)}}:
                speech = _speech(entry)
                messages[id] = speech.text if speech else ""
    return messages


def project_folders(config: Path, start: Path, *, exact: bool = False) -> list[Path]:
    """List the folders that may hold the sessions begun in `start`, or unless `exact`, below it."""
    name = re.sub(r"[^A-Za-z0-9]", "-", str(start))
    pattern = name[:_LONGEST_FOLDER_NAME]
    if not exact or len(name) > _LONGEST_FOLDER_NAME:
        pattern += "*"
    return sorted(config.glob(f"projects/{pattern}"))


def _packed(folder: Path) -> Path:
    """Return the transcript in a packed folder, or raise `OwnerError`."""
    file = folder / _PACKED
    if not is_plain_file(file):
        raise OwnerError("The conversation did not arrive whole. Start without `from`.")
    return file


def _id_in_history(entry: Json) -> str | None:
    id = entry.get("uuid")
    return id if entry["type"] in _HISTORY and isinstance(id, str) else None


def _copy_history(source: Path, target: Path, id: str, last: str | None = None) -> bool:
    """Copy a transcript's history under the id `id`, up to the entry `last` if one is named.

    Return whether the copy has a message.
    """
    _require_short_lines(source)
    has_a_message = False
    with open(target, "w", encoding="ascii", opener=home.private) as copy:
        for entry in _entries(source):
            if entry.get("type") in _HISTORY:
                has_a_message |= entry["type"] == "user"
                kept = without(entry, "permissionMode", "slug")  # a slug names the plan's file
                copy.write(json.dumps(kept | {"sessionId": id}, separators=(",", ":")) + "\n")
                if last and entry.get("uuid") == last:
                    break
    return has_a_message


def _require_short_lines(transcript: Path) -> None:
    """Refuse a transcript with a line too long to read.

    A copy without that line would lose all that came before it.
    """
    with transcript.open("rb") as file:
        while line := file.readline(LONGEST_LINE + 1):
            if len(line) > LONGEST_LINE:
                raise OwnerError(
                    f"The conversation has a message of over {LONGEST_LINE >> 20} MiB, so it "
                    "cannot be forked. Start without `from`; a `base` can name a clone's branch."
                )


def _title(transcript: Path, checkout: Path) -> str | None:
    """Return a session's name or its first words. None if it began outside the checkout.

    The names of two checkouts' folders of transcripts can be the same.
    """
    for entry in _entries(transcript):
        cwd = entry.get("cwd")
        if isinstance(cwd, str) and not Path(cwd).is_relative_to(checkout):
            return None
        speech = _speech(entry)
        if speech and entry["type"] == "user":
            return one_line(_given_title(transcript) or speech.text, 100)
    return None


def _given_title(transcript: Path) -> str | None:
    """Read a session's name, which Claude Code keeps near the end of its file."""
    titles: dict[str, str] = {}
    for entry in _entries(transcript, last_bytes=_TITLE_BYTES):
        titles |= {k: entry[k] for k in ("customTitle", "aiTitle") if isinstance(entry.get(k), str)}
    return titles.get("customTitle") or titles.get("aiTitle")


def _speech(entry: Json) -> Speech | None:
    """Read who spoke and what they said. Tools' output and Claude Code's notes are no speech."""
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
    parts = texts([block.get("text") for block in tables(blocks)])
    text = "\n".join(_as_typed(part) for part in parts if not _OWN_NOTE.match(part)).strip()
    speaker = AGENT if entry.get("type") == "assistant" else OWNER
    return Speech(speaker, text) if text else None


def _as_typed(text: str) -> str:
    """Turn the markup of a skill's call or of a shell command back into what the owner typed."""
    if not text.startswith(("<command-message>", "<bash-input>")):
        return text
    parts = dict(_TYPED.findall(text))
    if "bash-input" in parts:
        return f"!{parts['bash-input']}"
    return f"{parts.get('command-name', text)} {parts.get('command-args', '')}"


def _entries(transcript: Path, last_bytes: int | None = None) -> Iterator[Json]:
    with transcript.open("rb") as file:
        entries = last_records(file, last_bytes) if last_bytes else records(file)
        yield from (entry for entry in entries if isinstance(entry.get("type"), str))
