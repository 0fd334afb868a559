"""Files that the owner gives a clone. They arrive in parts, and go with the next message."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

import attrs

from shadowclone_hub.base.database import Database
from shadowclone_hub.base.files import digest, replace_file
from shadowclone_hub.base.home import Home, private
from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.clones.places import without_place
from shadowclone_hub.clones.records import random_id
from shadowclone_hub.model.calls import MOST_ATTACHMENTS, Attach
from shadowclone_hub.model.refusal import Code, Refusal

_MOST_SPANS = 100
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif"}

Span = tuple[int, int]


@attrs.frozen
class Attachment:
    clone_id: str
    name: str
    folder: str  # of its own, so that a later file of the same name replaces none that was sent
    size: int
    spans: tuple[Span, ...] = ()  # the bytes that have arrived
    again: tuple[Span, ...] = ()  # those of them that have since come again, unchanged

    @property
    def received(self) -> int:
        return sum(end - start for start, end in self.spans)

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}"


@attrs.frozen
class Attachments:
    """The files that have not been sent yet. Use this inside a transaction."""

    home: Home
    db: Database

    def unsent(self, clone_id: str) -> list[Attachment]:
        sql = "SELECT * FROM attachments WHERE clone_id = ? ORDER BY rowid"
        return self.db.all(Attachment, sql, clone_id)

    def whole(self, clone_id: str) -> list[Attachment]:
        """Return those that would go with a message now."""
        unsent = self.unsent(clone_id)
        return [a for a in unsent if a.received == a.size and self.file_of(a).exists()]

    def digest(self, clone_id: str) -> str | None:
        """Hash the names and contents of those that would go with a message now, if any would."""
        hashes = {}
        for each in self.whole(clone_id):
            with self.file_of(each).open("rb") as file:
                hashes[each.name] = hashlib.file_digest(file, "sha256").hexdigest()
        return digest(json.dumps(hashes, sort_keys=True)) if hashes else None

    def discard_whole(self, clone_id: str) -> None:
        for each in self.whole(clone_id):
            self.take_back(clone_id, each.name)

    def take_back(self, clone_id: str, name: str) -> None:
        """Remove the unsent file of this name, if there is one."""
        for each in self.unsent(clone_id):
            if each.name == name:
                self.discard(each)
        self.db.run("DELETE FROM attachments WHERE clone_id = ? AND name = ?", clone_id, name)

    def file_of(self, attachment: Attachment) -> Path:
        """Return where the file is. It stays with the clone even if its `send` was cut short."""
        handed = self.home.attachments(attachment.clone_id) / attachment.path
        if handed.exists():
            return handed
        return self.home.unsent(attachment.clone_id) / attachment.path

    def add_part(self, call: Attach) -> Attachment:
        """Store one part of a file. Parts may come in any order, and more than once."""
        unsent = {each.name: each for each in self.unsent(call.id)}
        if call.name not in unsent and len(unsent) >= MOST_ATTACHMENTS:
            message = f"It has {MOST_ATTACHMENTS} attachments, the limit. `send` them first."
            raise Refusal(Code.LIMIT, message)
        attachment = unsent.get(call.name)
        if attachment and (attachment.size != call.size or not self.file_of(attachment).exists()):
            self.discard(attachment)
            attachment = None
        attachment = attachment or Attachment(call.id, call.name, random_id(6), call.size)
        attachment = self._with_part(attachment, call)
        if max(len(attachment.spans), len(attachment.again)) > _MOST_SPANS:
            raise Refusal(Code.LIMIT, f"The file has {_MOST_SPANS} gaps. Send its parts in order.")
        file = self.file_of(attachment)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with os.fdopen(private(file, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW), "wb") as opened:
            opened.seek(call.offset)
            opened.write(call.data)
            opened.flush()
            os.fsync(opened.fileno())
        self.db.insert("attachments", attachment, replace=True)
        return attachment

    def discard(self, attachment: Attachment) -> None:
        with contextlib.suppress(OSError):
            remove_tree(self.file_of(attachment).parent)

    def hand_over(self, attachment: Attachment) -> bool:
        """Put a whole file where its clone sees it, and say if a location was taken out."""
        file = self.file_of(attachment)
        given = file.read_bytes()
        clean = without_place(given)
        if clean != given:
            replace_file(file, clean, private=True)
        folder = self.home.attachments(attachment.clone_id)
        folder.mkdir(mode=0o700, exist_ok=True)
        file.parent.rename(folder / attachment.folder)
        return clean != given

    def mark_sent(self, clone_id: str) -> None:
        self.db.run("DELETE FROM attachments WHERE clone_id = ?", clone_id)

    def is_image(self, attachment: Attachment) -> bool:
        """Say whether the file's first bytes are those of an image."""
        with self.file_of(attachment).open("rb") as file:
            return image_type(file.read(16)) is not None

    def _with_part(self, attachment: Attachment, call: Attach) -> Attachment:
        """Count a part as arrived, before it is written.

        Bytes that differ show that this is another file of the same name and size. Of the earlier
        one, only the parts that have come again count then, since both files have those.
        """
        part = call.offset, call.offset + len(call.data)
        known = _overlaps(attachment.spans, part)
        # A part that comes a third time begins yet another sending of the file.
        again = () if _overlaps(attachment.again, part) else attachment.again
        if not all(self._holds(attachment, span, call) for span in known):
            return attrs.evolve(attachment, spans=_joined([*again, part]), again=())
        again = _joined([*again, *known])
        if again == ((0, attachment.size),):
            again = ()
        return attrs.evolve(attachment, spans=_joined([*attachment.spans, part]), again=again)

    def _holds(self, attachment: Attachment, span: Span, call: Attach) -> bool:
        """Say whether the file has the same bytes there as the part."""
        start, end = span
        with self.file_of(attachment).open("rb") as opened:
            opened.seek(start)
            return opened.read(end - start) == call.data[start - call.offset : end - call.offset]


def image_type(data: bytes) -> str | None:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((f"image/{t}" for start, t in _SIGNATURES.items() if data.startswith(start)), None)


def _overlaps(spans: tuple[Span, ...], part: Span) -> list[Span]:
    shared = ((max(start, part[0]), min(end, part[1])) for start, end in spans)
    return [(start, end) for start, end in shared if start < end]


def _joined(spans: list[Span]) -> tuple[Span, ...]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return tuple(joined)
