"""What the agent wrote and git never saves. It moves aside before its workspace is removed."""

import os
import re
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.copying import list_tree
from shadowclone_hub.base.files import folders_of
from shadowclone_hub.base.symlinks import is_plain
from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.workspaces import set_up_with
from shadowclone_hub.workspaces.checkpoints.authorship import written_by_agent
from shadowclone_hub.workspaces.ignored_paths import ignored_files, ignored_tops
from shadowclone_hub.workspaces.installed import is_installed
from shadowclone_hub.workspaces.workspace import Workspace, is_plain_in

MOST_BUILT_BYTES = 20 * 1024 * 1024  # more in one such folder is a tool's output
_BUILD = re.compile(r"_?build|dist|obj|target|_site|cmake-build-.+|Pods")
# What tools write among the dependencies, whenever they run.
_TOOLS_OWN = re.compile(r"(^|/)(__pycache__|\.cache|\.vite[^/]*|\.tmp|\.lock)(/|$)")


@attrs.frozen
class MovedAside:
    """What became of those files."""

    moved: list[str]
    too_large: list[str]  # folders of builds or dependencies, which go with the workspace


async def edits_in(ws: Workspace, folders: Iterable[str]) -> set[str]:
    """Return the files that the agent wrote in folders which were filled before it came."""

    def files() -> list[str]:
        return [
            f"{folder}/{name}"
            for folder in folders
            if is_plain(ws.path.resolve() / folder)
            for name, status in list_tree(ws.path / folder).items()
            if stat.S_ISREG(status.st_mode) and not _TOOLS_OWN.search(name)
        ]

    return await written_by_agent(ws, await trio.to_thread.run_sync(files))


async def edits_among_dependencies(ws: Workspace) -> set[str]:
    """Return the agent's files in the folders that the setup or `.worktreeinclude` brought."""
    record = set_up_with.read(ws)
    included = [path[:-1] for path in ws.included if path.endswith("/")]
    return await edits_in(ws, [*(record.folders if record else ()), *included])


async def agents_files_in_submodules(ws: Workspace) -> list[str]:
    """List the ignored files and repositories that the agent made in submodules."""
    paths = []
    for inside in filter(ws.has_git, ws.submodules):
        paths += await ignored_files(ws, await ignored_tops(ws, inside), inside=inside)
    return sorted(path.rstrip("/") for path in await written_by_agent(ws, paths))


async def move_aside(ws: Workspace, ignored: Collection[str], place: Path) -> MovedAside:
    """Move these files, and the agent's edits among dependencies, into a new folder in `place`."""
    edits = await edits_among_dependencies(ws)
    return await trio.to_thread.run_sync(_move, ws, sorted({*ignored, *edits}), place)


def _move(ws: Workspace, paths: list[str], place: Path) -> MovedAside:
    paths = [path for path in paths if is_plain_in(ws.path, (ws.path / path).parent)]
    folders = {folder for path in paths for folder in folders_of(path)}
    of_tools = {folder for folder in folders if _is_built(ws.path, folder)}
    sizes = Counter[str]()
    for path in paths:
        if outermost := next(filter(of_tools.__contains__, folders_of(path)), None):
            sizes[outermost] += (ws.path / path).lstat().st_size
    too_large = {folder for folder, size in sizes.items() if size > MOST_BUILT_BYTES}
    moved = [path for path in paths if too_large.isdisjoint(folders_of(path))]
    if moved:
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A new folder each time, so that nothing of an earlier workspace is overwritten.
        _move_all(moved, ws.path, Path(tempfile.mkdtemp(dir=place, prefix="files-")))
    return MovedAside(moved, sorted(f"{folder}/" for folder in too_large))


def _move_all(paths: list[str], source: Path, target: Path) -> None:
    """Move these paths into a new folder. If one fails, the others go back, as the source stays."""
    for count, path in enumerate(paths):
        try:
            _move_one(source / path, target / path)
        except OSError:
            for earlier in paths[:count]:
                _move_one(target / earlier, source / earlier)
            if not os.path.lexists(target / path):  # between disks, a part may be only there
                remove_tree(target)
            raise


def _move_one(source: Path, target: Path) -> None:
    for folder in (source.parent, source):  # Go, for one, makes its folders read-only
        if stat.S_ISDIR(folder.lstat().st_mode) and not os.access(folder, os.W_OK):
            folder.chmod(folder.stat().st_mode | stat.S_IWUSR)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def _is_built(root: Path, folder: str) -> bool:
    return bool(_BUILD.fullmatch(folder.rpartition("/")[2])) or is_installed(root, folder)
