"""Hard links to the owner's objects. They cost no disk, and outlive the owner's gc."""

import contextlib
import os
import re
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

from shadowclone_hub.base.errors import OwnerError

_PASSES = 20
_LOOSE = re.compile(r"[0-9a-f]{38}|[0-9a-f]{62}")
_FAN_OUT = re.compile(r"[0-9a-f]{2}")
# The index comes last, since git takes a pack for whole once it has one.
_PACK_PARTS = (".pack", ".promisor", ".rev", ".idx")

Files = dict[str, str]  # each file's path below a folder of objects, and its whole path


def link_objects(owners: Path, side: Path, store: Path) -> None:
    """Add what `side` lacks, and never take anything away."""
    (side / "pack").mkdir(parents=True, exist_ok=True)
    _link_all(lambda: _objects(owners), side, store)


def link_lfs_objects(owners: Path, side: Path, store: Path) -> None:
    """git-lfs looks for content beside each of a repository's alternates."""

    def listing() -> Files:
        return {str(file.relative_to(owners)): str(file) for file in owners.glob("??/??/[!.]*")}

    _link_all(listing, side, store)


def _link_all(listing: Callable[[], Files], side: Path, store: Path) -> None:
    """A gc that runs meanwhile moves objects into new packs, so go on until none appears."""
    files, done = listing(), set[str]()
    for _ in range(_PASSES):
        for name in (name for name in files if name not in done):
            with contextlib.suppress(FileNotFoundError):
                _link(files[name], f"{side}/{name}", f"{store}/{name}")
                done.add(name)
        before, files = files, listing()
        if not any(name in before or name.startswith("pack/") for name in files.keys() - done):
            _drop_stale(store, files)
            return
    raise OwnerError("The repository's objects keep changing. Try again once its gc has ended.")


def _link(source: str, target: str, copy: str) -> None:
    if os.path.lexists(target):
        return
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except FileExistsError:
        pass
    except FileNotFoundError:
        raise
    except OSError:  # another file system, or another user's file
        if not os.path.lexists(copy):
            _copy(source, copy)
        try:
            os.link(copy, target)
        except OSError:  # a file system with no links at all
            _copy(copy, target)


def _copy(source: str, target: str) -> None:
    draft = Path(f"{target}.{secrets.token_hex(4)}.draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copyfile(source, draft)
        draft.chmod(0o444)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _drop_stale(store: Path, files: Files) -> None:
    """The workspaces that still need such a copy have their own link to it."""
    for file in store.rglob("*"):
        if str(file.relative_to(store)) not in files and file.suffix != ".draft" and file.is_file():
            file.unlink(missing_ok=True)


def _objects(owners: Path) -> Files:
    files: Files = {}
    for folder in _with_alternates(owners):
        # Loose ones first: one that is packed while we look then shows among the packs.
        for fan in filter(_FAN_OUT.fullmatch, _names(folder)):
            for name in filter(_LOOSE.fullmatch, _names(folder / fan)):
                files[f"{fan}/{name}"] = f"{folder}/{fan}/{name}"
        packs = set(_names(folder / "pack"))
        for stem in (name.removesuffix(".idx") for name in packs if name.endswith(".idx")):
            if f"{stem}.pack" in packs and not stem.startswith((".", "tmp_")):
                names = (stem + part for part in _PACK_PARTS if stem + part in packs)
                files |= {f"pack/{name}": f"{folder}/pack/{name}" for name in names}
    return files


def _with_alternates(objects: Path) -> list[Path]:
    folders = [objects.resolve()]
    for folder in folders:
        with contextlib.suppress(FileNotFoundError):
            for line in os.fsdecode((folder / "info/alternates").read_bytes()).split("\n"):
                if line and line[0] != "#" and (other := (folder / line).resolve()) not in folders:
                    folders.append(other)
    return folders


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except FileNotFoundError:
        return []
