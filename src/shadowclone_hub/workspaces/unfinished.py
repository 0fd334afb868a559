"""A merge, rebase or the like that was left half done in a workspace."""

import errno
import os
import re

from shadowclone_hub.base.symlinks import Outside, first_bytes, opened
from shadowclone_hub.workspaces.workspace import Workspace

_SIGNS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_START": "bisect",
}
# Where the work was when HEAD left it.
_STARTS = ("rebase-merge/orig-head", "rebase-apply/orig-head", "BISECT_START")
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP)


def unfinished_operation(ws: Workspace) -> str | None:
    """Return the name of the git command that is half done in the workspace, if any."""
    signs = (name for sign, name in _SIGNS.items() if os.path.lexists(ws.path / ".git" / sign))
    return next(signs, None)


async def work_left_by_head(ws: Workspace) -> str | None:
    """Return the commit with the work, if a rebase or bisect has HEAD on only a part of it."""
    for name in _STARTS:
        try:
            with opened(ws.path, f".git/{name}") as descriptor:
                start = os.fsdecode(first_bytes(descriptor, 1024)).strip()
        except OSError as error:
            if isinstance(error, Outside) or error.errno in _NO_SUCH_FILE:
                continue
            raise
        if re.fullmatch(r"[^\s\0]+", start):
            return await ws.git().commit_of(start)
    return None
