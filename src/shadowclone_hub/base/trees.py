"""Removing a folder that a clone has written in."""

import os
from pathlib import Path

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Command, run

_SYSTEM_PATH = "/usr/bin:/bin:/run/current-system/sw/bin"
_REMOVAL_SECONDS = 600


async def remove_folder(folder: Path) -> None:
    """With the system's tools, which take any depth."""
    if not os.path.lexists(folder):
        return
    env = {"PATH": _SYSTEM_PATH}
    removal = Command(["rm", "-rf", "--", folder], env)
    if (await run(removal, seconds=_REMOVAL_SECONDS)).ok:
        return
    # Go makes its folders read-only. Files stay as they are, since they may be the owner's too.
    unlock = ("-type", "d", "!", "-perm", "-700", "-execdir", "chmod", "u+rwx", "{}", ";")
    await run(Command(["find", folder, *unlock], env), seconds=_REMOVAL_SECONDS)
    if not (finished := await run(removal, seconds=_REMOVAL_SECONDS)).ok:
        raise OwnerError(f"{folder} cannot be removed ({finished.complaint}). Remove it by hand.")
