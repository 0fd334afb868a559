"""The `file` view: one path of the workspace, or of the saved commit once that is gone.

The reports and pictures that were kept fill in what either lacks.
"""

import errno
import functools
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

import attrs
import trio

from shadowclone_hub.base.data import structure
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.symlinks import Outside, first_bytes, opened
from shadowclone_hub.base.text import decode_utf8_or_16, harmless, lookalike, one_line, trimmed
from shadowclone_hub.git import lfs
from shadowclone_hub.git.command import SYMLINK, lines
from shadowclone_hub.model.calls import View
from shadowclone_hub.model.changes import FolderEntry
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.workspaces.differences import is_binary
from shadowclone_hub.workspaces.keeping import kept_file, kept_paths
from shadowclone_hub.workspaces.views import pictures
from shadowclone_hub.workspaces.views.pages import FOLDER, Page, Row, paged, paged_rows, readable
from shadowclone_hub.workspaces.workspace import Workspace

MOST_TEXT_BYTES = 8 * 1024 * 1024
MOST_IMAGE_BYTES = 50 * 1024 * 1024
MOST_ENTRIES = 10_000
_BAD_PATH = (errno.ELOOP, errno.ENAMETOOLONG, errno.ENXIO)  # the last is a socket
_KINDS = {"/": "folder", "@": "link"}  # by what follows a name


@attrs.frozen
class _File:
    """A file's first bytes, and its whole size."""

    start: bytes
    size: int


_Folder = list[str]


async def file_page(
    ws: Workspace, mask: Masker, *, path: str | None, cursor: str | None, size: int
) -> Page:
    """Return a page of a text file or of a folder's listing, or a scaled image."""
    typed = path or "."
    name = one_line(mask(typed))
    first = None if cursor else await _find(ws, typed, name)

    async def find() -> _File | _Folder:
        return await _find(ws, typed, name) if first is None else first

    async def list_folder() -> Iterable[Row]:
        found = await find()
        return _listing(name, found if isinstance(found, list) else [], mask)

    if isinstance(first, list) or (cursor or "").startswith(FOLDER):
        rows, onward = await paged_rows(
            ws, FOLDER, cursor, size, list_folder, with_data=True, path=path
        )
        entries = tuple(structure(row.data, FolderEntry) for row in rows if row.data)
        return Page("".join(row.text for row in rows), onward, entries=entries)

    async def make() -> Page:
        found = await find()
        if isinstance(found, list):
            return Page("")  # a cursor of the file that was here is refused
        if pictures.is_picture(found.start):
            if found.size > MOST_IMAGE_BYTES:
                limit = f"{MOST_IMAGE_BYTES >> 20} MiB"
                raise Refusal(Code.LIMIT, f"{name} is over {limit}. Ask for a smaller copy.")
            picture = await pictures.scaled(ws, found.start, name)
            return Page(f"{name} is an image of {found.size:,} bytes.\n", image=picture)
        if is_binary(found.start):
            return Page(f"{name} is a binary file of {found.size:,} bytes, which is not shown.\n")
        advice = f"the file has {found.size:,} bytes"
        arguments = (found.start, mask, MOST_TEXT_BYTES, advice)
        return Page(await trio.to_thread.run_sync(readable, *arguments))

    return await paged(ws, View.FILE, path, cursor, size, make)


async def lines_of_file(ws: Workspace, path: str) -> list[str]:
    """Return the unmasked lines of a text file, as git counts them. Anything else has none."""
    found = await _find(ws, path, one_line(path))
    if isinstance(found, list) or is_binary(found.start):
        return []
    text = decode_utf8_or_16(found.start[:MOST_TEXT_BYTES]).replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n")


async def _find(ws: Workspace, typed: str, name: str) -> _File | _Folder:
    """Read the path as it was typed, or else without its spaces, or one that looks the same."""
    place = "the workspace" if ws.exists else "the saved commit (the workspace is gone)"
    attempts = ((_in_work_or_kept, typed), (_lookalike, trimmed(typed)))
    for read, path in attempts:
        try:
            return await read(ws, path, name)
        except (FileNotFoundError, NotADirectoryError, ValueError):  # the last: no file's name
            continue
        except Outside:
            raise _not_shown(name, "it leads out of the workspace") from None
        except OSError as error:
            code = Code.INVALID if error.errno in _BAD_PATH else Code.FAILED
            raise _not_shown(name, f"it cannot be read ({error.strerror})", code) from None
    raise Refusal(Code.NOT_FOUND, f"{name} is not in {place}. The `path` . lists its top folder.")


async def _lookalike(ws: Workspace, typed: str, name: str) -> _File | _Folder:
    """Read a path, each of whose parts may only look like a name in its folder."""
    path = PurePosixPath()
    for part in _from_the_top(ws, typed).parts:
        folder = await _in_work_or_kept(ws, str(path), name)
        if not isinstance(folder, list):
            raise NotADirectoryError
        path /= lookalike(part, (entry.rstrip("/@") for entry in folder)) or part
    return await _in_work_or_kept(ws, str(path), name)


