"""Paging a view. Its whole text is made once and kept for a while, so that later pages cost no
git and continue the same text while the agent works on."""

import contextlib
import hashlib
import re
from collections.abc import Awaitable, Callable
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.files import digest, put
from shadowclone_hub.base.text import decode_utf8_or_16, harmless
from shadowclone_hub.model.calls import View
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.paging import bad_cursor
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Picture
from shadowclone_hub.model.sizes import longest_prefix
from shadowclone_hub.workspaces.workspace import Workspace

MOST_KEPT = 16
# The view, the text's hash, the hash of the path that was asked for, and a byte of the text.
_CURSOR = re.compile(r"(diff|changes|file)_([0-9a-f]{40})_([0-9a-f]{6})_([0-9]{1,9})")
# Dropped at a cut, where the start of a secret would escape the mask.
_CUT_MARGIN = 4096


@attrs.frozen
class Page:
    text: str
    cursor: str | None = None
    image: Picture | None = None


def view_of_cursor(cursor: str) -> View | None:
    found = _CURSOR.fullmatch(cursor)
    return View(found[1]) if found else None


async def paged(
    ws: Workspace,
    view: View,
    path: str | None,
    cursor: str | None,
    size: int,
    make: Callable[[], Awaitable[Page]],
) -> Page:
    """One page of what `make` gives, which is already masked."""
    which, name, offset = digest(path or "")[:6], None, 0
    if cursor:
        found = _CURSOR.fullmatch(cursor)
        if not found or found[1] != view or (path is not None and found[3] != which):
            raise bad_cursor()
        name, which, offset = found[2], found[3], int(found[4])
    folder = ws.scratch / "pages"
    whole = name and await trio.to_thread.run_sync(_kept, folder / f"{ws.id}-{name}")
    if not whole:
        made = await make()
        if made.image:
            return made
        whole = made.text.encode()
        if name not in (None, name := hashlib.sha256(whole).hexdigest()[:40]):
            message = "The text has changed since this `cursor`. Leave it out to start again."
            raise Refusal(Code.INVALID, message)
    if offset > len(whole) or b"\x80" <= whole[offset : offset + 1] < b"\xc0":
        raise bad_cursor()  # past the end, or inside a character
    rest = whole[offset : offset + 4 * size].decode(errors="ignore")
    text = longest_prefix(rest, size) or rest[:1]
    if offset + len(text.encode()) == len(whole):
        return Page(text)
    await trio.to_thread.run_sync(_keep, folder / f"{ws.id}-{name}", whole)
    text = text[: text.rfind("\n") + 1] or text
    return Page(text, f"{view}_{name}_{which}_{offset + len(text.encode())}")


def readable(data: bytes, mask: Masker, most: int, advice: str) -> str:
    """Masked text that is safe to show, and says so if `data` was longer than `most`."""
    text = mask(decode_utf8_or_16(data[:most])).replace("\r\n", "\n")
    if len(data) > most:
        text = f"{text[:-_CUT_MARGIN]}\n[cut at {most >> 20} MiB: {advice}]\n"
    return harmless(text)


def _kept(file: Path) -> bytes | None:
    with contextlib.suppress(FileNotFoundError):
        return file.read_bytes()
    return None


def _keep(file: Path, text: bytes) -> None:
    # On a full disk, or if another call drops it first, the next page makes the text again.
    with contextlib.suppress(OSError):
        if file.exists():
            file.touch()
            return
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        put(file, text)
        for old in sorted(file.parent.iterdir(), key=lambda f: f.stat().st_mtime_ns)[:-MOST_KEPT]:
            old.unlink()
