"""A clone's log: plain text in numbered files, of which the oldest are dropped.

A file's name is its offset in the whole, so a cursor stays true when an earlier file goes.
"""

import contextlib
import re
from pathlib import Path

import attrs

from shadowclone_hub.base.clock import Clock, utc_now
from shadowclone_hub.base.home import private
from shadowclone_hub.base.text import harmless
from shadowclone_hub.model.calls import LATEST
from shadowclone_hub.model.paging import bad_cursor
from shadowclone_hub.model.sizes import longest_prefix

MOST_BYTES = 20 * 1024 * 1024
FILE_BYTES = 1024 * 1024
CURSOR = re.compile(r"log_([0-9]{1,16})")
_DROPPED = "[the oldest part of this log was dropped]\n"


@attrs.frozen
class LogPage:
    text: str
    resume: str
    more: bool


@attrs.frozen
class Log:
    folder: Path
    clock: Clock = utc_now

    def write(self, label: str, text: str) -> None:
        """Add an entry. Its later lines are indented, so that none can pass for an entry."""
        body = harmless(text.replace("\r\n", "\n").strip("\n")).replace("\n", "\n    ")
        entry = f"{self.clock():%H:%M:%S} {label}: {body}\n".encode()
        with contextlib.suppress(OSError):  # a full disk must not end the work
            self.folder.mkdir(mode=0o700, exist_ok=True)
            starts, end = self._extent()
            if not starts or end - starts[-1] >= FILE_BYTES:
                starts.append(end)
            for start in starts[:-1]:
                if end + len(entry) - start > MOST_BYTES:
                    self._file(start).unlink()
            with open(self._file(starts[-1]), "ab", opener=private) as file:
                file.write(entry)

    def page(self, cursor: str | None, size: int) -> LogPage:
        """Return at most `size` of the log, from a cursor or from its start."""
        starts, end = self._extent()
        if cursor == LATEST:
            offset = self._latest(starts, end, size)
        elif found := CURSOR.fullmatch(cursor or "log_0"):
            offset = int(found[1])
        else:
            raise bad_cursor()
        if offset > end:
            raise bad_cursor()
        note = _DROPPED if starts and offset < starts[0] else ""
        offset = max(offset, *starts[:1], 0)
        available = self._read(starts, offset, min(size, end - offset))
        text = longest_prefix(available, size - len(note) - 1)
        if text != available and "\n" in text:
            text = text[: text.rindex("\n") + 1]
        offset += len(text.encode(errors="surrogateescape"))
        whole_characters = text.encode(errors="surrogateescape").decode(errors="ignore")
        return LogPage(note + whole_characters, f"log_{offset}", more=offset < end)

    def _latest(self, starts: list[int], end: int, size: int) -> int:
        offset = max(end - size, 0)
        fitting = longest_prefix(self._read(starts, offset, end - offset)[::-1], size - 1)[::-1]
        if len(fitting.encode(errors="surrogateescape")) < end:
            fitting = fitting.partition("\n")[2] or fitting
        return end - len(fitting.encode(errors="surrogateescape"))

    def _read(self, starts: list[int], offset: int, size: int) -> str:
        data = b""
        for start in starts:
            if len(data) < size and start <= offset + len(data) < start + 2 * FILE_BYTES:
                with contextlib.suppress(FileNotFoundError), self._file(start).open("rb") as file:
                    file.seek(offset + len(data) - start)
                    data += file.read(size - len(data))
        return data.decode(errors="surrogateescape")

    def _extent(self) -> tuple[list[int], int]:
        starts = sorted(int(file.stem) for file in self.folder.glob("*.log"))
        return starts, starts[-1] + self._file(starts[-1]).stat().st_size if starts else 0

    def _file(self, start: int) -> Path:
        return self.folder / f"{start}.log"
