"""A clone's lasting home, and the cache from which each setup's home starts.

The cache is a copy of the home as the last setup left it, before any agent ran. Homes are copied
from it and never linked, so nothing that an agent writes can reach it. All of this blocks.
"""

import contextlib
import fcntl
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.sandbox.bubblewrap import Mount
from shadowclone_hub.sandbox.mounts import is_plain
from shadowclone_hub.sandbox.policy import Policy

MOST_CACHE_BYTES = 10 * 1024**3
SPARE_BYTES = 1024**3  # of the disk, which a copy leaves free
_FICLONE = 0x40049409
# A setup may put an --env secret here, which must not outlast that option.
_NOT_CACHED = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".netrc", ".pypirc", ".gitconfig", ".git-credentials"),
    *(".ssh", ".aws", ".docker", ".config", ".cargo/credentials", ".cargo/credentials.toml"),
    *(".m2/settings.xml", ".gradle/gradle.properties", ".gem/credentials", ".bundle/config"),
)

Listing = dict[str, os.stat_result]


def lasting_home(policy: Policy) -> Path:
    """The folder that sandboxes show as the home."""
    home = policy.storage / "home"
    if not home.is_dir():
        remove(home)
        home.mkdir(mode=0o700, parents=True)
    if not os.path.lexists(home / ".config"):
        # Else pnpm puts its store into the workspace, as that is another mount than the home.
        store = policy.user_home / ".cache/pnpm/store"
        (home / ".config/pnpm").mkdir(parents=True)
        (home / ".config/pnpm/rc").write_text(f"store-dir={store}\n")
        (home / ".config/pnpm/config.yaml").write_text(f"storeDir: {store}\n")
    return home.resolve()


def move_home(policy: Policy, destination: Path) -> None:
    """From now on the home is `destination`, which keeps what it has and gains the rest."""
    home = lasting_home(policy)
    if home != destination.resolve():
        destination.mkdir(mode=0o700, parents=True, exist_ok=True)
        _move_missing(home, destination)
        remove(policy.storage / "home")
        (policy.storage / "home").symlink_to(destination)


def clear_mount_points(home: Path, shown_at: Path, mounts: Iterable[Mount]) -> None:
    """bubblewrap makes its mount points in the home, and would follow a clone's links there."""
    for mount, names in _inside(shown_at, mounts):
        path = home
        for depth, name in enumerate(names, 1):
            _open_up(path)
            path /= name
            needs_folder = depth < len(names) or mount.source is None or mount.source.is_dir()
            if not os.path.lexists(path):
                break
            mode = path.lstat().st_mode
            fits = stat.S_ISDIR(mode) if needs_folder else stat.S_ISREG(mode)
            if not fits or (mount.link and depth == len(names)):
                remove(path)
                break


def remove_mount_points(home: Path, shown_at: Path, mounts: Iterable[Mount]) -> None:
    """Left behind, they would pass for installed tools once the owner has removed those."""
    for mount, names in sorted(_inside(shown_at, mounts), key=lambda pair: pair[1], reverse=True):
        path = home.joinpath(*names)
        with contextlib.suppress(OSError):
            if not is_plain(path.parent):
                continue
            if path.is_symlink() if mount.link else path.is_file() and not path.stat().st_size:
                path.unlink()
            else:
                path.rmdir()


def start_from_cache(policy: Policy) -> str | None:
    """Give the clone a new home, with what earlier setups fetched. Returns why it lacks that."""
    home, cached = policy.storage / "home", policy.cache / "home"
    remove(home)
    home.mkdir(mode=0o700, parents=True)
    with _locked(policy.cache):
        try:
            listing = _list(cached)
            _require_room(home, _size(listing.values()))
            _copy(listing, cached, home)
        except OSError as error:
            remove(home)
            return f"The setup starts without the package cache: {error}."
    return None


