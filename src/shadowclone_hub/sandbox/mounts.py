"""Which of the owner's folders a sandbox shows, and how."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.symlinks import is_plain
from shadowclone_hub.sandbox.bubblewrap import Mount, is_system
from shadowclone_hub.sandbox.environment import CA_VARIABLES
from shadowclone_hub.sandbox.managers import managed_paths, manager_folders
from shadowclone_hub.sandbox.neighbours import neighbour_symlinks
from shadowclone_hub.sandbox.policy import Policy, Share
from shadowclone_hub.sandbox.toolchains import passes_symlink_in, search_folders, toolchains

TMP = Path("/tmp")
# In .git, what could make the owner's own git run a program there.
_GIT_CONFIG = ("commondir", "config", "hooks")
# The variable that moves it, its folder in the home, and the file with the login or a key.
_LOGINS = (
    ("CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"),
    ("CLAUDE_CONFIG_DIR", ".claude", ".claude.json"),
    ("CLAUDE_SECURESTORAGE_CONFIG_DIR", ".claude", ".credentials.json"),
    ("CODEX_HOME", ".codex", "auth.json"),
)
_KEYS_IN_THE_HOME = (".claude.json", ".claude.json.backup")


def all_tools(policy: Policy, programs: Iterable[str | Path] = ()) -> set[Path]:
    """Return what the programs on PATH, the version managers and these other programs need."""
    roots = filter(None, map(policy.environ.get, ("GOROOT", "JAVA_HOME")))
    search_path = os.pathsep.join([policy.environ.get("PATH", ""), *(f"{r}/bin" for r in roots)])
    found = toolchains(search_path, [*policy.programs, *programs], policy.user_home)
    return (found - manager_folders(policy)) | managed_paths(policy) | certificates(policy)


def certificates(policy: Policy) -> set[Path]:
    """Return the files and folders of certificates that the owner's variables name."""
    return {Path(policy.environ[name]) for name in CA_VARIABLES if policy.environ.get(name)}


def owners_mounts(
    policy: Policy,
    tools: Collection[Path],
    *,
    home: Path | None = None,
    logins: bool = False,
) -> list[Mount]:
    """List the mounts of a home, the tools and the granted paths.

    The home is throwaway unless it is given. The hub's home stays hidden, even inside a granted
    folder, and so do the agents' logins unless `logins` is set.
    """
    refuse_writable_programs(policy.writable, policy.environ.get("PATH", ""))
    homes = (policy.user_home.resolve(), policy.user_home)
    mounts = {homes[0]: Mount(homes[0]), homes[1]: Mount(homes[1], home, writable=True)}
    granted = [*policy.readable, *policy.writable]
    if policy.checkout and any(Path(path) in policy.checkout.parents for path in policy.writable):
        granted.append(str(policy.checkout))  # read-only, unless it is itself --writable
    grants = [_granted(path, granted, writable=path in policy.writable) for path in granted]
    grants = [mount for mount in grants if mount.source and mount.source.exists()]
    secrets = [*policy.hubs_folders, *(() if logins else login_paths(policy))]
    grants += list(_covers(grants, secrets))
    mounts |= {mount.target: mount for mount in grants}
    mounts |= {path: Mount.covering(path) for path in _outermost(filter(is_system, secrets))}
    wanted = {
        path
        for path in tools
        if path.is_absolute()
        and os.access(path, os.F_OK)
        and not any(map(path.is_relative_to, policy.hubs_folders))
        and (not is_system(path) or any(map(path.is_relative_to, (*homes, *secrets))))
    }
    for path in sorted(wanted):
        cover = _nearest(mounts, (path, *path.parents))
        if cover is None or cover.source in (None, home):
            mounts[path] = _tool(path, wanted)
        elif cover.writable and _is_plain_below(cover, path):
            mounts[path] = Mount.shown(path)  # the owner runs it unconfined
    shown = [mount for mount in mounts.values() if mount.target in wanted and not mount.symlink]
    mounts |= {mount.target: mount for mount in (*_covers(shown, secrets), *_hubs_mounts(policy))}
    return [*mounts.values(), *_pins(mounts, home), *neighbour_symlinks(policy, mounts.values())]


def workspace_mounts(
    policy: Policy, *, writable: bool, guarded: Iterable[str] | None
) -> Iterator[Mount]:
    """Yield the mounts of the workspace and of the folders that belong to it.

    git's config and hooks are read-only in the workspace and in the submodules that `guarded`
    names. With None they are writable everywhere.
    """
    yield from shares(map(Share, policy.shown))
    yield Mount.shown(require_plain(policy.workspace), writable=writable)
    names = _GIT_CONFIG if guarded is not None else _GIT_CONFIG[:1]
    for inside in ("", *(guarded or ())) if writable else ():
        folder = policy.workspace / inside / ".git"
        present = [folder / name for name in names if os.path.lexists(folder / name)]
        if present and (not inside or all(map(is_plain, present))):
            # As a mount point, .git cannot be swapped for a folder with another config.
            yield Mount.shown(require_plain(folder), writable=True)
            yield from (Mount.shown(require_plain(path)) for path in present)


