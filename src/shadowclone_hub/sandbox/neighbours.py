"""What lies around the owner's checkout, at the same relative path from a workspace.

A project may name `../shared`. Where that is granted, a symlink in the sandbox leads to it from
beside the workspace. A symlink shows nothing that the grant does not.
"""

import contextlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from shadowclone_hub.sandbox.bubblewrap import Mount, is_system
from shadowclone_hub.sandbox.policy import Policy

_MOST = 1000  # bubblewrap takes 9,000 arguments


def neighbour_symlinks(policy: Policy, mounts: Collection[Mount]) -> list[Mount]:
    """List a symlink for each granted neighbour whose place these mounts leave free."""
    if policy.checkout is None:
        return []
    granted = [Path(path) for path in (*policy.readable, *policy.writable)]
    neighbours = {each for path in granted for each in _neighbours(policy.checkout, path)}
    symlinks: dict[Path, Mount] = {}
    for path in sorted(neighbours)[:_MOST]:
        place = _carried_over(path, policy.checkout, policy.workspace)
        if place and symlinks.keys().isdisjoint(place.parents) and _is_free(policy, place, mounts):
            symlinks[place] = Mount(place, path, symlink=True)
    return list(symlinks.values())


def at_the_desk(policy: Policy, path: Path) -> Path | None:
    """Return what a path in or around the workspace would be in or around the checkout."""
    return policy.checkout and _carried_over(path, policy.workspace, policy.checkout)


def _carried_over(path: Path, old: Path, new: Path) -> Path | None:
    """Return what `path` is to `old`, for `new`. None if the way there leads through `/`."""
    relative = Path(os.path.relpath(path, old))
    if relative.parts.count("..") >= min(len(old.parents), len(new.parents)):
        return None
    return Path(os.path.normpath(new / relative))


def _neighbours(checkout: Path, granted: Path) -> Iterator[Path]:
    """Yield a granted path outside the checkout or, if it holds the checkout, all else in it."""
    if granted in checkout.parents:
        with contextlib.suppress(OSError):
            for entry in granted.iterdir():
                yield from _neighbours(checkout, entry)
    elif not granted.is_relative_to(checkout) and os.access(granted, os.F_OK):
        yield granted


def _is_free(policy: Policy, place: Path, mounts: Collection[Mount]) -> bool:
    """Say whether a symlink can be made there, and takes nothing else's place."""
    taken = [*(mount.target for mount in mounts), policy.workspace, *policy.shown]
    if is_system(place) or place.is_relative_to(policy.workspace):
        return False
    if any(path.is_relative_to(place) for path in taken):
        return False
    above = [mount for mount in mounts if mount.target in place.parents]
    cover = max(above, key=lambda mount: mount.target, default=None)
    if cover is None or cover.source is None:
        return True
    if cover.target != policy.user_home:
        return False
    kept = cover.source / place.relative_to(cover.target)  # in the lasting home
    return os.path.islink(kept) or not os.path.lexists(kept)  # noqa: PTH114
