"""Undoing what the check did to a workspace, so that none of it is taken for work.

No process of the clone runs meanwhile. The record is kept outside the workspace until the undoing
has ended, so a runner that was killed leaves it for the next.
"""

import contextlib
import filecmp
import secrets
import shutil
from pathlib import Path

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.git.command import nul_separated
from shadowclone_hub.sandbox import remove_tree
from shadowclone_hub.workspaces.ignored import note_end_of_check, now
from shadowclone_hub.workspaces.mirror import Mirror
from shadowclone_hub.workspaces.setup_files import note_setup_files, untouched_setup_files
from shadowclone_hub.workspaces.snapshot import find_changes, own_index
from shadowclone_hub.workspaces.workspace import Workspace, is_plain_in

MOST_BACKUP_BYTES = 200 * 1024 * 1024
MOST_BACKUP_FILES = 100_000
MOST_BACKUP_DEPTH = 50
_CHECK = "check"
_ROUNDS = 20
_BULKY = ("objects", "lfs", "modules")


async def before_check(ws: Workspace) -> str:
    """Record the state to return to, and give its mark."""
    ws.require()
    await undo_open_check(ws)
    differing = {}
    for inside in filter(ws.has_git, ("", *ws.submodules)):
        await trio.to_thread.run_sync(_require_small, ws.path / inside / ".git")
        await trio.to_thread.run_sync(_match, ws.path / inside / ".git", _backup(ws, inside))
        changed, new = await _differences(ws, inside)
        differing[inside] = sorted(changed | new)
    mark, setups = secrets.token_hex(8), sorted(await untouched_setup_files(ws))
    ws.note(_CHECK, {"mark": mark, "began": await now(ws), "differing": differing, "setup": setups})
    return mark


async def undo_check(ws: Workspace, mark: str) -> list[str]:
    """Returns the paths that were put back. Once it has ended, a repeat does nothing."""
    return await undo_open_check(ws) if ws.recall(_CHECK).get("mark") == mark else []


def is_checking(ws: Workspace) -> bool:
    return bool(ws.recall(_CHECK))


async def undo_open_check(ws: Workspace) -> list[str]:
    if not (record := ws.recall(_CHECK)):
        return []
    ws.require()
    undone = []
    for inside, before in record["differing"].items():
        if not is_plain_in(ws.path, ws.path / inside):
            continue  # its parent's files were put back first, so this is no submodule now
        moved = await _restore_git(ws, inside)
        paths = await _restore_files(ws, inside, set(before))
        undone += [str(Path(inside, path)) for path in (*moved, *paths)]
    await note_setup_files(ws, record["setup"])  # the check may have written them again
    await note_end_of_check(ws, record["began"])
    (ws.side / "notes" / _CHECK).unlink()
    for inside in record["differing"]:
        await trio.to_thread.run_sync(remove_tree, _backup(ws, inside))
    return sorted(undone)


def _backup(ws: Workspace, inside: str) -> Path:
    return ws.side_of(inside) / "notes/before-check"


def _is_backed_up(name: str) -> bool:
    return name not in _BULKY and not name.startswith("index-")


def _require_small(git_folder: Path) -> None:
    """An agent can put anything into it, and a sparse file would be copied at its full size."""
    pending = [(path, 1) for path in git_folder.iterdir() if _is_backed_up(path.name)]
    files = size = 0
    while pending:
        path, depth = pending.pop()
        files += 1
        if _is_folder(path):
            pending += [(inner, depth + 1) for inner in path.iterdir()]
        else:
            size += path.lstat().st_size
        if size > MOST_BACKUP_BYTES or files > MOST_BACKUP_FILES or depth > MOST_BACKUP_DEPTH:
            raise OwnerError(
                f"{git_folder} is too large to back up: beside its objects it holds over "
                f"{MOST_BACKUP_BYTES >> 20} MiB, {MOST_BACKUP_FILES:,} files or "
                f"{MOST_BACKUP_DEPTH} levels of folders. Remove what git does not need there, "
                "or `send` the agent to do it."
            )


async def _restore_git(ws: Workspace, inside: str) -> list[str]:
    folder = ws.path / inside / ".git"
    moved = await trio.to_thread.run_sync(_match, _backup(ws, inside), folder)
    if moved:  # it may also have deleted objects, which the owner has since the last save
        await (await Mirror.read(ws, inside)).reconnect()
    return [f".git/{name}" for name in moved if name in ("HEAD", "refs", "packed-refs")]


async def _restore_files(ws: Workspace, inside: str, before: set[str]) -> set[str]:
    """In rounds, since each ignore rule that is put back changes which files are new."""
    undone: set[str] = set()
    for _ in range(_ROUNDS):
        changed, new = (paths - before for paths in await _differences(ws, inside))
        if changed - undone:
            async with own_index(ws, inside) as index:
                await index.git(
                    "checkout-index", "-f", "-z", "--stdin", stdin=nul_separated(changed)
                )
            undone |= changed
        elif new:
            new = {path for path in new if Path(path).name == ".gitignore"} or new
            names = nul_separated(f"{ws.path / inside / path}" for path in new)
            await ws.run("xargs", "-0", "rm", "-rf", "--", stdin=names)
            undone |= new
        elif not changed:
            return undone
    raise OwnerError(f"What the check wrote in {ws.path} cannot be undone. Remove it by hand.")


async def _differences(ws: Workspace, inside: str) -> tuple[set[str], set[str]]:
    """The tracked paths that differ from HEAD, and the new ones that a save would look at."""
    async with own_index(ws, inside) as index:
        changes = await find_changes(index, lambda path: ws.is_included(str(Path(inside, path))))
    return changes.tracked, {*changes.new, *changes.repositories}


def _match(source: Path, target: Path, *, top: bool = True) -> list[str]:
    """Make a git folder's HEAD, refs, index and the like equal another's, and follow no link.
    Returns the names in it that differed."""
    if not _is_folder(target):
        target.unlink(missing_ok=True)
        target.mkdir(parents=True)
    differed = []
    for name in sorted({path.name for folder in (source, target) for path in folder.iterdir()}):
        if top and not _is_backed_up(name):
            continue
        wanted, present = source / name, target / name
        if _is_folder(wanted):
            differed += [name] if _match(wanted, present, top=False) else []
        elif not (_is_file(wanted) and _is_file(present) and filecmp.cmp(wanted, present, False)):
            differed.append(name)
            remove_tree(present)
            with contextlib.suppress(FileNotFoundError):
                if _is_file(wanted) or wanted.is_symlink():
                    shutil.copy2(wanted, present, follow_symlinks=False)
    return differed


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _is_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