def workspace_sources(policy: Policy) -> list[Path]:
    """List all that `workspace_mounts` may show with no submodule guarded, present or not."""
    git_folder = policy.workspace / ".git"
    config = (git_folder / name for name in _GIT_CONFIG)
    return [*policy.shown, policy.workspace, git_folder, *config]


def shares(wanted: Iterable[Share]) -> list[Mount]:
    """List a mount for each share whose source exists."""
    return [Mount(s.path, s.source, s.writable) for s in wanted if s.source.exists()]


def with_tmp(folder: Path, mounts: Iterable[Mount]) -> list[Mount]:
    """Add `folder` as /tmp. Two sandboxes share it, so neither may move the other's mounts."""
    mounts = list(mounts)
    tops = {Path(*m.target.parts[:3]) for m in mounts if TMP in m.target.parent.parents}
    return [Mount(TMP, folder, writable=True), *map(Mount, tops), *mounts]


def refuse_writable_programs(writable: Iterable[str], search_path: str) -> None:
    """Raise `OwnerError` if --writable would let a clone put a program on PATH.

    A folder on PATH can be protected only if it exists, lies below the writable one and is reached
    through no symlink there.
    """
    for path in writable:
        for entry in search_folders(search_path):
            real = Path(os.path.realpath(entry))
            is_absent = real.is_relative_to(path) and not real.is_dir()
            if Path(path) in (entry, real) or is_absent or passes_symlink_in([path], entry):
                raise OwnerError(
                    f"With --writable {path}, a clone could put a program into {entry}, which is "
                    "on PATH. Name a folder beside that one."
                )


def require_plain(path: Path) -> Path:
    """Return the path, or raise `OwnerError` if it leads through a symlink.

    bubblewrap follows those, so one that a clone put here would show it any file.
    """
    if not is_plain(path):
        raise _became_a_symlink(path)
    return path


def login_paths(policy: Policy) -> set[Path]:
    """Return the real paths of the agents' logins.

    Whole folders count, since a refresh replaces the file. That may also be a symlink that leads
    out.
    """
    paths = [policy.user_home / name for name in _KEYS_IN_THE_HOME]
    for variable, default, file in _LOGINS:
        for name in (default, policy.environ.get(variable) or default):
            paths += [policy.user_home / name, policy.user_home / name / file]
    return {Path(os.path.realpath(path)) for path in set(paths)}


def _hubs_mounts(policy: Policy) -> Iterator[Mount]:
    """Hide the hub's folders. What was installed under the workspace's former path still works."""
    yield from map(Mount, policy.hubs_folders)
    if policy.work in policy.hubs_folders:
        yield Mount(policy.hidden / "work", policy.work, symlink=True)


def _covers(mounts: Iterable[Mount], secrets: Iterable[Path]) -> Iterator[Mount]:
    """Hide each secret wherever one of the mounts would show it."""
    present = [secret for secret in secrets if os.access(secret, os.F_OK)]
    for mount in mounts:
        if mount.source:
            source = Path(os.path.realpath(mount.source))
            for secret in _outermost(each for each in present if each.is_relative_to(source)):
                yield Mount.covering(secret, at=mount.target / secret.relative_to(source))


def _outermost(paths: Iterable[Path]) -> list[Path]:
    """Keep the paths that exist and lie in no other of them."""
    present = {path for path in paths if os.access(path, os.F_OK)}
    return [path for path in present if present.isdisjoint(path.parents)]


def _tool(path: Path, tools: Collection[Path]) -> Mount:
    """Show a tool's path, as a symlink if it is one that leads to another tool."""
    real = Path(os.path.realpath(path))
    if path.is_symlink() and any(up in tools for up in (real, *real.parents)):
        return Mount(path, real, symlink=True)
    return Mount.shown(path)


def _pins(mounts: Mapping[Path, Mount], home: Path | None) -> Iterator[Mount]:
    """Yield mounts that keep what is hidden or read-only in a writable folder from being moved.

    A mount point cannot be renamed, so each folder on the way becomes one.
    """
    writable = [mount for mount in mounts.values() if mount.writable and mount.source != home]
    for target in mounts if writable else ():
        cover = _nearest(mounts, target.parents)
        if cover and cover.source and cover in writable and _is_plain_below(cover, target.parent):
            for way in target.relative_to(cover.target).parents[:-1]:
                yield Mount(cover.target / way, cover.source / way, writable=True)


def _nearest(mounts: Mapping[Path, Mount], paths: Iterable[Path]) -> Mount | None:
    """Return the mount at the first of these paths that has one."""
    return next((mounts[path] for path in paths if path in mounts), None)


def _is_plain_below(cover: Mount, path: Path) -> bool:
    """Say whether a path in a mount passes no symlink, which could be a clone's."""
    return cover.source is not None and is_plain(cover.source / path.relative_to(cover.target))


def _granted(path: str, granted: Collection[str], *, writable: bool) -> Mount:
    """Show a granted path. A symlink counts only while it leads where it did when it was named."""
    real = os.path.realpath(path)
    if real not in granted:
        raise _became_a_symlink(path)
    return Mount(Path(path), Path(real), writable)


def _became_a_symlink(path: Path | str) -> OwnerError:
    return OwnerError(f"{path} has become a symlink, so the sandbox cannot show it. Restore it.")
