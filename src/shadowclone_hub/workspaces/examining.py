"""Looking at a workspace's folder before it is removed, whatever the record says of it.

A record may be older than the folder, as after databases were restored by hand. So only a mark
beside the folder itself says that it is half made or half removed, and holds no work.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.git.trust import hold_foreign
from shadowclone_hub.model.reports import MOST_KEPT_BYTES
from shadowclone_hub.workspaces import migration
from shadowclone_hub.workspaces.hidden_work import find_hidden_work
from shadowclone_hub.workspaces.ignored_paths import ignored_tops
from shadowclone_hub.workspaces.ignored_work import agents_files_in_submodules
from shadowclone_hub.workspaces.keeping import MOST_KEPT_FILES, keep_reports
from shadowclone_hub.workspaces.leftovers import describe, unsaved
from shadowclone_hub.workspaces.making import follow_home
from shadowclone_hub.workspaces.replaying import branch_is_gone, new_name_of_branch
from shadowclone_hub.workspaces.workspace import Workspace, in_one_sandbox

_NAMES_LENGTH = 300


@attrs.frozen
class Examined:
    """What removing a workspace would cost."""

    unsaved: str | None = None  # why it must stay, as a sentence
    ignored: tuple[str, ...] = ()  # the ignored files of the agent's that have no kept copy


async def examine(ws: Workspace, *, is_merged: bool) -> Examined:
    """Keep the folder's reports and pictures, and say what else only it holds.

    The caller holds the clone's lock. Work that `is_merged` needs no branch.
    """
    if ws.path.is_symlink() or not ws.path.is_dir() or not any(ws.path.iterdir()):
        return Examined()
    if ws.layout is None and ws.no_work_mark.exists():
        return Examined()
    try:
        return await _examine(attrs.evolve(ws, layout=ws.layout or migration.NEW_LAYOUT), is_merged)
    except (OwnerError, OSError) as error:
        return Examined(f"Its workspace is kept, because it cannot be examined. {error}")


def set_folder_aside(ws: Workspace, place: Path) -> Path:
    """Move the workspace's folder into `place`, where nothing removes it, and return its path."""
    place.mkdir(mode=0o700, exist_ok=True)
    aside = Path(tempfile.mkdtemp(dir=place, prefix=f"{ws.id}-"))
    aside.rmdir()
    shutil.move(ws.path, aside)  # the home may have moved to another disk without its workspaces
    return aside


@in_one_sandbox
async def _examine(ws: Workspace, is_merged: bool) -> Examined:
    await follow_home(ws)
    if why := await unsaved(ws):
        with contextlib.suppress(OwnerError):  # git may be what is wrong with it
            await keep_reports(ws)
        return Examined(why)
    tops = await ignored_tops(ws)
    not_kept = await keep_reports(ws, tops)
    hidden = await find_hidden_work(ws, tops)
    leftovers = []
    if hidden.sources:
        leftovers.append(f"source files that an ignore rule hides ({_named(hidden.sources)})")
    if hidden.included:
        leftovers.append(f"edits to files from .worktreeinclude ({_named(hidden.included)})")
    if not_kept.reports:
        limits = f"{MOST_KEPT_BYTES >> 20} MiB and {MOST_KEPT_FILES:,} plain files"
        leftovers.append(f"reports beyond the {limits} that are kept ({_named(not_kept.reports)})")
    if await _has_lost_its_branch(ws):
        if is_merged:  # after a squash nothing else reaches it, and `diff` and `send` need it
            await hold_foreign(ws.owner(), ws.id, ws.last_commit, fork=False)
        else:
            leftovers.append(f"its work, since the branch {ws.ledger.branch} was deleted")
    ignored = (*not_kept.others, *await agents_files_in_submodules(ws))
    return Examined(describe(leftovers), ignored)


async def _has_lost_its_branch(ws: Workspace) -> bool:
    """Tell whether the owner has deleted the branch, and no other ref reaches its work."""
    if not await branch_is_gone(ws) or await new_name_of_branch(ws):
        return False
    return not await ws.owner().refs(f"--contains={ws.last_commit}")


def _named(paths: list[str]) -> str:
    return one_line(choices(paths), _NAMES_LENGTH)
