"""Copies of what a setup left before any agent ran, for later clones on the same commit.

A copy is a folder that no sandbox sees, named by all that the setup depended on. It appears and
goes by a rename, and whoever reads it shares a lock on it. The functions here block: call them in
one of trio's threads.
"""

import contextlib
import fcntl
import json
import os
import stat
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import attrs

from shadowclone_hub import sandbox
from shadowclone_hub.base.copying import Listing, copy_listed, list_tree, require_room, size_of
from shadowclone_hub.base.data import Malformed, converter, structure_json
from shadowclone_hub.base.files import digest, folders_of
from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.model.bounded import IS_ID
from shadowclone_hub.workspaces import relocating
from shadowclone_hub.workspaces.found_setup import FAILURE_MARK
from shadowclone_hub.workspaces.relocating import NotReusable
from shadowclone_hub.workspaces.workspace import Workspace

MOST_COPIES = 3  # for each repository
MOST_BYTES = 10 * 1024**3  # of one copy
LIFE = timedelta(days=7)  # a setup that pins no versions then fetches newer ones
_MANIFEST = "manifest.json"
_UNFINISHED = "unfinished-"
# What a setup may change in a `.git`, as husky and pre-commit do.
_SETTINGS_OF_GIT = ("config", "hooks", "info")


@attrs.frozen
class Manifest:
    """What must be done to a workspace, besides copying the files into it."""

    clone_id: str = attrs.field(validator=IS_ID)  # whose setup it was
    removed: tuple[str, ...]  # the paths that the setup deleted or replaced
    naming: tuple[str, ...]  # those that hold the clone's id

    def __attrs_post_init__(self) -> None:
        """Refuse a damaged path, since what it names would be removed or rewritten."""
        for path in (*self.removed, *self.naming):
            if b"\0" in os.fsencode(path) or {"", ".", ".."}.intersection(path.split("/")):
                raise ValueError(f"{path!r} is no path in a workspace")


@attrs.frozen
class KeptCopy:
    """A copy that is being read."""

    folder: Path
    manifest: Manifest

    @property
    def home(self) -> Path:
        """The copy of the sandbox's home."""
        return self.folder / "home"

    def copy_folder(self, inside: str, destination: Path, clone_id: str) -> None:
        """Copy one of the workspace's folders to a path where nothing is."""
        source = self.folder / "workspace" / inside
        listing = list_tree(source)
        destination.mkdir(stat.S_IMODE(source.lstat().st_mode))
        require_room(destination, size_of(listing.values()))
        copy_listed(listing, source, destination)
        for path in self.manifest.naming:
            if Path(path).is_relative_to(inside):
                copy = destination / Path(path).relative_to(inside)
                relocating.rename_in(copy, self.manifest.clone_id, clone_id)

    def apply_to(self, ws: Workspace) -> None:
        """Make a new workspace and its home as the setup would have left them."""
        files = list_tree(self.folder / "workspace")
        home = list_tree(self.home)
        require_room(ws.path, size_of([*files.values(), *home.values()]))
        for path in self.manifest.removed:
            remove_tree(ws.path / path)
        copy_listed(files, self.folder / "workspace", ws.path)
        for path in self.manifest.naming:
            relocating.rename_in(ws.path / path, self.manifest.clone_id, ws.id)
        ws.policy.home.mkdir(mode=0o700, parents=True)
        copy_listed(home, self.home, ws.policy.home)


def name_for(ws: Workspace, commit: str, script: str) -> str:
    """Name the copy that suits a workspace which has just been made at `commit`."""
    included: list[object] = []
    for path in ws.included:
        top = ws.path / path
        inner = {} if top.is_symlink() else list_tree(top)
        for name, status in sorted({"": top.lstat(), **inner}.items()):
            if stat.S_ISLNK(status.st_mode):
                included.append((path, name, (top / name).readlink()))
            elif stat.S_ISREG(status.st_mode):  # the copy has the time of the owner's file
                included.append((path, name, status.st_size, status.st_mtime_ns))
    settings = (ws.path / ".git/config").read_bytes().replace(ws.id.encode(), b"")
    contents = digest(ascii((commit, ws.submodules, settings, included)))
    return f"{sandbox.setup_fingerprint(ws.policy, script)}-{contents}"


def still_suits(name: str, ws: Workspace, script: str) -> bool:
    """Say whether the command, the variables and the toolchains are still those of a copy."""
    return name.startswith(f"{sandbox.setup_fingerprint(ws.policy, script)}-")


