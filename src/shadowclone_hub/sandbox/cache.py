"""A repository's package cache: the home as its setups left it, before any agent ran.

Homes are copied from it and never linked, so nothing that an agent writes can reach it. Call
these functions in one of trio's threads.
"""

import fcntl
import os
import shutil
import stat
from collections.abc import Collection, Iterable
from pathlib import Path

import trio

from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.trees import remove_tree

MOST_CACHE_BYTES = 10 * 1024**3
SPARE_BYTES = 1024**3  # of the disk, which a copy leaves free
_LOCK_SECONDS = 600
_FICLONE = 0x40049409
# A setup may put an --env secret here, which must not outlast that option.
_NOT_CACHED = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".netrc", ".pypirc", ".gitconfig", ".git-credentials"),
    *(".ssh", ".aws", ".docker", ".config", ".cargo/credentials", ".cargo/credentials.toml"),
    *(".m2/settings.xml", ".gradle/gradle.properties", ".gem/credentials", ".bundle/config"),
)

Listing = dict[str, os.stat_result]


def copy_out(cache: Path, home: Path) -> Listing:
    """Make `home` from the cache, and return what it was given. No half copy is left."""
    home.mkdir(mode=0o700, parents=True)
    with _locked(cache):
        try:
            listing = _list(cache / "home")
            _require_room(home, _size(listing.values()))
            _copy(listing, cache / "home", home)
        except BaseException:
            remove_tree(home)
            raise
    return listing


def feed(cache: Path, home: Path, given: Listing) -> None:
    """Take over what a setup changed in `home`. What other setups added meanwhile stays."""
    cached = cache / "home"
    draft = cache / "draft"
    retired = cache / "old"
    with _locked(cache):
        old = _list(cached)
        new = _list(home, _NOT_CACHED)
        fresh = {name: s for name, s in new.items() if not _is_same(s, old.get(name))}
        kept = _without(old, {*fresh, *(given.keys() - new.keys())})
        if not fresh and len(kept) == len(old):
            return
        if _size([*kept.values(), *fresh.values()]) > MOST_CACHE_BYTES:
            # The next setup then fetches only what is still needed.
            remove_tree(retired)
            if cached.exists():
                remove_tree(cached.rename(retired))
            raise OSError(f"the cache has grown past {MOST_CACHE_BYTES // 1024**3} GiB")
        _require_room(cache, _size(fresh.values()))
        try:
            remove_tree(draft)
            remove_tree(retired)
            draft.mkdir(mode=0o700)
            _copy(kept, cached, draft, hard_links=True)
            _copy(fresh, home, draft)
            # Renames only, so that a kill never leaves half a package.
            if cached.exists():
                cached.rename(retired)
            draft.rename(cached)
        finally:
            remove_tree(draft)
            remove_tree(retired)


def _locked(cache: Path) -> FileLock:
    """Wait for the cache's lock, and return it."""
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    for _ in range(_LOCK_SECONDS):
        trio.from_thread.check_cancelled()
        if lock := FileLock.take(cache / "lock", patience=1):
            return lock
    raise TimeoutError("another clone is still copying it")


def _list(top: Path, skipped: Collection[str] = ()) -> Listing:
    """List the files, folders and symlinks in a tree, parents first."""
    listing: Listing = {}
    pending = [""] if top.is_dir() else []
    while pending:
        prefix = pending.pop()
        with os.scandir(top / prefix) as entries:
            for entry in entries:
                name = prefix + entry.name
                status = entry.stat(follow_symlinks=False)
                kind = stat.S_IFMT(status.st_mode)
                if name not in skipped and kind in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                    listing[name] = status
                    if kind == stat.S_IFDIR:
                        pending.append(f"{name}/")
    return listing


def _is_same(new: os.stat_result, old: os.stat_result | None) -> bool:
    """Say whether an entry is unchanged, by its mode, size and time."""
    if old is None or stat.S_ISDIR(new.st_mode):
        return old is not None and stat.S_ISDIR(old.st_mode)
    return (new.st_mode, new.st_size, new.st_mtime_ns) == (
        old.st_mode,
        old.st_size,
        old.st_mtime_ns,
    )


def _without(old: Listing, dropped: set[str]) -> Listing:
    """Drop entries from a listing. A folder takes all that is in it along."""
    kept: Listing = {}
    for name, status in old.items():
        parent = name.rpartition("/")[0]
        if name not in dropped and (not parent or parent in kept):
            kept[name] = status
    return kept


def _size(statuses: Iterable[os.stat_result]) -> int:
    return sum(status.st_size for status in statuses if stat.S_ISREG(status.st_mode))


def _require_room(place: Path, size: int) -> None:
    if size and shutil.disk_usage(place).free - size < SPARE_BYTES:
        raise OSError(f"a copy would leave under {SPARE_BYTES // 1024**3} GiB of the disk free")


def _copy(listing: Listing, source: Path, destination: Path, *, hard_links: bool = False) -> None:
    """Copy the listed entries with their times, or make hard links to the files."""
    for name, status in listing.items():
        trio.from_thread.check_cancelled()
        origin = source / name
        copy = destination / name
        if stat.S_ISDIR(status.st_mode):
            copy.mkdir(stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
            continue
        if stat.S_ISLNK(status.st_mode):
            copy.symlink_to(origin.readlink())
        elif hard_links:
            copy.hardlink_to(origin)
        else:
            _copy_file(origin, copy)
            copy.chmod(status.st_mode & 0o777)
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _copy_file(origin: Path, copy: Path) -> None:
    """Copy a file. On Btrfs and XFS the two share their blocks until one is written."""
    with origin.open("rb") as reader, copy.open("xb") as writer:
        try:
            fcntl.ioctl(writer, _FICLONE, reader.fileno())
        except OSError:
            shutil.copyfileobj(reader, writer)
