"""Moving a conversation between folders, and what the agents' files of them have in common."""

import contextlib
import json
import os
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import Environ, LocalSession
from shadowclone_hub.agents.shapes import table
from shadowclone_hub.base.programs import LONGEST_LINE
from shadowclone_hub.base.text import well_formed

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
OWNER = "Owner"
AGENT = "Agent"
TAIL_BYTES = 8 * 1024 * 1024
_MOST_RECAP = 40_000
_MOST_PER_MESSAGE = 4000


class Speech(NamedTuple):
    """One message of a conversation."""

    speaker: str  # `OWNER` or `AGENT`
    text: str


class Conversations(Protocol):
    """One kind of agent's conversations. Each method blocks, so call it in a thread.

    A conversation travels packed: as plain files in a folder, which may come from another machine.
    """

    def local_sessions(
        self, environ: Environ, checkout: Path, not_before: datetime
    ) -> list[LocalSession]:
        """List the owner's own recent conversations that began in a checkout or below it."""

    def last_folder(self, session: LocalSession) -> Path | None:
        """Return the folder in which one of the owner's conversations last worked, if it says."""

    def last_speeches(self, session: LocalSession) -> list[Speech]:
        """Return what was said in the last `TAIL_BYTES` of one of the owner's conversations."""

    def pack_local(self, session: LocalSession, environ: Environ, packed: Path) -> str:
        """Copy one of the owner's conversations into the empty folder `packed`. Return its id."""

    def pack(self, private: Path, conversation: str, packed: Path) -> bool:
        """Copy a clone's conversation into the empty folder `packed`. False if it has none."""

    def unpack(self, packed: Path, conversation: str, private: Path) -> str:
        """Fork a packed conversation into a clone's private folder. Return the fork's id."""

    def mark(self, private: Path, conversation: str) -> str | None:
        """Name the place at which a clone's conversation ends now. None if it has none."""

    def cut(self, private: Path, conversation: str, mark: str) -> str | None:
        """Fork a clone's conversation at a mark, and return the fork's id. None if it cannot be."""

    def last_spoken_in(self, private: Path, since: datetime) -> str | None:
        """Name the conversation of a clone's in which something was last said, if after `since`."""

    def speeches(self, packed: Path, conversation: str) -> Iterator[Speech]:
        """Yield what the owner and the agent said in a packed conversation, in order."""

    def recap(self, packed: Path, conversation: str) -> str:
        """Tell what was said in a packed conversation, for an agent of another kind."""
        return dialogue_of(self.speeches(packed, conversation))


def dialogue_of(speeches: Iterable[Speech]) -> str:
    """Write out the first message, which is the task, and as many of the last ones as fit."""
    messages = (f"{speaker}: {_shortened(text)}" for speaker, text in speeches)
    first = next(messages, "")
    last = deque[str]()
    length = 0
    left_out = 0
    for message in messages:
        last.append(message)
        length += len(message)
        while length > _MOST_RECAP:
            length -= len(last.popleft())
            left_out += 1
    gap = [f"(Messages left out here: {left_out}.)"] if left_out else []
    return well_formed("\n\n".join([first, *gap, *last]))


def _shortened(text: str) -> str:
    return f"{text[:_MOST_PER_MESSAGE]}…" if len(text) > _MOST_PER_MESSAGE else text


def records(file: IO[bytes], end: int | None = None) -> Iterator[Json]:
    """Yield the JSON lines from where the file stands, up to the byte `end`."""
    while end is None or file.tell() < end:
        line = file.readline(LONGEST_LINE)
        if not line:
            return
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            continue  # cut short by a kill, or still being written
        yield table(record)


def last_records(file: IO[bytes], most_bytes: int) -> Iterator[Json]:
    """Yield the JSON lines that lie whole in the last `most_bytes` of a file."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - most_bytes))
    return records(file)


def latest_of(spoken: Iterable[tuple[str, Json]], since: datetime) -> str | None:
    """Given records with their conversations' ids, return the id of the latest after `since`."""
    times = []
    for id, record in spoken:
        with contextlib.suppress(ValueError, OverflowError):
            times.append((datetime.fromisoformat(str(record.get("timestamp"))).timestamp(), id))
    time, id = max(times, default=(0, ""))
    return id if time > since.timestamp() else None


def folder_of(record: Json) -> Path | None:
    """Return the folder that a record names as its `cwd`, unless no folder can have that name."""
    cwd = record.get("cwd")
    with contextlib.suppress(UnicodeEncodeError):
        if isinstance(cwd, str) and cwd and b"\0" not in os.fsencode(cwd):
            return Path(cwd)
    return None


def is_plain_file(file: Path) -> bool:
    """Whether this is a regular file, and no symlink to one."""
    return file.is_file() and not file.is_symlink()


def modified_at(file: Path) -> datetime:
    """Return when a file was last written."""
    return datetime.fromtimestamp(file.stat().st_mtime, UTC)