async def _in_work_or_kept(ws: Workspace, path: str, name: str) -> _File | _Folder:
    """Read a path of the work, or else of the kept files. A folder lists the names of both."""
    kept = await trio.to_thread.run_sync(_in_kept, ws, path, name)
    try:
        if ws.exists:
            found = await trio.to_thread.run_sync(_in_workspace, ws, path, name)
        else:
            found = await _in_commit(ws, path, name)
    except (FileNotFoundError, NotADirectoryError, OwnerError):  # the repository may be gone
        if not kept:
            raise
        return kept
    if isinstance(found, list) and isinstance(kept, list):
        return list({*found, *kept})
    return found


def _in_kept(ws: Workspace, path: str, name: str) -> _File | _Folder:
    """Read a kept file, or list the kept names in a folder, which may be none. It blocks."""
    asked = _from_the_top(ws, path)
    if file := kept_file(ws, str(asked)):
        _refuse_private(ws, name, str(asked))
        content = file.read_bytes()
        return _File(content, len(content))
    below = (PurePosixPath(each) for each in kept_paths(ws))
    inner = [each.relative_to(asked).parts for each in below if each.is_relative_to(asked)]
    return list({f"{first}/" if rest else first for first, *rest in inner})


def _from_the_top(ws: Workspace, path: str) -> PurePosixPath:
    """Spell a path without dots, and without the workspace's own path before it."""
    asked = PurePosixPath(os.path.normpath(path))
    return asked.relative_to(ws.path) if asked.is_relative_to(ws.path) else asked


def _in_workspace(ws: Workspace, path: str, name: str) -> _File | _Folder:
    """Read a file or folder of the workspace, by a path that never leaves it. It blocks."""
    with opened(ws.path, path, functools.partial(_refuse_private, ws, name)) as descriptor:
        facts = os.fstat(descriptor)
        if stat.S_ISDIR(facts.st_mode):
            with os.scandir(descriptor) as entries:
                return [entry.name + _suffix(entry) for entry in entries if entry.name != ".git"]
        if not stat.S_ISREG(facts.st_mode):
            raise _not_shown(name, "it is no ordinary file")
        if facts.st_nlink > 1:
            raise _not_shown(name, "it is a hard link, whose other name could be anywhere")
        is_picture = pictures.is_picture(os.pread(descriptor, 16, 0))
        most = MOST_IMAGE_BYTES if is_picture else MOST_TEXT_BYTES
        return _File(first_bytes(descriptor, most + 1), facts.st_size)


async def _in_commit(ws: Workspace, path: str, name: str) -> _File | _Folder:
    """Read a file or folder of the saved commit."""
    owner = ws.owner()
    asked = _from_the_top(ws, path)
    if asked.is_absolute() or ".." in asked.parts:
        raise Outside
    for step in (asked, *asked.parents):
        _refuse_private(ws, name, str(step))
    if {"\n", "\0"} & set(path):
        raise FileNotFoundError
    wanted = lines([f"{ws.last_commit}:{'/'.join(asked.parts)}"])
    answer = await owner("cat-file", "--batch-check", "--follow-symlinks", stdin=wanted)
    match answer.split("\n")[0].split(" "):
        case ["symlink", _]:
            raise Outside
        case [tree, "tree", size] if size.isdigit():
            rows = (row.partition("\t") for row in await owner.paths("ls-tree", tree))
            suffixes = {"040000": "/", "160000": "/", SYMLINK: "@"}
            return [entry + suffixes.get(facts[:6], "") for facts, _, entry in rows]
        case [blob, "blob", size] if size.isdigit():
            start = await owner.first_bytes(MOST_IMAGE_BYTES, "cat-file", "blob", blob)
            return await _lfs_content(ws, start) or _File(start, int(size))
    raise FileNotFoundError


async def _lfs_content(ws: Workspace, pointer: bytes) -> _File | None:
    """Read the content that an LFS pointer names, if it is one and the owner has that."""
    found = lfs.POINTER.match(pointer[:1024].decode(errors="replace"))
    if found is None:
        return None
    file = lfs.place_of(await lfs.owners_store(ws.owner()), found[1])
    if not file.is_file():
        return None
    async with await trio.open_file(file, "rb") as content:
        return _File(await content.read(MOST_IMAGE_BYTES + 1), file.stat().st_size)


def _refuse_private(ws: Workspace, name: str, path: str) -> None:
    """Refuse a step of a path that is `.git` or came through .worktreeinclude."""
    if path.rpartition("/")[2].casefold() == ".git":
        raise _not_shown(name, "it leads into .git")
    if ws.is_included(path):
        raise _not_shown(name, "it came through .worktreeinclude, and so is private")


def _not_shown(name: str, why: str, code: Code = Code.INVALID) -> Refusal:
    return Refusal(code, f"{name} is not shown: {why}. Name another `path`.")


def _suffix(entry: os.DirEntry[str]) -> str:
    """Return what follows a name in a listing, as `ls -F` has it."""
    if entry.is_symlink():
        return "@"
    return "/" if entry.is_dir() else ""


def _listing(name: str, entries: _Folder, mask: Masker) -> Iterator[Row]:
    yield Row(f"Folder {name}:\n")
    for entry in sorted(entries)[:MOST_ENTRIES]:
        shown = harmless(mask(entry).replace("\n", "\\n"))
        kind = _KINDS.get(shown[-1])
        yield Row(f"  {shown}\n", {"name": shown[:-1] if kind else shown, "kind": kind or "file"})
    if len(entries) > MOST_ENTRIES:
        yield Row(f"  and {len(entries) - MOST_ENTRIES:,} more\n")
