"""A repository's package cache: the home as its setups left it, before any agent ran.

Homes are copied from it and never linked, so nothing that an agent writes can reach it. Call
these functions in one of trio's threads.
"""

import contextlib
import operator
import os
import stat
from collections.abc import Iterator
from pathlib import Path

import trio

from shadowclone_hub.base.copying import Listing, copy_listed, list_tree, require_room, size_of
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.sandbox.policy import Policy

MOST_CACHE_BYTES = 10 * 1024**3
_LOCK_SECONDS = 600
_mode_size_and_time = operator.attrgetter("st_mode", "st_size", "st_mtime_ns")
# A setup may put an --env secret here, which must not outlast that option.
_NOT_CACHED = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".netrc", ".pypirc", ".gitconfig", ".git-credentials"),
    *(".ssh", ".aws", ".docker", ".config", ".cargo/credentials", ".cargo/credentials.toml"),
    *(".m2/settings.xml", ".gradle/gradle.properties", ".gem/credentials", ".bundle/config"),
    # These also name registries, which each home gets as the owner has them now.
    *(".pip", ".bunfig.toml", ".cargo/config", ".cargo/config.toml", ".gradle/init.d"),
    *(".gradle/init.gradle", ".gradle/init.gradle.kts"),
)


def copy_out(cache: Path, home: Path) -> Listing:
    """Make `home` from the cache, and return what it was given. No half copy is left."""
    home.mkdir(mode=0o700, parents=True)
    with _locked(cache):
        try:
            listing = list_tree(cache / "home")
            require_room(home, size_of(listing.values()))
            copy_listed(listing, cache / "home", home)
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
        old = list_tree(cached)
        new = list_tree(home, _NOT_CACHED)
        fresh = {name: s for name, s in new.items() if not _is_same(s, old.get(name))}
        kept = _without(old, {*fresh, *(given.keys() - new.keys())})
        if not fresh and len(kept) == len(old):
            return
        if size_of([*kept.values(), *fresh.values()]) > MOST_CACHE_BYTES:
            # The next setup then fetches only what is still needed.
            remove_tree(retired)
            if cached.exists():
                remove_tree(cached.rename(retired))
            raise OSError(f"the cache has grown past {MOST_CACHE_BYTES // 1024**3} GiB")
        require_room(cache, size_of(fresh.values()))
        try:
            remove_tree(draft)
            remove_tree(retired)
            draft.mkdir(mode=0o700)
            copy_listed(kept, cached, draft, hard_links=True)
            copy_listed(fresh, home, draft)
            # Renames only, so that a kill never leaves half a package.
            if cached.exists():
                cached.rename(retired)
            draft.rename(cached)
        finally:
            remove_tree(draft)
            remove_tree(retired)


def copy_home(policy: Policy, listing: Listing, destination: Path) -> None:
    """Copy a home that has fed the cache, for a place that no sandbox sees and nothing writes.

    What the cache has too takes no more room there.
    """
    with cached_home(policy) as cached:
        known = list_tree(cached)
        shared = {name: s for name, s in listing.items() if _is_same(s, known.get(name))}
        rest = {name: s for name, s in listing.items() if name not in shared}
        require_room(destination, size_of(rest.values()))
        copy_listed(shared, cached, destination, hard_links=True)
        copy_listed(rest, policy.home, destination)


@contextlib.contextmanager
def cached_home(policy: Policy) -> Iterator[Path]:
    """Yield the cache's folder for reading. It may not exist."""
    with _locked(policy.cache):
        yield policy.cache / "home"


def _locked(cache: Path) -> FileLock:
    """Wait for the cache's lock, and return it."""
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    for _ in range(_LOCK_SECONDS):
        trio.from_thread.check_cancelled()
        if lock := FileLock.take(cache / "lock", patience=1):
            return lock
    raise TimeoutError("another clone is still copying it")


def _is_same(new: os.stat_result, old: os.stat_result | None) -> bool:
    """Say whether an entry is unchanged, by its mode, size and time."""
    if old is None or stat.S_ISDIR(new.st_mode):
        return old is not None and stat.S_ISDIR(old.st_mode)
    return _mode_size_and_time(new) == _mode_size_and_time(old)


def _without(old: Listing, dropped: set[str]) -> Listing:
    """Drop entries from a listing. A folder takes all that is in it along."""
    kept: Listing = {}
    for name, status in old.items():
        parent = name.rpartition("/")[0]
        if name not in dropped and (not parent or parent in kept):
            kept[name] = status
    return kept
