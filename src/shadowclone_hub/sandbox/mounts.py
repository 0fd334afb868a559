"""Which of the owner's folders a sandbox shows, and how."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.sandbox.bubblewrap import Mount, is_system
from shadowclone_hub.sandbox.environment import CA_VARIABLES
from shadowclone_hub.sandbox.managers import managed_paths, manager_folders
from shadowclone_hub.sandbox.policy import Policy, Share
from shadowclone_hub.sandbox.toolchains import search_folders, toolchains

TMP = Path("/tmp")
# In .git, what could make the owner's own git run a program there.
_GIT_CONFIG = ("commondir", "config", "hooks")
_LOGINS = (
    ("CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"),
    ("CLAUDE_SECURESTORAGE_CONFIG_DIR", ".claude", ".credentials.json"),
    ("CODEX_HOME", ".codex", "auth.json"),
)


def all_tools(policy: Policy, programs: Iterable[str | Path] = ()) -> set[Path]:
    """What the programs on PATH, the version managers and these other programs need."""
    roots = filter(None, map(policy.environ.get, ("GOROOT", "JAVA_HOME")))
    search_path = os.pathsep.join([policy.environ.get("PATH", ""), *(f"{r}/bin" for r in roots)])
    found = toolchains(search_path, [*policy.programs, *programs], policy.user_home)
    return (found - manager_folders(policy)) | managed_paths(policy) | certificates(policy)


def certificates(policy: Policy) -> set[Path]:
    return {Path(policy.environ[name]) for name in CA_VARIABLES if policy.environ.get(name)}


def owners_mounts(
    policy: Policy,
    tools: Collection[Path],
    *,
    home: Path | None = None,
    logins: bool = False,
) -> list[Mount]:
    """A home, which is throwaway unless given, with the tools and the granted paths.

    The hub's home stays hidden, and so do the agents' logins, even inside a granted folder.
    """
    refuse_writable_programs(policy.writable, policy.environ.get("PATH", ""))
    homes = (policy.user_home.resolve(), policy.user_home)
    mounts = {homes[0]: Mount(homes[0]), homes[1]: Mount(homes[1], home, writable=True)}
    granted = [*policy.readable, *policy.writable]
    grants = [_granted(path, granted, writable=path in policy.writable) for path in granted]
    grants = [mount for mount in grants if mount.source and mount.source.exists()]
    secrets = [policy.hidden, *(() if logins else _logins(policy))]
    grants += list(_covers(grants, secrets))
    mounts |= {mount.target: mount for mount in grants}
    mounts |= {path: Mount(path) for path in secrets if is_system(path) and path.is_dir()}
    wanted = {
        path
        for path in tools
        if path.is_absolute()
        and os.access(path, os.F_OK)
        and not path.is_relative_to(policy.hidden)
        and (not is_system(path) or any(map(path.is_relative_to, (*homes, *secrets))))
    }
    for path in sorted(wanted):
        cover = next((mounts[up] for up in (path, *path.parents) if up in mounts), None)
        if cover is None or cover.source in (None, home):
            mounts[path] = _tool(path, wanted)
        elif cover.writable and not path.is_symlink():
            mounts |= {mount.target: mount for mount in _pinned(path, cover)}
    shown = [mount for mount in mounts.values() if mount.target in wanted and not mount.link]
    return [*mounts.values(), *_covers(shown, secrets), Mount(policy.hidden)]


def workspace_mounts(
    policy: Policy, *, writable: bool, guarded: Iterable[str] | None
) -> Iterator[Mount]:
    """`guarded` are the submodules whose git config is read-only, as the workspace's then is."""
    yield from shares(map(Share, policy.shown))
    yield Mount.shown(unlinked(policy.workspace), writable=writable)
    names = _GIT_CONFIG if guarded is not None else _GIT_CONFIG[:1]
    for inside in ("", *(guarded or ())) if writable else ():
        folder = policy.workspace / inside / ".git"
        present = [folder / name for name in names if os.path.lexists(folder / name)]
        if present and (not inside or all(map(is_plain, present))):
            # As a mount point, .git cannot be swapped for a folder with another config.
            yield Mount.shown(unlinked(folder), writable=True)
            yield from (Mount.shown(unlinked(path)) for path in present)


def shares(wanted: Iterable[Share]) -> list[Mount]:
    return [Mount(s.path, s.source, s.writable) for s in wanted if s.source.exists()]


def with_tmp(folder: Path, mounts: Iterable[Mount]) -> list[Mount]:
    """`folder` as /tmp. Two sandboxes share it, so neither may move what the other mounts in it."""
    mounts = list(mounts)
    tops = {Path(*m.target.parts[:3]) for m in mounts if TMP in m.target.parent.parents}
    return [Mount(TMP, folder, writable=True), *map(Mount, tops), *mounts]


def refuse_writable_programs(writable: Iterable[str], search_path: str) -> None:
    """A folder on PATH can be protected only if it exists, and lies below the writable one."""
    for path in writable:
        for entry in search_folders(search_path):
            if entry == Path(path) or (entry.is_relative_to(path) and not entry.is_dir()):
                raise OwnerError(
                    f"With --writable {path}, a clone could put a program into {entry}, which is "
                    "on PATH. Name a folder beside that one."
                )


def is_plain(path: Path) -> bool:
    """Whether no link leads this path somewhere else."""
    return Path(os.path.realpath(path)) == path


def unlinked(path: Path) -> Path:
    """bubblewrap follows links, so one that a clone put here would show it any file."""
    if not is_plain(path):
        raise _became_a_link(path)
    return path


def _logins(policy: Policy) -> set[Path]:
    """Whole folders, since a refresh replaces the file. It may also be a link that leads out."""
    paths = set()
    for variable, default, file in _LOGINS:
        for name in (default, policy.environ.get(variable) or default):
            folder = policy.user_home / name
            paths |= {Path(os.path.realpath(path)) for path in (folder, folder / file)}
    return {path for path in paths if path.parent not in paths}


def _covers(mounts: Iterable[Mount], secrets: Iterable[Path]) -> Iterator[Mount]:
    """Hide each secret wherever one of the mounts would show it."""
    present = [secret for secret in secrets if os.access(secret, os.F_OK)]
    for mount in mounts:
        source = Path(os.path.realpath(mount.source)) if mount.source else None
        for secret in present:
            if source and secret.is_relative_to(source):
                yield Mount.covering(secret, at=mount.target / secret.relative_to(source))


def _tool(path: Path, tools: Collection[Path]) -> Mount:
    real = Path(os.path.realpath(path))
    if path.is_symlink() and any(up in tools for up in (real, *real.parents)):
        return Mount(path, real, link=True)
    return Mount.shown(path)


def _pinned(tool: Path, cover: Mount) -> Iterator[Mount]:
    """A tool in a writable folder stays read-only and in place, as the owner runs it unconfined.

    A mount point cannot be renamed, so each folder on the way becomes one.
    """
    for way in tool.relative_to(cover.target).parents:
        yield Mount(cover.target / way, cover.source and cover.source / way, writable=True)
    yield Mount.shown(tool)


def _granted(path: str, granted: Collection[str], *, writable: bool) -> Mount:
    """A link counts only while it leads where it did when the owner named it."""
    real = os.path.realpath(path)
    if real not in granted:
        raise _became_a_link(path)
    return Mount(Path(path), Path(real), writable)


def _became_a_link(path: Path | str) -> OwnerError:
    return OwnerError(f"{path} has become a link, so the sandbox cannot show it. Restore it.")
