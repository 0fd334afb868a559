"""The ignored files that the owner's .worktreeinclude brings into a workspace."""

import os
import shutil
from collections import Counter
from pathlib import Path

import trio

from shadowclone_hub.base.files import folders_of
from shadowclone_hub.git.command import nul_separated
from shadowclone_hub.git.trusted_files import trusted_copy
from shadowclone_hub.workspaces.copied_environments import point_at_workspace
from shadowclone_hub.workspaces.workspace import Workspace, is_plain_in

_PATTERNS = ".worktreeinclude"
# An ignored folder that brings more counts as one whole, such as node_modules.
_MOST_SINGLE_FILES = 100


async def include_ignored_files(ws: Workspace) -> tuple[str, ...]:
    """Copy those files into a workspace in which no clone has run yet, and return their paths."""
    owner = ws.owner()
    patterns = ws.side / "trusted" / _PATTERNS
    if not os.path.lexists(ws.repository / _PATTERNS):
        return ()
    # The owner may have a clone's branch checked out, whose patterns could name any secret.
    await trusted_copy(ws.repository, ws.policy.environ, "", [_PATTERNS], patterns.parent)
    if not patterns.is_file():
        return ()
    listed = await owner.paths("ls-files", "--others", "--ignored", f"--exclude-from={patterns}")
    named = [path.rstrip("/") for path in listed]
    asked = {*named, *(folder for path in named for folder in folders_of(path))}
    answer = await owner.ask(
        "check-ignore", "--no-index", "-z", "--stdin", stdin=nul_separated(f"./{p}" for p in asked)
    )
    ignored = {path.removeprefix("./") for path in (answer or "").split("\0")[:-1]}
    paths = [path for path in named if path in ignored]
    return await trio.to_thread.run_sync(_copy_all, ws.repository, ws.path, paths, ignored)


def _copy_all(root: Path, workspace: Path, paths: list[str], ignored: set[str]) -> tuple[str, ...]:
    """Copy the paths, have the workspace's git ignore them, and return them for the layout."""
    tracked = {f for path in paths for f in folders_of(path) if os.path.lexists(workspace / f)}
    copied = [path for path in paths if _copy(root, workspace, path)]
    for path in copied:
        if os.path.dirname(path) not in ignored:  # noqa: PTH120
            _fill_in_if_dangling(root / path, workspace / path, workspace)
    point_at_workspace(root, workspace, copied)
    crowds = Counter(folder for path in copied for folder in folders_of(path))
    whole = {f for f in (crowds.keys() & ignored) - tracked if crowds[f] > _MOST_SINGLE_FILES}
    included = sorted({_name_among(whole, path) for path in copied})
    with (workspace / ".git/info/exclude").open("ab") as rules:
        rules.writelines(os.fsencode(f"/{''.join(map(_literal, path))}\n") for path in included)
    return tuple(included)


def _name_among(whole_folders: set[str], path: str) -> str:
    """Return the outermost of these folders that holds the path, with a slash, or else the path."""
    for folder in folders_of(path):
        if folder in whole_folders:
            return f"{folder}/"
    return path


def _copy(root: Path, workspace: Path, path: str) -> bool:
    """Copy one path unless something is in its way, and tell whether it was copied."""
    source = root / path
    target = workspace / path
    if os.path.lexists(target) or not is_plain_in(workspace, target):
        return False
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):  # the commit has a file there
        return False
    if source.is_symlink():
        leads_to = source.readlink()
        if leads_to.is_relative_to(root):  # or a write would reach the owner's checkout
            leads_to = Path(os.path.relpath(leads_to, source.parent))
        target.symlink_to(leads_to)
    elif source.is_dir():  # a nested repository
        shutil.copytree(source, target, symlinks=True)
    elif source.is_file():
        shutil.copy2(source, target)
    return os.path.lexists(target)


def _fill_in_if_dangling(source: Path, target: Path, workspace: Path) -> None:
    """Replace a symlink that leads out of the workspace, or nowhere, with a copy of its file.

    A lone symlink, such as .env to a file in the owner's home, is there for its content.
    """
    if target.is_symlink() and source.is_file():
        real = Path(os.path.realpath(target))
        if not (real.is_relative_to(workspace.resolve()) and real.exists()):
            target.unlink()
            shutil.copy2(source, target)


def _literal(character: str) -> str:
    """Spell a character as an ignore rule must, to match it."""
    if character == "\n":
        return "?"  # a rule cannot hold a line end
    if character in "\\*?[ ":
        return f"\\{character}"
    return character
