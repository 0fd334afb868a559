"""Paging a view. Its whole text is made once and kept for a while, so that later pages cost no
git and continue the same text while the agent works on."""

import contextlib
import hashlib
import io
import json
import re
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.files import digest, put
from shadowclone_hub.base.text import decode_utf8_or_16, harmless
from shadowclone_hub.model.calls import View
from shadowclone_hub.model.changes import ChangeLists, FolderEntry
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.paging import bad_cursor
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Picture
from shadowclone_hub.model.sizes import longest_prefix, size_of
from shadowclone_hub.workspaces.workspace import Workspace

MOST_KEPT = 16
# In a cursor: the view `file`, where it lists a folder.
FOLDER = "folder"
# The view, the text's hash, the hash of the path that was asked for, and a byte of the text.
_CURSOR = re.compile(
    r"(diff|changes|file|folder|turns|report)_([0-9a-f]{40})_([0-9a-f]{6})_([0-9]{1,9})"
)
_HUNK = re.compile(r"(?m)^@@ .*\n(?:[-+ \\].*\n)*")
# Dropped at a cut, where the start of a secret would escape the mask.
_CUT_MARGIN = 4096


@attrs.frozen
class Page:
    """One page of a view, with the cursor of the next if there is more."""

    text: str
    cursor: str | None = None
    image: Picture | None = None
    lists: ChangeLists | None = None
    entries: tuple[FolderEntry, ...] | None = None


@attrs.frozen
class Row:
    """Whole lines of a view's text, and the same facts as JSON values. No page splits a row."""

    text: str
    data: dict[str, object] = attrs.Factory(dict)


@attrs.frozen
class _Place:
    """Where a page begins in the whole of a view."""

    view: str
    text_hash: str | None = None  # None for the first page
    path_hash: str = ""
    offset: int = 0


def view_of_cursor(cursor: str) -> View | None:
    """Return the view that gave this cursor, or None if it is none of these views'."""
    found = _CURSOR.fullmatch(cursor)
    if found is None:
        return None
    return View.FILE if found[1] == FOLDER else View(found[1])


async def paged(
    ws: Workspace,
    view: View,
    path: str | None,
    cursor: str | None,
    size: int,
    make: Callable[[], Awaitable[Page]],
) -> Page:
    """Return the page at `cursor` of the text that `make` gives, which is already masked."""
    place = _place_of(view, path, cursor)
    whole = await _kept_whole(ws, place)
    if not whole:
        made = await make()
        if made.image:
            return made
        whole = made.text.encode()
        place = _place_in(whole, place)
    offset = place.offset
    if offset > len(whole) or b"\x80" <= whole[offset : offset + 1] < b"\xc0":
        raise bad_cursor()  # past the end, or inside a character
    rest = whole[offset : offset + 4 * size].decode(errors="ignore")
    text = longest_prefix(rest, size) or rest[:1]
    if offset + len(text.encode()) < len(whole):
        text = text[: text.rfind("\n") + 1] or text
    return Page(text, await _cursor_after(ws, place, whole, len(text.encode())))


async def paged_rows(
    ws: Workspace,
    view: str,
    cursor: str | None,
    size: int,
    make: Callable[[], Awaitable[Iterable[Row]]],
    *,
    with_data: bool,
    path: str | None = None,
) -> tuple[list[Row], str | None]:
    """Return the rows that fit on one page, at least one, and the next page's cursor.

    Their data counts towards `size` only `with_data`.
    """
    place = _place_of(view, path, cursor)
    whole = await _kept_whole(ws, place)
    if not whole:
        whole = await trio.to_thread.run_sync(_as_json_lines, await make())
        place = _place_in(whole, place)
    if place.offset and whole[place.offset - 1 : place.offset] != b"\n":
        raise bad_cursor()  # past the end, or inside a row
    rows: list[Row] = []
    length = 0
    for line in io.BytesIO(whole[place.offset :]):
        row = Row(*json.loads(line))
        size -= len(line) if with_data else size_of(row.text)
        if size < 0 and rows:
            break
        rows.append(row)
        length += len(line)
    return rows, await _cursor_after(ws, place, whole, length)


def _as_json_lines(rows: Iterable[Row]) -> bytes:
    return "".join(json.dumps([row.text, row.data]) + "\n" for row in rows).encode()


def _place_of(view: str, path: str | None, cursor: str | None) -> _Place:
    """Read a cursor, and refuse one that is of another view or path."""
    path_hash = digest(path or "")[:6]
    if not cursor:
        return _Place(view, path_hash=path_hash)
    found = _CURSOR.fullmatch(cursor)
    if not found or found[1] != view or (path is not None and found[3] != path_hash):
        raise bad_cursor()
    return _Place(view, text_hash=found[2], path_hash=found[3], offset=int(found[4]))


def _place_in(whole: bytes, place: _Place) -> _Place:
    """Tie a place to a view that was just made, and refuse if its cursor is of another text."""
    text_hash = hashlib.sha256(whole).hexdigest()[:40]
    if place.text_hash not in (None, text_hash):
        message = "The text has changed since this `cursor`. Leave it out to start again."
        raise Refusal(Code.INVALID, message)
    return attrs.evolve(place, text_hash=text_hash)


async def _kept_whole(ws: Workspace, place: _Place) -> bytes | None:
    if place.text_hash is None:
        return None
    return await trio.to_thread.run_sync(_kept, _file_of(ws, place))


async def _cursor_after(ws: Workspace, place: _Place, whole: bytes, length: int) -> str | None:
    """Return the cursor after a page of `length` bytes, and keep the whole for that next page."""
    end = place.offset + length
    if end == len(whole):
        return None
    await trio.to_thread.run_sync(_keep, _file_of(ws, place), whole)
    return f"{place.view}_{place.text_hash}_{place.path_hash}_{end}"


def _file_of(ws: Workspace, place: _Place) -> Path:
    return ws.scratch / "pages" / f"{ws.id}-{place.view}-{place.text_hash}"


def readable(data: bytes, mask: Masker, most: int, advice: str, *, is_patch: bool = False) -> str:
    """Decode and mask `data` for showing, and say so if it was longer than `most`.

    A byte that is no UTF-8 is spelled out, so that two different texts never read the same.
    """
    text = mask(decode_utf8_or_16(data[:most], "backslashreplace"))
    text = _HUNK.sub(_without_common_crs, text) if is_patch else text.replace("\r\n", "\n")
    if len(data) > most:
        text = f"{text[:-_CUT_MARGIN]}\n[cut at {most >> 20} MiB: {advice}]\n"
    return harmless(text)


def _without_common_crs(hunk: re.Match[str]) -> str:
    """Drop the CR of each CRLF, unless only some lines have one: then that may be the change."""
    is_mixed = re.search(r"(?m)^[-+ ].*(?<!\r)\n(?!\\)", hunk[0])
    return hunk[0] if is_mixed else hunk[0].replace("\r\n", "\n")


def _kept(file: Path) -> bytes | None:
    """Read a text that was kept for its later pages, if it is still there."""
    with contextlib.suppress(FileNotFoundError):
        return file.read_bytes()
    return None


def _keep(file: Path, text: bytes) -> None:
    """Keep a text for its later pages, and drop the oldest ones."""
    # On a full disk, or if another call drops it first, the next page makes the text again.
    with contextlib.suppress(OSError):
        if file.exists():
            file.touch()
            return
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        put(file, text)
        for old in sorted(file.parent.iterdir(), key=lambda f: f.stat().st_mtime_ns)[:-MOST_KEPT]:
            old.unlink()