def feed_cache(policy: Policy) -> str | None:
    """Add what the setup fetched. Returns why that was not done."""
    home, cached, draft = policy.storage / "home", policy.cache / "home", policy.cache / "draft"
    with _locked(policy.cache):
        try:
            old, new = _list(cached), _list(home, _NOT_CACHED)
            fresh = {name: s for name, s in new.items() if not _is_same(s, old.get(name))}
            if not fresh:
                return None
            # Another setup may have fed it meanwhile, so nothing that it has is dropped.
            kept = _unreplaced(old, fresh)
            if _size([*kept.values(), *fresh.values()]) > MOST_CACHE_BYTES:
                kept, fresh = {}, new
            if _size(fresh.values()) > MOST_CACHE_BYTES:
                raise OSError(f"it is over {MOST_CACHE_BYTES // 1024**3} GiB")
            _require_room(policy.cache, _size(fresh.values()))
            remove(draft)
            draft.mkdir(mode=0o700)
            _copy(kept, cached, draft, link=True)
            _copy(fresh, home, draft)
            # Renames only, so that a kill never leaves half a package.
            remove(policy.cache / "old")
            if cached.exists():
                cached.rename(policy.cache / "old")
            draft.rename(cached)
        except OSError as error:
            return f"What the setup fetched is not kept for later clones: {error}."
        finally:
            remove(draft)
            remove(policy.cache / "old")
    return None


def remove(path: Path) -> None:
    """Remove whatever is there, even Go's read-only folders. It follows no link."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    _open_up(path)
    for parent, folders, _ in os.walk(path):
        for name in folders:
            _open_up(Path(parent, name))
    shutil.rmtree(path)


def _open_up(folder: Path) -> None:
    mode = folder.lstat().st_mode
    if stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
        folder.chmod(mode | stat.S_IRWXU)


def _inside(shown_at: Path, mounts: Iterable[Mount]) -> Iterator[tuple[Mount, tuple[str, ...]]]:
    """The mounts whose mount points lie in the home itself, and not in another mount."""
    by_target = {mount.target: mount for mount in mounts}
    for target, mount in by_target.items():
        if next((up for up in target.parents if up in by_target), None) == shown_at:
            yield mount, target.relative_to(shown_at).parts


def _move_missing(source: Path, destination: Path) -> None:
    _open_up(source)
    _open_up(destination)
    for entry in source.iterdir():
        there = destination / entry.name
        if not os.path.lexists(there):
            _open_up(entry)
            shutil.move(entry, there)
        elif all(stat.S_ISDIR(path.lstat().st_mode) for path in (entry, there)):
            _move_missing(entry, there)


def _locked(cache: Path) -> FileLock:
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    return FileLock.wait_for(cache / "lock")


def _list(top: Path, skipped: Iterable[str] = ()) -> Listing:
    """Files, folders and links, parents first."""
    listing: Listing = {}
    pending, skipped = [""] if top.is_dir() else [], set(skipped)
    while pending:
        prefix = pending.pop()
        with os.scandir(top / prefix) as entries:
            for entry in entries:
                name, status = prefix + entry.name, entry.stat(follow_symlinks=False)
                kind = stat.S_IFMT(status.st_mode)
                if name not in skipped and kind in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                    listing[name] = status
                    pending += [f"{name}/"] if kind == stat.S_IFDIR else []
    return listing


def _is_same(new: os.stat_result, old: os.stat_result | None) -> bool:
    if old is None or stat.S_ISDIR(new.st_mode):
        return old is not None and stat.S_ISDIR(old.st_mode)
    return (new.st_mode, new.st_size, new.st_mtime_ns) == (
        old.st_mode,
        old.st_size,
        old.st_mtime_ns,
    )


def _unreplaced(old: Listing, fresh: Listing) -> Listing:
    kept: Listing = {}
    for name, status in old.items():
        parent = name.rpartition("/")[0]
        if name not in fresh and (not parent or parent in kept):
            kept[name] = status
    return kept


def _size(statuses: Iterable[os.stat_result]) -> int:
    return sum(status.st_size for status in statuses if stat.S_ISREG(status.st_mode))


def _require_room(place: Path, size: int) -> None:
    if size and shutil.disk_usage(place).free - size < SPARE_BYTES:
        raise OSError(f"a copy would leave under {SPARE_BYTES // 1024**3} GiB of the disk free")


def _copy(listing: Listing, source: Path, destination: Path, *, link: bool = False) -> None:
    for name, status in listing.items():
        origin, copy = source / name, destination / name
        if stat.S_ISDIR(status.st_mode):
            copy.mkdir(stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
            continue
        if stat.S_ISLNK(status.st_mode):
            copy.symlink_to(origin.readlink())
        elif link:
            copy.hardlink_to(origin)
        else:
            _copy_file(origin, copy)
            copy.chmod(status.st_mode & 0o777)
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _copy_file(origin: Path, copy: Path) -> None:
    """On Btrfs and XFS the two share their blocks until one is written."""
    with origin.open("rb") as reader, copy.open("xb") as writer:
        try:
            fcntl.ioctl(writer, _FICLONE, reader.fileno())
        except OSError:
            shutil.copyfileobj(reader, writer)
