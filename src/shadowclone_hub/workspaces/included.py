"""The ignored files that the owner's .worktreeinclude brings into a workspace."""

import functools
import os
import re
import shutil
import stat
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import trio

from shadowclone_hub.base.copying import copy_listed
from shadowclone_hub.base.files import folders_of
from shadowclone_hub.base.text import decode_utf8_or_16, trimmed
from shadowclone_hub.git.command import Git, nul_separated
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
    rules = patterns.with_name(f"{_PATTERNS}.rules")
    rules.write_bytes(_as_git_reads(patterns.read_bytes()))
    listed = await owner.paths("ls-files", "--others", "--ignored", f"--exclude-from={rules}")
    named = [path.rstrip("/") for path in listed]
    folders = _folders_on_the_way(map(_parent, named))
    ignored = await _ignored_among(owner, folders)
    # No rule can bring back a file of an ignored folder, so git need not be asked about those.
    ignored |= await _ignored_among(owner, (p for p in named if _parent(p) not in ignored))
    paths = [path for path in named if path in ignored or _parent(path) in ignored]
    return await trio.to_thread.run_sync(_copy_all, ws.repository, ws.path, paths, ignored)


async def _ignored_among(owner: Git, paths: Iterable[str]) -> set[str]:
    asked = nul_separated(f"./{path}" for path in paths)
    answer = await owner.ask("check-ignore", "--no-index", "-z", "--stdin", stdin=asked)
    return {path.removeprefix("./") for path in (answer or "").split("\0")[:-1]}


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _folders_on_the_way(parents: Iterable[str]) -> set[str]:
    """Return these folders, with all that lead to them. The top is not among them."""
    return {folder for parent in set(parents) if parent for folder in folders_of(f"{parent}/")}


def _as_git_reads(saved: bytes) -> bytes:
    """Respell the patterns that people write and git would match nothing with."""
    rules = []
    for line in re.split(r"[\r\n]+", decode_utf8_or_16(saved, "surrogateescape")):
        rule = trimmed(line)
        if rule.endswith("\\") and f"{rule} " in line:  # a space that is meant
            rule += " "
        rule = re.sub(r"\\(?=[\w.])", "/", rule)  # from Windows, since these need no escape
        rules.append(re.sub(r"^(!?)(\./)+", r"\1/", rule))
    return "\n".join(rules).encode(errors="surrogateescape")


def _copy_all(root: Path, workspace: Path, paths: list[str], ignored: set[str]) -> tuple[str, ...]:
    """Copy the paths, have the workspace's git ignore them, and return them for the layout."""
    folders = _folders_on_the_way(map(_parent, paths))
    tracked = {folder for folder in folders if os.path.lexists(workspace / folder)}
    has_folder = functools.cache(functools.partial(_make_folder, workspace))
    copied = [path for path in paths if has_folder(_parent(path)) and _copy(root, workspace, path)]
    for path in copied:
        if _parent(path) not in ignored:
            _fill_in_if_dangling(root / path, workspace / path, workspace)
    point_at_workspace(root, workspace, copied)
    counts = Counter(map(_parent, copied))
    crowds: Counter[str] = Counter()
    for parent, count in counts.items():
        crowds.update(dict.fromkeys(folders_of(f"{parent}/"), count))
    whole = {f for f in (crowds.keys() & ignored) - tracked if crowds[f] > _MOST_SINGLE_FILES}
    wholes = {parent: _outermost(whole, parent) for parent in counts}
    included = sorted({wholes[_parent(path)] or path for path in copied})
    with (workspace / ".git/info/exclude").open("ab") as rules:
        rules.writelines(os.fsencode(f"/{''.join(map(_literal, path))}\n") for path in included)
    return tuple(included)


def _outermost(whole_folders: set[str], folder: str) -> str | None:
    """Return the outermost of these folders that is or holds `folder`, with a slash."""
    return next((f"{each}/" for each in folders_of(f"{folder}/") if each in whole_folders), None)


def _make_folder(workspace: Path, folder: str) -> bool:
    """Make a folder unless a symlink or a file is in its way, and tell whether it is there."""
    if not is_plain_in(workspace, workspace / folder):
        return False
    try:
        (workspace / folder).mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):  # the commit has a file there
        return False
    return True


def _copy(root: Path, workspace: Path, path: str) -> bool:
    """Copy one path into its folder unless something is there, and tell whether it was copied."""
    # With tens of thousands of files, pathlib costs as much as the copy.
    source = f"{root}/{path}"
    target = f"{workspace}/{path}"
    if os.path.lexists(target):
        return False
    try:
        status = os.lstat(source)
    except (FileNotFoundError, NotADirectoryError):  # gone since it was listed
        return False
    if stat.S_ISREG(status.st_mode):
        copy_listed({path: status}, root, workspace)
    elif stat.S_ISLNK(status.st_mode):
        leads_to = Path(source).readlink()
        if leads_to.is_relative_to(root):  # or a write would reach the owner's checkout
            leads_to = Path(os.path.relpath(leads_to, Path(source).parent))
        Path(target).symlink_to(leads_to)
    elif stat.S_ISDIR(status.st_mode):  # a nested repository
        shutil.copytree(source, target, symlinks=True)
    else:
        return False
    return True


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
