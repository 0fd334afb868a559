"""The agent's reports and pictures that git ignores, as copies that outlive the workspace.

The copies lie side by side under made-up names, and an index gives their paths. So no name or
symlink of an agent's ever shapes a path of ours.
"""

import contextlib
import json
import os
import re
import stat
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.data import Malformed, converter, structure_json
from shadowclone_hub.base.files import digest, replace_file
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.symlinks import Outside, first_bytes, opened
from shadowclone_hub.model.reports import MOST_KEPT_BYTES, REPORTS_FOLDER
from shadowclone_hub.workspaces.checkpoints.authorship import written_by_agent
from shadowclone_hub.workspaces.ignored_paths import ignored_files, ignored_tops
from shadowclone_hub.workspaces.workspace import Workspace, in_one_sandbox

MOST_KEPT_FILES = 1000
_INDEX = "index.json"
_SEEN = "kept"  # the note of the paths that were copied from this workspace
_AGENTS = "agents-ignored"  # and of all that are the agent's, even if the check writes them again
_REPORT = re.compile(
    r".*\.(md|markdown|txt|rst|html?|pdf|csv|tsv|json|xml|log|png|jpe?g|gif|webp|svg)",
    re.IGNORECASE | re.DOTALL,
)
_BUILT = re.compile(r"(^|/)(build|dist|target|\.next)/")


@attrs.frozen
class _KeptCopy:
    """The size and the time of change that a file had when it was copied."""

    size: int
    changed_at: int


@attrs.frozen
class NotKept:
    """The ignored files of the agent's that only the workspace has."""

    reports: list[str]  # those in the folder for reports, which are past the limits
    others: list[str]  # with ignored repositories, and without dependencies and caches


@in_one_sandbox
async def keep_reports(ws: Workspace, tops: list[str] | None = None) -> NotKept:
    """Copy the reports and pictures that are new or changed. The caller holds the clone's lock.

    `tops` are the `ignored_tops`, if the caller has just listed them.
    """
    listed = await ignored_files(ws, await ignored_tops(ws) if tops is None else tops)
    earlier = ws.recall(_AGENTS).keys()
    ignored = await written_by_agent(ws, listed) | (earlier & listed)
    if ignored != earlier:
        ws.note(_AGENTS, dict.fromkeys(ignored))
    return await trio.to_thread.run_sync(_keep, ws, ignored)


def kept_paths(ws: Workspace) -> list[str]:
    """List the paths that the kept files had in the workspace."""
    return sorted(_index(ws))


def kept_file(ws: Workspace, path: str) -> Path | None:
    """Return the copy of the file that had this path, if one is kept."""
    return ws.kept / digest(path) if path in _index(ws) else None


def _keep(ws: Workspace, ignored: set[str]) -> NotKept:
    before = _index(ws)
    seen = ws.recall(_SEEN)
    # What an earlier workspace had stays. This one's files share the rest of the room afresh.
    index = {path: copy for path, copy in before.items() if path not in seen}
    paths = {*ignored, *seen, *_in_reports_folder(ws)}
    copied = set()
    for path in sorted(filter(_is_report, paths), key=_precedence)[:MOST_KEPT_FILES]:
        with contextlib.suppress(Outside, FileNotFoundError, PermissionError):
            if _copy(ws, path, index, before.get(path)):
                copied.add(path)
    if index != before:
        write_private(ws.kept / _INDEX, json.dumps(converter.unstructure(index)))
        for path in before.keys() - index.keys():
            (ws.kept / digest(path)).unlink(missing_ok=True)
    if copied != seen.keys():
        ws.note(_SEEN, dict.fromkeys(copied))
    left = sorted(path for path in paths if path not in copied and _is_file(ws, path))
    repositories = sorted(path[:-1] for path in ignored if path.endswith("/"))
    return NotKept(
        reports=[path for path in left if _is_in_folder(path)],
        others=[path for path in (*left, *repositories) if not _is_in_folder(path)],
    )


def _copy(ws: Workspace, path: str, index: dict[str, _KeptCopy], earlier: _KeptCopy | None) -> bool:
    """Bring one file's copy up to date if there is room, and tell whether it now is."""

    def refuse_detour(step: str) -> None:
        """Raise at a symlink, which could lead to a private file."""
        if not f"{path}/".startswith(f"{step}/"):
            raise Outside

    if not _is_file(ws, path):
        return False
    with opened(ws.path, path, refuse_detour) as descriptor:
        facts = os.fstat(descriptor)
        if not stat.S_ISREG(facts.st_mode) or facts.st_nlink > 1:  # its other name may be anywhere
            return False
        copy = _KeptCopy(facts.st_size, facts.st_ctime_ns)
        if not _fits(path, copy.size, index):
            return False
        if copy != earlier:
            ws.kept.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(ws.kept / digest(path), first_bytes(descriptor, copy.size), private=True)
    index[path] = copy
    return True


def _fits(path: str, size: int, index: dict[str, _KeptCopy]) -> bool:
    """Tell whether a file fits within the limits, beside the others that are kept."""
    others = [copy.size for other, copy in index.items() if other != path]
    return len(others) < MOST_KEPT_FILES and sum(others) + size <= MOST_KEPT_BYTES


def _in_reports_folder(ws: Workspace) -> list[str]:
    """List the files in the folder for reports, whoever wrote them, but for included ones."""
    top = ws.path / REPORTS_FOLDER
    if top.is_symlink():
        return []
    files = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
    paths = (str(file.relative_to(ws.path)) for file in files)
    return [path for path in paths if not ws.is_included(path)]


def _is_file(ws: Workspace, path: str) -> bool:
    with contextlib.suppress(OSError):
        return stat.S_ISREG((ws.path / path).lstat().st_mode)
    return False


def _is_in_folder(path: str) -> bool:
    return path.startswith(f"{REPORTS_FOLDER}/")


def _is_report(path: str) -> bool:
    return _is_in_folder(path) or _REPORT.fullmatch(path) is not None


def _precedence(path: str) -> tuple[bool, bool, int, str]:
    """Sort the folder for reports first and a build's output last, and shallow paths early."""
    return not _is_in_folder(path), bool(_BUILT.search(path)), path.count("/"), path


def _index(ws: Workspace) -> dict[str, _KeptCopy]:
    try:
        return structure_json((ws.kept / _INDEX).read_bytes(), dict[str, _KeptCopy])
    except (FileNotFoundError, Malformed):
        return {}
