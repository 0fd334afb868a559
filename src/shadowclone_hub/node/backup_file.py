"""A backup: one zip file that holds a home's `state/` with bundles of its copies, and a note."""

import contextlib
import json
import os
import re
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import trio

from shadowclone_hub.base.data import parse_json, parsing
from shadowclone_hub.base.disk import LEAST_FREE_BYTES
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home, private
from shadowclone_hub.base.text import one_line
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.node.backed_up_copies import bundles_folder, make_bundles

FORMAT = 1
_NOTE = "shadowclone-hub-backup.json"
_NOTE_BYTES = 4096
# What only a live process needs, or writes anew. A name with a leading dot is a draft.
_PASSING = re.compile(
    r"state/((locks|wake|scratch)(/.*)?|reserve|node-environment\.json|[^/]*\.db-\w+|(.*/)?\..*)"
)
_PLAIN_NAME = re.compile(r"state(/[^./][^/]{0,254})+")
# What zipfile raises for a damaged file. `Malformed` is a `ValueError` too.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError)
_ENCRYPTED = 0x1
_PACKINGS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def write_backup(home: Home, file: Path) -> None:
    """Replace `file` by a backup, in one step. It migrates nothing, and clones may be running."""
    _require_place(home, file)
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(descriptor, "wb") as output:
            with zipfile.ZipFile(
                output, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
            ) as archive:
                archive.writestr(_NOTE, json.dumps({"format": FORMAT, "version": VERSION}))
                _add_state(archive, home)
                _add_bundles(archive, home)  # after the records, so they have each commit of those
            output.flush()
            os.fsync(descriptor)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)


def unpack_backup(file: Path, into: Home) -> None:
    """Unpack a backup, or refuse it. Only plain, private files below `state/` are ever made."""
    if not _is_backup(file):
        raise unusable(file, "it is not a whole file that `shadowclone-hub backup` wrote")
    try:
        with zipfile.ZipFile(file) as archive:
            for member in _members(file, archive, into):
                path = into.root / member.filename
                for folder in reversed(path.relative_to(into.root).parents):
                    (into.root / folder).mkdir(mode=0o700, exist_ok=True)
                with archive.open(member) as packed, open(path, "xb", opener=private) as plain:
                    shutil.copyfileobj(packed, plain)
    except (*_DAMAGE, FileExistsError) as error:
        raise unusable(file, f"it is damaged ({one_line(str(error))})") from None
    if not into.clones_database.is_file():
        raise unusable(file, "it holds no clones.db")


def unusable(file: Path, cause: str, advice: str = "Use another backup.") -> OwnerError:
    """Return the error for a backup that cannot be restored."""
    return OwnerError(f"{file} cannot be restored: {cause}. Nothing was changed. {advice}")


def _require_place(home: Home, file: Path) -> None:
    if not home.clones_database.exists():
        raise OwnerError(f"{home.root} has nothing to back up. Is SHADOWCLONE_HUB_HOME right?")
    if not file.parent.is_dir():
        raise OwnerError(f"There is no folder {file.parent}. Make it, or name another file.")
    if file.parent.resolve().is_relative_to(home.root):
        raise OwnerError(f"A backup in {home.root} would be lost with it. Name a file elsewhere.")
    is_empty = file.is_file() and file.stat().st_size == 0
    if file.exists() and not (is_empty or _is_backup(file)):
        raise OwnerError(f"{file} exists and is no backup, so it stays. Name another file.")


def _is_backup(file: Path) -> bool:
    if not file.is_file():
        return False
    with contextlib.suppress(*_DAMAGE), zipfile.ZipFile(file) as archive:
        return _NOTE in archive.namelist()
    return False


def _add_state(archive: zipfile.ZipFile, home: Home) -> None:
    for path in _lasting_files(home, home.state):
        name = str(path.relative_to(home.root))
        if path in (home.hub_database, home.clones_database):
            with _snapshot(home, path) as copy:
                archive.write(copy, name)
        else:
            with contextlib.suppress(FileNotFoundError):  # a log that was just moved
                archive.write(path, name)


def _add_bundles(archive: zipfile.ZipFile, home: Home) -> None:
    with tempfile.TemporaryDirectory(dir=home.scratch) as folder:
        trio.run(make_bundles, home, Path(folder))
        for bundle in sorted(Path(folder).glob("*/*")):
            name = bundles_folder(home).relative_to(home.root) / bundle.relative_to(folder)
            archive.write(bundle, name, zipfile.ZIP_STORED)


def _lasting_files(home: Home, folder: Path) -> Iterator[Path]:
    """Yield the files in order, so that each clone in the copy of `clones.db` has its secrets."""
    with contextlib.suppress(FileNotFoundError):
        for path in sorted(folder.iterdir()):
            name = str(path.relative_to(home.root))
            if _PASSING.fullmatch(name) or path == bundles_folder(home):
                continue
            if path.is_dir():
                yield from _lasting_files(home, path)
            elif path.is_file():
                yield path


@contextlib.contextmanager
def _snapshot(home: Home, database: Path) -> Iterator[Path]:
    """Have SQLite copy a database, since a plain copy of one that is in use can be torn."""
    home.create()
    with tempfile.TemporaryDirectory(dir=home.scratch) as folder:
        copy = Path(folder, database.name)
        try:
            with contextlib.closing(sqlite3.connect(database)) as source:
                source.execute("VACUUM INTO ?", [str(copy)])
        except sqlite3.DatabaseError as error:
            raise OwnerError(
                f"{database} could not be copied ({error}), so no backup was written. "
                "See `shadowclone-hub doctor`."
            ) from None
        yield copy


def _members(file: Path, archive: zipfile.ZipFile, into: Home) -> list[zipfile.ZipInfo]:
    for member in archive.infolist():
        name = member.filename
        is_ours = name == _NOTE or (_PLAIN_NAME.fullmatch(name) and not _PASSING.fullmatch(name))
        # A wrong length makes a comment of the later members, which no checksum would show.
        if member.comment or member.header_offset < 0:
            raise zipfile.BadZipFile("its list of files is wrong")
        is_encrypted = member.flag_bits & _ENCRYPTED
        if not is_ours or is_encrypted or member.compress_type not in _PACKINGS:
            raise unusable(file, f"it holds {one_line(name)}, as no backup does")
        if name == _NOTE:  # it comes first, so a newer format is named as that
            _require_known_format(file, archive)
    members = [member for member in archive.infolist() if member.filename != _NOTE]
    # zipfile never unpacks more than a member's stated size.
    size = sum(member.file_size for member in members)
    if size > shutil.disk_usage(into.root).free - LEAST_FREE_BYTES:
        raise unusable(file, f"it needs {size // 10**6 + 1:,} MB", "Free some disk space.")
    return members


def _require_known_format(file: Path, archive: zipfile.ZipFile) -> None:
    with archive.open(_NOTE) as note, parsing():
        is_newer = parse_json(note.read(_NOTE_BYTES))["format"] > FORMAT
    if is_newer:
        raise unusable(file, "a newer release wrote it", "Upgrade shadowclone-hub.")