@contextlib.contextmanager
def reading(folder: Path) -> Iterator[KeptCopy | None]:
    """Yield the copy in this folder, which nobody removes meanwhile, or None if there is none."""
    with _locked(folder, fcntl.LOCK_SH) as is_there:
        copy = None
        if is_there:
            with contextlib.suppress(FileNotFoundError, Malformed):
                copy = KeptCopy(folder, structure_json((folder / _MANIFEST).read_bytes(), Manifest))
                os.utime(folder)  # the copies that were used last are the ones that stay
        yield copy


def keep(ws: Workspace, before: Listing, folder: Path) -> None:
    """Keep all that differs from `before` in the workspace, and its home.

    Raises `NotReusable` or `OSError`, and then nothing is kept.
    """
    if os.path.lexists(ws.policy.home / FAILURE_MARK):
        raise NotReusable("a step of it failed, so a download may be missing")
    after = list_tree(ws.path)
    fresh = {name for name in after if not _is_untouched(after[name], before.get(name))}
    changed = {name for name in fresh | (before.keys() - after.keys()) if _counts(ws, name)}
    wanted = changed | {parent for name in changed for parent in folders_of(name)}
    files = {name: status for name, status in after.items() if name in wanted}
    home = list_tree(ws.policy.home)
    if size_of([*files.values(), *home.values()]) > MOST_BYTES:
        raise NotReusable(f"it left over {MOST_BYTES // 1024**3} GiB")
    relocating.require_movable_home(ws.policy.home, home, ws.id)
    naming = relocating.paths_that_name(ws.path, files, ws.id)
    removed = changed & before.keys()
    outermost = (name for name in removed if removed.isdisjoint(folders_of(name)))
    manifest = Manifest(ws.id, tuple(sorted(outermost)), tuple(naming))
    with _draft_in(folder.parent) as draft:
        (draft / "workspace").mkdir()
        (draft / "home").mkdir()
        require_room(draft, size_of(files.values()))
        copy_listed(files, ws.path, draft / "workspace")
        sandbox.copy_home(ws.policy, home, draft / "home")
        (draft / _MANIFEST).write_text(json.dumps(converter.unstructure(manifest)), "utf-8")
        _discard_if_damaged(folder)
        if not folder.exists():  # it does in a race, whose clones are set up together
            draft.rename(folder)
    copies = [each for each in folder.parent.iterdir() if not each.name.startswith(_UNFINISHED)]
    for old in sorted(copies, key=lambda each: each.stat().st_mtime)[:-MOST_COPIES]:
        discard(old)


def discard(folder: Path) -> None:
    """Remove a copy, unless it is being read or made."""
    with _locked(folder, fcntl.LOCK_EX) as is_ours:
        if is_ours:
            remove_tree(folder.rename(tempfile.mkdtemp(prefix=_UNFINISHED, dir=folder.parent)))


def discard_if_old(folder: Path, now: datetime) -> None:
    """Remove a copy that has outlived `LIFE`, or what a killed runner left of one."""
    manifest = folder / _MANIFEST
    is_whole = manifest.exists() and not folder.name.startswith(_UNFINISHED)
    if not is_whole or now.timestamp() - manifest.stat().st_mtime >= LIFE.total_seconds():
        discard(folder)


def _discard_if_damaged(folder: Path) -> None:
    with reading(folder) as copy:
        is_damaged = copy is None
    if is_damaged:
        discard(folder)


def _is_untouched(after: os.stat_result, before: os.stat_result | None) -> bool:
    """Say whether an entry is as it was. No program can choose a file's change time."""
    if before is None or stat.S_ISDIR(after.st_mode):
        return before is not None and stat.S_ISDIR(before.st_mode)
    return (after.st_ino, after.st_ctime_ns) == (before.st_ino, before.st_ctime_ns)


def _counts(ws: Workspace, changed: str) -> bool:
    """Say whether a changed path is part of a copy, or raise `NotReusable` if it cannot be."""
    repository, mark, inside = f"/{changed}".partition("/.git/")
    if not mark or repository[1:] not in ("", *ws.submodules):
        return True
    if inside == "index":  # even `git status` writes it
        return False
    if repository or inside.partition("/")[0] not in _SETTINGS_OF_GIT:
        raise NotReusable(f"it changed {changed}")
    return True


@contextlib.contextmanager
def _draft_in(place: Path) -> Iterator[Path]:
    """Yield a new folder, which is removed on leaving unless it was renamed."""
    place.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=_UNFINISHED, dir=place))
    with _locked(draft, fcntl.LOCK_SH):
        try:
            yield draft
        finally:
            remove_tree(draft)


@contextlib.contextmanager
def _locked(folder: Path, kind: int) -> Iterator[bool]:
    """Lock a folder, and yield False if it is gone, or is another's."""
    with contextlib.ExitStack() as stack:
        is_locked = False
        with contextlib.suppress(FileNotFoundError, BlockingIOError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            is_locked = os.path.samestat(os.fstat(descriptor), folder.stat())
        yield is_locked
